"""`compare`: several recipes on the same folds."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

import eosin
from eosin.core.arrays import PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count
from eosin.io.layout import RESULT_FILES
from eosin.io.outputs import check_output, staged
from eosin.io.tables import write_table
from eosin.model.model import Model
from eosin.model.recipe import Settings
from eosin.report.comparison import comparison_report
from eosin.report.standings import verdict
from eosin.runtime.cluster import cluster_map
from eosin.runtime.progress import log
from eosin.workflows.classifying.groups import read_groups
from eosin.workflows.common.inputs import check_options
from eosin.workflows.comparison.classifiers import judge_classifiers
from eosin.workflows.comparison.grid import Candidate, Grid, list_candidates, read_grid
from eosin.workflows.comparison.judge import Contest, Judge, Terms, Trial
from eosin.workflows.comparison.ranking import LEVEL, Ranking, by_group, held_out, rank
from eosin.workflows.comparison.studies import Study, load_study
from eosin.workflows.comparison.trials import run_trials

FILES = ("comparison.csv", "pairs.csv", *RESULT_FILES)
BEST = "best"
BEST_MODEL = f"{BEST}/model.eosin"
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
    trained: Any = None
    """With `train=True`, what `eosin.train` gives for the winner."""

    def __repr__(self) -> str:
        return f"<Comparison: {self.summary['headline']}>"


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
    check_options(mpp, device, workers)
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
        device=device,
        workers=workers,
        by=by,
    )
    judge = _judge(data, candidates, terms)
    contest = judge.contest
    groups = read_groups(contest.cohort, by) if by else None
    log.info("Comparing %s on %s.", f"{len(candidates)} recipes", count(len(contest.folds), "fold"))
    trials, refused = run_trials(
        judge, candidates, folder and folder / UNFINISHED, workers, scheduler
    )
    if not trials:
        raise EosinError(f"No recipe could run. {next(iter(refused.values()))}")

    ranking = rank(judge, trials)
    summary = _summarise(contest, ranking, candidates, refused, seed)
    if groups is not None:
        summary["by"] = {"name": by, "groups": by_group(contest, ranking.scores, groups)}
    best = next(candidate.model for candidate in candidates if candidate.name == summary["best"])
    result = Comparison(
        _flatten(summary), ranking.pairs, _predictions(contest, trials), summary, best
    )
    if train:
        log.info("Training '%s' on every image.", summary["best"])
        caveat = f"This recipe won a comparison on these images. {summary['verdict'][-1]}"
        result = replace(result, trained=judge.train(best, folder and folder / BEST, [caveat]))
    if folder:
        _write(result, folder)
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
    if recipes[0].segments:
        from eosin.workflows.comparison.segmenters import judge_segmenters

        return judge_segmenters(data, recipes, terms)
    return judge_classifiers(data, recipes, terms)


def _summarise(
    contest: Contest,
    ranking: Ranking,
    candidates: Sequence[Candidate],
    refused: dict[str, str],
    seed: int,
) -> dict[str, Any]:
    cohort, scored = contest.cohort, ranking.scores.index
    units = len(set(contest.groups[scored]))
    warnings = [*cohort.omissions(only_failed=True), *contest.warnings]
    if 2 / 2**units > LEVEL:
        warnings.append(
            f"Independent patients or images that could be scored: only {units}. No test can "
            "show a difference with fewer than 6."
        )
    summary = {
        "split": contest.split,
        "metric": contest.metric,
        "best": ranking.records[0]["recipe"],
        "nested": ranking.nested,
        "level": LEVEL,
        "recipes": ranking.records,
        "refused": refused,
        "choices": {candidate.name: candidate.choices for candidate in candidates},
        "steps": {candidate.name: candidate.model.settings() for candidate in candidates},
        "images": len(scored),
        "patients": cohort.has_patients * cohort.table["patient"][scored].nunique() or None,
        "folds": list(contest.folds),
        "warnings": warnings,
        "failed": [*cohort.failed, *cohort.missing],
        "synthetic": cohort.is_synthetic,
        "notes": [*cohort.notes, *cohort.omissions()],
        "seed": seed,
        "eosin": eosin.__version__,
    }
    sentences = verdict(summary)
    return summary | {"verdict": sentences, "headline": " ".join(sentences)}


def _flatten(summary: dict[str, Any]) -> pd.DataFrame:
    """`comparison.csv`."""
    rows = []
    for place, record in enumerate(summary["recipes"], 1):
        row = {"recipe": record["recipe"], "rank": place, **summary["choices"][record["recipe"]]}
        for name in dict.fromkeys([summary["metric"], *record["metrics"]]):
            found = record["metrics"][name]
            row |= {
                name: found["value"],
                f"{name}_low": found["low"],
                f"{name}_high": found["high"],
            }
        if record["validation"] is not None:
            row["validation"] = record["validation"]
        behind = record["behind"] or {}
        row |= {"behind": behind.get("difference"), "p_adjusted": behind.get("p_adjusted")}
        costs = {key: record[key] for key in ("fit_seconds", "ms_per_image", "model_mb")}
        rows.append(row | costs | {"status": "ok", "error": ""})
    for name, reason in summary["refused"].items():
        rows.append(
            {"recipe": name, **summary["choices"][name], "status": "failed", "error": reason}
        )
    return pd.DataFrame(rows).astype({"rank": "Int64", "behind": float, "p_adjusted": float})


def _predictions(contest: Contest, trials: dict[str, list[Trial]]) -> pd.DataFrame:
    tables = []
    for name, own in trials.items():
        table = held_out(own, contest.folds)
        images = contest.cohort.identify("").drop(columns=["fold", "label"]).loc[table.index]
        images.insert(0, "recipe", name)
        tables.append(pd.concat([images, table.pop("fold"), table], axis=1))
    return pd.concat(tables, ignore_index=True)


def _write(result: Comparison, out: Path) -> None:
    with staged(out) as folder:
        write_table(result.table, folder / "comparison.csv")
        write_table(result.pairs, folder / "pairs.csv")
        write_table(result.predictions, folder / "predictions.csv")
        (folder / "metrics.json").write_text(json.dumps(result.summary, indent=1, allow_nan=False))
        page = comparison_report(result.summary, has_model=result.trained is not None)
        (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
    shutil.rmtree(out / UNFINISHED, ignore_errors=True)
    if result.trained is None and (out / BEST_MODEL).exists():
        log.warning("%s is from an earlier comparison. Pass --train to replace it.", out / BEST)
