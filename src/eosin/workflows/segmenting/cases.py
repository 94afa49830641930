"""Images with true objects, and how well a segmenter finds them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from eosin.core.arrays import Pixels
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count
from eosin.core.shapes import Shapes
from eosin.io.images import reason_of
from eosin.io.tracing import trace
from eosin.io.truth import WHERE, Case, find_truths, read_case
from eosin.metrics.detection import Matches, detection_rates, match_boxes, match_points
from eosin.metrics.segmentation import match_masks, tally
from eosin.model.model import Model
from eosin.report.overlays import FOUND, TRUE, Overlay
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.workflows.common.sources import pixel_digest
from eosin.workflows.segmenting.outlining import outline_image, segmenter_of

R = TypeVar("R")

POINT_RADIUS_UM = 3.0
PICTURE_SIDE = 900


@dataclass(frozen=True, eq=False)
class Cases:
    """A cohort in which every image has a truth."""

    cohort: Cohort
    truths: dict[str, Path]
    kind: str
    mpp: float | None
    workers: int | None
    digests: Sequence[str] = ()
    """Of each image's pixels. This and the rest are known once the cases have been read."""
    form: str = "masks"
    partial: int = 0

    @classmethod
    def find(cls, cohort: Cohort, kind: str, mpp: float | None, workers: int | None) -> Self:
        found = dict(zip(cohort.table["path"], find_truths(cohort.paths), strict=True))
        truths = {path: truth for path, truth in found.items() if truth}
        if not truths:
            raise EosinError(
                f"No image in {cohort.root} has a truth, such as {cohort.paths[0]}. {WHERE}"
            )
        cohort = cohort.without({p: f"it has no truth. {WHERE}" for p in found if p not in truths})
        patients = cohort.table["patient"].nunique()
        whose = count(patients, "patient") if cohort.has_patients else "no patient ids"
        path, truth = next(iter(truths.items()))
        log.info("%s: %s, %s", cohort.root, count(len(cohort), "image"), whose)
        log.info("  The truth of %s is %s.", path, Path(truth.parent.name, truth.name))
        return cls(cohort, truths, kind, mpp, workers)

    def read(self, row: int) -> Case:
        path = self.cohort.table["path"].iloc[row]
        return read_case(self.cohort.root / path, self.truths[path], self.mpp, self.kind)

    def map(self, label: str, work: Callable[[int, Case], R]) -> tuple["Cases", list[R]]:
        """Call `work(row, case)` on every core. Returns the cases that were sound, and results."""

        def attempt(row: int) -> tuple[str, str, bool, R] | str:
            try:
                case = self.read(row)
                is_empty = not (len(t) if isinstance(t := case.truth, Shapes) else t.any())
                form = "" if is_empty else case.form
                return pixel_digest(case.rgb), form, case.is_partial, work(row, case)
            except EosinError as error:
                return reason_of(error)

        rows = range(len(self.cohort))
        outcomes = track(parallel_map(attempt, rows, self.workers), label, len(rows))
        done = dict(zip(self.cohort.table["path"], list(outcomes), strict=True))
        failures = {path: outcome for path, outcome in done.items() if isinstance(outcome, str)}
        sound = {path: outcome for path, outcome in done.items() if not isinstance(outcome, str)}
        if not sound:
            path, reason = next(iter(failures.items()))
            raise EosinError(f"No image in {self.cohort.root} can be used. {path}: {reason}")
        forms = Counter(form for _, form, _, _ in sound.values() if form)
        usual = forms.most_common(1)[0][0] if forms else "masks"
        for path, (_, form, _, _) in list(sound.items()):
            if form not in ("", usual):
                failures[path] = f"its truth is {form}, and most are {usual}. Score them apart."
                del sound[path]
        digests, _, partial, results = zip(*sound.values(), strict=True)
        cohort = self.cohort.without(failures)
        checked = Cases(
            cohort, self.truths, self.kind, self.mpp, self.workers, digests, usual, sum(partial)
        )
        return checked, list(results)


@dataclass(frozen=True, eq=False)
class Verdict:
    """On one image."""

    tally: dict[str, float]
    matches: Matches


def judge(model: Model, case: Case) -> Verdict:
    labels, found = outline_image(model, case.rgb, case.mpp)
    scores = np.nan_to_num(segmenter_of(model).confidence(found.measurements))
    if not isinstance(case.truth, Shapes):
        return Verdict(tally(case.truth, labels), match_masks(case.truth, labels, scores))
    # A segmenter finds one kind of object, so the truth's classes play no part.
    truth = Shapes.of(case.truth.geometry)
    found = Shapes.of(found.geometry, "", pd.DataFrame({"score": scores}))
    if case.form == "points":
        matches = match_points(truth, found, POINT_RADIUS_UM / case.mpp)
    else:
        matches = match_boxes(truth, found)
    return Verdict(
        matches.tally | {"mean_f1": float(detection_rates(matches.tally)["f1"])}, matches
    )


def draw(model: Model, case: Case) -> Pixels:
    """The image with its true and its found objects."""
    height, width = case.rgb.shape[:2]
    overlay = Overlay(case.rgb, (0, 0, width, height), PICTURE_SIDE)
    truth = case.truth if isinstance(case.truth, Shapes) else Shapes.of(trace(case.truth))
    overlay.add(truth, TRUE)
    overlay.add(outline_image(model, case.rgb, case.mpp)[1], FOUND)
    return overlay.picture()
