"""What a comparison's files hold."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

import eosin
from eosin.report.standings import verdict
from eosin.workflows.common.results import omitted
from eosin.workflows.comparison.grid import Candidate
from eosin.workflows.comparison.judge import Contest, Trial
from eosin.workflows.comparison.ranking import LEVEL, Ranking, held_out


def summarise(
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
        **omitted(cohort),
        "synthetic": cohort.is_synthetic,
        "notes": [*cohort.notes, *cohort.omissions()],
        "seed": seed,
        "eosin": eosin.__version__,
    }
    sentences = verdict(summary)
    return summary | {"verdict": sentences, "headline": " ".join(sentences)}


def recipe_table(summary: dict[str, Any]) -> pd.DataFrame:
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


def prediction_table(contest: Contest, trials: dict[str, list[Trial]]) -> pd.DataFrame:
    tables = []
    for name, own in trials.items():
        table = held_out(own, contest.folds)
        images = contest.cohort.identify("").drop(columns=["fold", "label"]).loc[table.index]
        images.insert(0, "recipe", name)
        tables.append(pd.concat([images, table.pop("fold"), table], axis=1))
    return pd.concat(tables, ignore_index=True)
