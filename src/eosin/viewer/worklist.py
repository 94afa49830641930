"""Cases in the order in which they deserve a look, and a run's confusion matrix."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from eosin.core.prediction import OK, SEPARATOR

PAGE = 100


class Choice(BaseModel):
    order: Literal["suspicion", "uncertainty", "disagreement", "name"] = "suspicion"
    target: str = ""
    """The class that is suspicious."""
    only: Literal["all", "unreviewed", "reviewed", "flagged"] = "all"
    text: str = ""
    label: str | None = None
    predicted: str | None = None
    """With `label`, a cell of the confusion matrix."""
    start: int = Field(0, ge=0)


def choose(table: pd.DataFrame, choice: Choice, reviewed: Sequence[int]) -> pd.Index:
    """The ids of the cases that fit, in order."""
    keep = pd.Series(True, table.index)
    if choice.only == "flagged":
        keep = (table["flags"] != "") | ~table["status"].isin([OK, ""])
    elif choice.only != "all":
        keep &= table.index.isin(reviewed) == (choice.only == "reviewed")
    if choice.label is not None:
        keep &= table["scored"] & (table["label"] == choice.label)
        keep &= table["predicted"] == choice.predicted
    if choice.text:
        words = table["name"] + "\n" + table["patient"] + "\n" + table["flags"]
        keep &= words.str.contains(choice.text, case=False, regex=False)
    return _urgency(table[keep], choice).sort_values(ascending=False, kind="stable").index


def _urgency(table: pd.DataFrame, choice: Choice) -> "pd.Series[float]":
    scores = table.filter(regex="^p_")
    if choice.order == "suspicion" and f"p_{choice.target}" in scores:
        # On a large slide a small lesion hardly moves the mean, so slides go by its area.
        area = table.reindex(columns=[f"mm2_{choice.target}"]).iloc[:, 0]
        return (1 + area).where(area > 0, scores[f"p_{choice.target}"])
    if choice.order == "uncertainty":
        # Where the model gave no answer, a person is needed most.
        return (1 - scores.max(axis=1).astype(float)).mask(~table["status"].isin([OK, ""]), 2)
    if choice.order == "disagreement":
        own = scores.columns.to_numpy(object) == ("p_" + table["label"]).to_numpy()[:, None]
        return 1 - scores.where(own).max(axis=1).astype(float)
    return -table["name"].rank(method="first")


def prefixed(row: Mapping[Any, Any], prefix: str) -> dict[str, float]:
    """The known numbers whose names start with `prefix`, less that."""
    found = ((name, value) for name, value in row.items() if name.startswith(prefix))
    return {name[len(prefix) :]: float(value) for name, value in found if np.isfinite(value)}


def told(row: Mapping[Any, Any]) -> dict[str, Any]:
    """What the model said of an image or a tile, for the page."""
    text = {name: row.get(name, "") for name in ("predicted", "status", "error")}
    lists = {
        name: [item for item in row.get(name, "").split(SEPARATOR) if item]
        for name in ("flags", "plausible")
    }
    return {"probabilities": prefixed(row, "p_"), "areas": prefixed(row, "mm2_"), **text, **lists}


def confusion(table: pd.DataFrame, classes: list[str]) -> list[list[int]]:
    """Label by predicted class, as the run scored them."""
    scored = table[table["scored"]]
    counts = pd.crosstab(scored["label"], scored["predicted"])
    rows: list[list[int]] = counts.reindex(classes, columns=classes, fill_value=0).values.tolist()
    return rows
