"""What the page asks the model about an image, or about a box on it."""

from pathlib import Path
from typing import Any

import numpy as np

from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError
from eosin.core.tiles import BOX_COLUMNS
from eosin.core.units import Box
from eosin.io.slide import is_slide
from eosin.model.model import Model
from eosin.viewer.feature_map import lay_out
from eosin.viewer.folder import printable, tile_corner
from eosin.viewer.pictures import paint_evidence
from eosin.viewer.state import Case, Missing, State
from eosin.viewer.worklist import told
from eosin.workflows.classifying.answers import answer_described
from eosin.workflows.classifying.extraction import describe
from eosin.workflows.explain import explain
from eosin.workflows.retrieval.cases import Cases
from eosin.workflows.similar import for_slide, nearest_others, read_region

SHOWN = 6


def subject(state: State, case: Case, box: Box | None) -> tuple[Model, Pixels]:
    """The model as it treats this case, and the pixels at its scale."""
    slide, model = state.slide(case), state.model
    if not model.extractors:
        raise Missing(f"'{model.recipe}' finds objects. Only a classifier can be questioned.")
    if box is None and is_slide(slide.path):
        raise EosinError("Choose a tile or a region of the slide.")
    rgb = read_region(slide, box or (0, 0, slide.width, slide.height), model)
    if model.filters and box is not None:
        model = state.adapted.get(slide.path, lambda: for_slide(state.model, slide))
    return model, rgb


def answer(state: State, case: Case, box: Box | None) -> dict[str, Any]:
    if not state.model.classes or state.model.role("pooling"):
        return told({})
    model, rgb = subject(state, case, box)
    return told(answer_described(model, describe(model, [rgb], None, 1)).to_dict("records")[0])


def evidence(state: State, case: Case, box: Box | None, name: str | None) -> bytes:
    return paint_evidence(explain(*subject(state, case, box), name).evidence)


def neighbours(state: State, case: Case, box: Box | None) -> list[dict[str, Any]]:
    library, table = state.library, state.library.table
    own = table.index[(table["path"] == case["source"]) & (table["name"] == case["name"])]
    is_whole = library.holds_slides or box in (None, state.own_box(case))
    if isinstance(library, Cases) and len(own) and is_whole:
        hits = library.search_vector(library.vectors[own[0]], SHOWN, ~library.kin(own))
    elif library.holds_slides:  # Describing a new slide takes too long for a click.
        raise Missing("For the slides that are like this one, run 'eosin similar RUN SLIDE'.")
    else:
        model, rgb = subject(state, case, box)
        # An upload's own name may tell its patient.
        path = Path(case["name"] if case["part"] == "upload" else case["source"])
        values = model.extract([rgb])[0]
        hits = nearest_others(library, rgb, values, SHOWN, path, [case["patient"]])[0]
    ids, reviewed, found = _case_ids(state), state.corrections.by_case(), []
    for hit in hits.to_dict("records"):
        row, number = table.iloc[hit["row"]], ids[hit["row"]]
        found.append(
            {
                **{key: hit[key] for key in ("row", "similarity")},
                "box": [hit[key] for key in BOX_COLUMNS] if "x" in hit else None,
                "name": printable(row["name"]),
                "label": reviewed.get(number, row["label"]),
                "patient": row["patient"],
                "case": number if number >= 0 else None,
            }
        )
    return found


def feature_map(state: State) -> dict[str, list[Any]]:
    library = state.library
    if not isinstance(library, Cases) or library.folder != state.folder.path:
        raise Missing("Only a run has a map of its features.")
    rows, places = state.kept.get("map", lambda: lay_out(library.vectors))
    ids, reviewed = np.array(_case_ids(state))[rows].tolist(), state.corrections.by_case()
    cases = state.folder.table.loc[ids]
    return {
        "ids": ids,
        "places": places.astype(float).round(4).tolist(),
        "label": [reviewed.get(number, label) for number, label in cases["label"].items()],
        "predicted": list(cases["predicted"]),
        "patient": list(cases["patient"]),
    }


def _case_ids(state: State) -> list[int]:
    """For each row of the library, the case that it is here, or -1."""

    def match() -> list[int]:
        here, there = state.folder.table, state.library.table
        keys = zip(here["source"], map(tile_corner, here["name"]), strict=True)
        ids = {key: number for number, key in enumerate(keys)}
        wanted = zip(there["path"], map(tile_corner, there["name"]), strict=True)
        return [ids.get(key, -1) for key in wanted]

    found: list[int] = state.kept.get("ids", match)
    return found
