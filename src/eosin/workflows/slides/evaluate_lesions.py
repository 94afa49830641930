"""Scoring a tile classifier lesion by lesion, on every tile of annotated slides."""

from typing import Any

import numpy as np

from eosin.core.cohort import Cohort
from eosin.core.slide_map import boxes_of
from eosin.io.slide import open_slide
from eosin.io.tables import simplify
from eosin.metrics.classes import guess_disease
from eosin.model.model import Model
from eosin.workflows.classifying.answers import answer
from eosin.workflows.slides.annotated import read_regions
from eosin.workflows.slides.lesions import ScoredSlide, score_lesions
from eosin.workflows.slides.slide_features import describe_slide


def evaluate_lesions(
    model: Model, slides: Cohort, mpp: float | None, workers: int | None
) -> tuple[dict[str, Any], str] | None:
    """FROC figures and their section of the report, if one class is the lesion and it occurs."""
    lesion = model.positive or guess_disease(model.classes)
    if not lesion:
        return None
    scored = []
    for path, patient in zip(slides.paths, slides.table["patient"], strict=True):
        slide = open_slide(path, mpp)
        regions = read_regions(slide)
        is_lesion = np.array([simplify(name) == simplify(lesion) for name in regions.labels], bool)
        tiles = describe_slide(model, slide, workers=workers)
        answers = answer(model, tiles.features.values, tiles.flags, tiles.stained)
        scores = answers[f"p_{lesion}"].fillna(0)
        boxes = boxes_of(tiles.features.index)
        whose, scale = patient or str(path), slide.require_mpp()
        scored.append(ScoredSlide(whose, boxes, scores.to_numpy(), regions.take(is_lesion), scale))
    return score_lesions(scored) if any(len(slide.lesions) for slide in scored) else None
