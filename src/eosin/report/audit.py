"""The audit's section of a report."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError
from eosin.report.page import picture_uri, render

DOUBTFUL = "likely wrong label"
PAIRS, PICTURES, SIDE = 9, 6, 200


def audit_section(
    facts: Mapping[str, Any],
    images: pd.DataFrame,
    pairs: pd.DataFrame,
    marks: Mapping[str, pd.Index],
    picture: Callable[[int], Pixels],
) -> str:
    """`picture` reads the image at an index of `images`."""

    def shown(row: int) -> dict[str, Any]:
        uri = ""
        with suppress(EosinError):  # The file may have gone since it was read.
            uri = picture_uri(picture(row), SIDE)
        return {**images.loc[row].to_dict(), "picture": uri}  # type: ignore[dict-item]

    # The pairs that matter most come first, each from another group, close and loose by turns.
    turn = pairs.groupby(pairs["similarity"].round(1) + (pairs["similarity"] == 1)).cumcount()
    keys = ["conflicts", "crosses", "turn"]
    ranked = pairs.assign(turn=-turn).sort_values(keys, ascending=False, kind="stable")
    ranked = ranked[~images["group"][ranked["first"]].duplicated().to_numpy()][:PAIRS]
    doubts = (facts["doubtful_labels"] or {"images": []})["images"]
    return render(
        "audit_section.html",
        facts=facts,
        pairs=[
            pair | {"ends": [shown(pair["first"]), shown(pair["second"])]}
            for pair in ranked.to_dict("records")
        ],
        doubts=[
            shown(row) | doubt
            for row, doubt in zip(marks[DOUBTFUL][: 2 * PICTURES], doubts, strict=False)
        ],
        defects={kind: [*map(shown, marks[kind][:PICTURES])] for kind in ("blank", "blurred")},
    )
