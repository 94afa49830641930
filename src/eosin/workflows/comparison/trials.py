"""Running every recipe on every fold, here or on a cluster, and keeping each result."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

import eosin
from eosin.core.atomic import write_atomically
from eosin.core.errors import EosinError, count
from eosin.model.model import Model
from eosin.runtime.cache import fingerprint
from eosin.runtime.cluster import cluster_map
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.workflows.common.inputs import on_device
from eosin.workflows.comparison.grid import Candidate
from eosin.workflows.comparison.judge import Judge, Trial

R = TypeVar("R")


def run_trials(
    judge: Judge,
    candidates: Sequence[Candidate],
    saved: Path | None,
    workers: int | None,
    scheduler: str | None,
    device: str,
) -> tuple[dict[str, list[Trial]], dict[str, str]]:
    """Each candidate's trials, and the reason for each that could not run.

    Trials are written to the folder `saved` as they finish, and those found there are not run.
    """
    contest = judge.contest

    def file(candidate: Candidate, fold: str) -> Path | None:
        recipe = (
            candidate.model.settings(),
            candidate.model.copies,
            candidate.model.role("segmenter"),
        )
        return saved and saved / fingerprint(eosin.__version__, contest.identity, recipe, fold)[:32]

    done: dict[tuple[str, str], Trial] = {}
    batches: dict[str, list[tuple[Candidate, str]]] = {}
    for candidate in candidates:
        for fold in contest.folds:
            if trial := _read(file(candidate, fold)):
                done[candidate.name, fold] = trial
            else:
                batches.setdefault(judge.shares(candidate.model), []).append((candidate, fold))
    if done:
        total = count(len(candidates) * len(contest.folds), "fit")
        log.info("Resuming: %s of %s are done.", f"{len(done):,}", total)

    refused: dict[str, str] = {}
    firsts = [batch[0][0].model for batch in batches.values()]
    prepare = partial(_attempt, judge.prepare)
    # Here a batch's features are made only when its turn comes, so that one set is in memory.
    shared = (
        cluster_map(on_device(device, prepare), firsts, scheduler)
        if scheduler
        else map(prepare, firsts)
    )
    for number, (batch, prepared) in enumerate(zip(batches.values(), shared, strict=False), 1):
        label = f"Fitting, part {number} of {len(batches)}" if len(batches) > 1 else "Fitting"
        jobs = [(candidate.model, fold) for candidate, fold in batch]
        results = track(_run(judge, prepared, jobs, workers, scheduler, device), label, len(jobs))
        for result, (candidate, fold) in zip(results, batch, strict=True):
            if isinstance(result, EosinError):
                refused.setdefault(candidate.name, str(result))
                continue
            done[candidate.name, fold] = result
            if path := file(candidate, fold):
                _write(result, path)
    finished = [candidate.name for candidate in candidates if candidate.name not in refused]
    return {name: [done[name, fold] for fold in contest.folds] for name in finished}, refused


def _run(
    judge: Judge,
    prepared: Any,
    jobs: list[tuple[Model, str]],
    workers: int | None,
    scheduler: str | None,
    device: str,
) -> Iterator[Trial | EosinError]:
    if isinstance(prepared, EosinError):
        return iter([prepared] * len(jobs))
    run = partial(_trial, judge, prepared)
    if scheduler:
        return cluster_map(on_device(device, run), jobs, scheduler, _lost)
    most = judge.at_once(prepared)
    return parallel_map(run, jobs, workers, most) if most else map(run, jobs)


def _trial(judge: Judge, prepared: Any, job: tuple[Model, str]) -> Trial | EosinError:
    if not judge.at_once(prepared):
        return _attempt(judge.trial, prepared, *job)
    # Inside a map, other maps are serial. That keeps a trial to its one thread of a Dask worker.
    (result,) = parallel_map(lambda own: _attempt(judge.trial, prepared, *own), [job], 1)
    return result


def _lost(job: object) -> EosinError:
    return EosinError("Workers kept dying on it. Give them more memory.")


def _attempt(work: Callable[..., R], *arguments: Any) -> R | EosinError:
    try:
        return work(*arguments)
    except EosinError as error:
        return error


def _write(trial: Trial, path: Path) -> None:
    write_atomically(path, json.dumps(vars(trial) | {"table": trial.table.to_dict("split")}))


def _read(path: Path | None) -> Trial | None:
    """A missing or damaged trial is simply run again."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        if path:
            fields = json.loads(path.read_text())
            return Trial(**fields | {"table": pd.DataFrame(**fields["table"])})
    return None
