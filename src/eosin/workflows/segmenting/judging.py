"""One image's found objects against its true ones."""

from dataclasses import dataclass, replace

import numpy as np

from eosin.core.arrays import Indices, Pixels
from eosin.io.truth import Case
from eosin.metrics.by_class import tally_objects, tally_pixels
from eosin.metrics.detection import Matches, detection_rates, match_boxes, match_points
from eosin.metrics.segmentation import match_masks, tally
from eosin.model.model import Model
from eosin.report.overlays import FOUND, TRUE, Overlay
from eosin.segment.base import Segmenter
from eosin.segment.objects import Form, Objects
from eosin.workflows.segmenting.outlining import outline_image, segmenter_of

PICTURE_SIDE = 900
DETAIL: tuple[Form, ...] = ("points", "boxes", "masks")


@dataclass(frozen=True, eq=False)
class Verdict:
    """On one image."""

    tally: dict[str, float]
    matches: Matches
    """Whatever the classes."""
    typed: Matches | None = None
    """Where a hit also has the right class. None unless both the model and the truth have them."""


def coarser(form: Form, other: Form) -> Form:
    """The form in which two kinds of object can be compared."""
    return min(form, other, key=DETAIL.index)


def truth_of(case: Case, segmenter: Segmenter) -> Objects:
    """The true objects, in no more detail than the segmenter gives, and with its class names."""
    names = (
        case.values if segmenter.masks == "classes" and case.values is not None else case.classes
    )
    spelling = {name.casefold(): name for name in segmenter.classes}
    classes = None
    if spelling and names is not None:
        classes = np.array([spelling.get(name.casefold(), name) for name in names], object)
    truth = Objects(case.form, case.places, case.rgb.shape[:2], classes)
    return truth.as_form(coarser(case.form, segmenter.gives))


def judge(model: Model, case: Case, form: Form) -> Verdict:
    """`form` is that of the cohort's truths, which an image with no objects does not show."""
    segmenter = segmenter_of(model)
    form = coarser(form, segmenter.gives)
    lenient, least = segmenter.lenient()
    found, shapes = outline_image(model.with_steps(segmenter=[lenient]), case.rgb, case.mpp)
    found = replace(found, scores=np.nan_to_num(segmenter.confidence(shapes.measurements)))
    truth = truth_of(case, segmenter)
    truth = truth.as_form(form) if len(truth) else Objects.none(form, truth.shape)

    def match(true: Objects, given: Objects) -> Matches:
        if form == "masks":
            return match_masks(true.mask(), given.mask(), given.scores, true.classes, given.classes)
        if form == "boxes":
            return replace(match_boxes(true.shapes(), given.shapes()), least=least)
        radius = segmenter.point_radius / (case.mpp if segmenter.needs_scale and case.mpp else 1)
        # A box is wider than its object, so only an outline claims the points within it.
        given = given.as_form("points") if given.form == "boxes" else given
        return replace(match_points(true.shapes(), given.shapes(), radius), least=least)

    matches = match(replace(truth, classes=None), replace(found, classes=None))
    if form == "masks":
        counts = tally(truth.mask(), found.mask())
    else:
        counts = matches.tally | {"mean_f1": float(detection_rates(matches.tally)["f1"])}
    if not segmenter.classes or truth.classes is None:
        return Verdict(counts, matches)
    typed = match(truth, found)
    counts |= tally_objects(typed, segmenter.classes)
    if form == "masks":
        true, given = (_class_map(objects, segmenter.classes) for objects in (truth, found))
        counts |= tally_pixels(true, given, segmenter.classes)
    return Verdict(counts, matches, typed)


def _class_map(objects: Objects, classes: tuple[str, ...]) -> Indices:
    return np.asarray(np.append(0, objects.numbers_in(classes) + 1)[objects.mask()])


def draw(model: Model, case: Case) -> Pixels:
    """The image with its true and its found objects."""
    height, width = case.rgb.shape[:2]
    overlay = Overlay(case.rgb, (0, 0, width, height), PICTURE_SIDE)
    overlay.add(truth_of(case, segmenter_of(model)).shapes(), TRUE)
    overlay.add(outline_image(model, case.rgb, case.mpp)[1], FOUND)
    return overlay.picture()
