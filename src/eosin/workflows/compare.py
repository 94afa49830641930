"""`compare`: several recipes on the same folds."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from eosin.core.arrays import PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count
from eosin.io.layout import (
    BEST_FOLDER,
    COMPARISON_FILE,
    METRICS_FILE,
    MODEL_FILE,
    PREDICTIONS_FILE,
    RESULT_FILES,
    write_report,
    write_summary,
)
from eosin.io.locks import exclusive
from eosin.io.outputs import check_output, staged
from eosin.io.tables import write_table
from eosin.model.file import save
from eosin.model.model import Model
from eosin.model.recipe import Settings
from eosin.report.comparison import comparison_report
from eosin.runtime.cluster import cluster_map
from eosin.runtime.progress import log
from eosin.workflows.classifying.groups import read_groups
from eosin.workflows.common.inputs import check_options, chosen_device, refuse_volumes
from eosin.workflows.common.results import Result, staged_run
from eosin.workflows.comparison.classifiers import judge_classifiers
from eosin.workflows.comparison.grid import Candidate, Grid, list_candidates, read_grid
from eosin.workflows.comparison.judge import Judge, Terms
from eosin.workflows.comparison.ranking import by_group, rank
from eosin.workflows.comparison.studies import Study, load_study
from eosin.workflows.comparison.tables import prediction_table, recipe_table, summarise
from eosin.workflows.comparison.trials import run_trials
from eosin.workflows.train import train

PAIRS_FILE = "pairs.csv"
FILES = (COMPARISON_FILE, PAIRS_FILE, *RESULT_FILES)
BEST_MODEL = f"{BEST_FOLDER}/{MODEL_FILE}"
UNFINISHED = ".unfinished"


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns."""

    table: pd.DataFrame
    """One row per recipe, best first."""
    pairs: pd.DataFrame
    predictions: pd.DataFrame
    summary: dict[str, Any]
    """The content of `metrics.json`."""
    best: Model
    """The winning recipe, not fitted."""
    trained: Result | None = None
    """With `train=True`, the winner's model and figures."""

    def __repr__(self) -> str:
        return f"<Comparison: {self.summary['headline']}>"


@exclusive
def compare(
    data: Cohort | PathLike,
    out: PathLike | None = None,
    *,
    recipes: PathLike | Model | Sequence[PathLike | Model] = (),
    settings: Settings = (),
    grid: Grid | None = None,
    study: PathLike | None = None,
    metric: str | None = None,
    by: str | None = None,
    train: bool = False,
    split: str | None = None,
    folds: int | None = None,
    seed: int = 0,
    table: PathLike | pd.DataFrame | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    mpp: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Rank every mix of `recipes` and the values in `grid`, on the same held-out patients.

    The options are those of `eosin compare`; `settings` is `--set`. With `out`, the tables and the
    report are written there, and an interrupted call resumes.
    """
    check_options(mpp, device, workers, scheduler)
    named = load_study(study) if study else Study()
    recipes = [recipes] if isinstance(recipes, str | os.PathLike | Model) else recipes
    axes = read_grid((), named.grid) | read_grid(settings, grid)
    candidates = list_candidates([*(recipes or named.recipes or ["default"])], axes)
    folder = None if out is None else Path(out)
    if folder:
        check_output(folder, (*FILES, BEST_MODEL), overwrite)
    if scheduler:
        list(cluster_map(bool, [], scheduler))  # Fails now, not after the features.
        data = _absolute(data)
    terms = Terms(
        metric=metric,
        split=split or named.split,
        folds=named.folds if folds is None and split != "holdout" else folds,
        seed=seed,
        columns={"table": table, "label": label, "patient": patient, "site": site},
        mpp=mpp,
        workers=workers,
        by=by,
    )
    judge = _judge(data, candidates, terms)
    contest = judge.contest
    groups = read_groups(contest.cohort, by) if by else None
    where = "a holdout" if contest.split == "holdout" else count(len(contest.folds), "fold")
    log.info("Comparing %s on %s.", count(len(candidates), "recipe"), where)
    trials, refused = run_trials(
        judge, candidates, folder and folder / UNFINISHED, workers, scheduler, device
    )
    if not trials:
        raise EosinError(f"No recipe could run. {next(iter(refused.values()))}")

    ranking = rank(judge, trials)
    summary = summarise(contest, ranking, candidates, refused, seed)
    if groups is not None:
        summary["by"] = {"name": by, "groups": by_group(contest, ranking.scores, groups)}
    best = next(candidate.model for candidate in candidates if candidate.name == summary["best"])
    result = Comparison(
        recipe_table(summary), ranking.pairs, prediction_table(contest, trials), summary, best
    )
    if train:
        caveat = f"This recipe won a comparison on these images. {summary['verdict'][-1]}"
        result = replace(result, trained=_keep(best, data, folder, terms, caveat))
    if folder:
        _write(result, folder)
    return result


def _keep(
    best: Model, data: Cohort | PathLike, out: Path | None, terms: Terms, caveat: str
) -> Result:
    """The winner as a run. One that was ranked untuned stays so, or it would be another."""
    folder = out and out / BEST_FOLDER
    options = {"mpp": terms.mpp, "workers": terms.workers, "caveats": [caveat], **terms.columns}
    if not best.segments:
        options["by"] = terms.by
    else:
        del options["label"]
        if not best.role("segmenter")[0].needs_training:
            return _keep_as_set(best, data, folder, options)
    log.info("Training the winner on every image.")
    options |= {
        "split": terms.split,
        "folds": terms.folds,
        "seed": terms.seed,
        "device": chosen_device(),
    }
    return train(data, folder, recipe=best, overwrite=True, **options)


def _keep_as_set(
    best: Model, data: Cohort | PathLike, out: Path | None, options: dict[str, Any]
) -> Result:
    from eosin.workflows.segmenting.evaluate_segmenter import evaluate_segmenter

    log.info("The winner needs no training, so it is kept as it was ranked.")
    if out is None:
        return evaluate_segmenter(best, data, **options)
    with staged_run(out) as folder:
        result = evaluate_segmenter(best, data, folder, **options)
        save(best, folder / MODEL_FILE)
    return result


def _absolute(data: Cohort | PathLike) -> Cohort | PathLike:
    """A worker has its own working directory."""
    if isinstance(data, Cohort):
        return replace(data, root=data.root.absolute())
    return Path(data).absolute()


def _judge(data: Cohort | PathLike, candidates: Sequence[Candidate], terms: Terms) -> Judge:
    kinds = {not candidate.model.segments: candidate.name for candidate in candidates}
    if len(kinds) > 1:
        raise EosinError(
            f"'{kinds[True]}' classifies images and '{kinds[False]}' finds objects, so they cannot "
            "be ranked together. Compare each kind on its own."
        )
    recipes = [candidate.model for candidate in candidates]
    for recipe in recipes:
        refuse_volumes(recipe)
    if recipes[0].segments:
        from eosin.workflows.comparison.segmenters import judge_segmenters

        return judge_segmenters(data, recipes, terms)
    return judge_classifiers(data, recipes, terms)


def _write(result: Comparison, out: Path) -> None:
    with staged(out) as folder:
        write_table(result.table, folder / COMPARISON_FILE)
        write_table(result.pairs, folder / PAIRS_FILE)
        write_table(result.predictions, folder / PREDICTIONS_FILE)
        write_summary(result.summary, folder / METRICS_FILE)
        page = comparison_report(result.summary, has_model=result.trained is not None)
        write_report(page, folder)
    shutil.rmtree(out / UNFINISHED, ignore_errors=True)
    if result.trained is None and (out / BEST_MODEL).exists():
        log.warning(
            "%s is from an earlier comparison. Pass --train to replace it.", out / BEST_FOLDER
        )
