"""Images with true objects, checked and read on demand."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count
from eosin.core.units import ASK_FOR_MPP
from eosin.io.images import UnreadableImage, reason_of
from eosin.io.truth import Case, read_case
from eosin.io.truth_files import WHERE, find_truths
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.segment.base import Segmenter
from eosin.segment.objects import Form
from eosin.workflows.common.sources import pixel_digest

R = TypeVar("R")

MOST_DOUBTS = 20


@dataclass(frozen=True, eq=False)
class Cases:
    """A cohort in which every image has a truth."""

    cohort: Cohort
    truths: dict[str, Path]
    types: dict[str, Path | None]
    segmenter: Segmenter | None
    """What they are read for, if that is known."""
    mpp: float | None
    workers: int | None
    digests: Sequence[str] = ()
    """Of each image's pixels. This and the rest are known once the cases have been read."""
    form: Form = "masks"
    partial: int = 0
    doubts: Sequence[str] = ()

    @classmethod
    def find(
        cls,
        cohort: Cohort,
        segmenter: Segmenter | None,
        mpp: float | None,
        workers: int | None,
        quiet: bool = False,
    ) -> Self:
        names = list(cohort.table["path"])
        found = dict(zip(names, find_truths(cohort.paths), strict=True))
        types = dict(zip(names, find_truths(cohort.paths, types=True), strict=True))
        truths = {path: truth for path, truth in found.items() if truth}
        if not truths:
            raise EosinError(
                f"No image in {cohort.root} has a truth, such as {cohort.paths[0]}. {WHERE}"
            )
        cohort = cohort.without({p: f"it has no truth. {WHERE}" for p in found if p not in truths})
        patients = cohort.table["patient"].nunique()
        whose = count(patients, "patient") if cohort.has_patients else "no patient ids"
        path, truth = next(iter(truths.items()))
        if not quiet:
            log.info("%s: %s, %s", cohort.root, count(len(cohort), "image"), whose)
            log.info("  The truth of %s is %s.", path, Path(truth.parent.name, truth.name))
        return cls(cohort, truths, types, segmenter, mpp, workers)

    @property
    def warnings(self) -> list[str]:
        """Every image that was left out or mended, by name."""
        more = len(self.doubts) - MOST_DOUBTS
        rest = [f"{more:,} more truths were mended in these ways."] * (more > 0)
        return [*self.cohort.omissions(only_failed=True), *self.doubts[:MOST_DOUBTS], *rest]

    def read(self, row: int) -> Case:
        path, step = self.cohort.table["path"].iloc[row], self.segmenter
        kind = "object" if step is None or step.classes else step.kind
        image = self.cohort.root / path
        case = read_case(image, self.truths[path], self.mpp, kind, self.types[path])
        if step is not None and step.needs_scale and case.mpp is None:
            raise UnreadableImage(image, f"it has no pixel size. {ASK_FOR_MPP}")
        if not (self.types[path] or case.is_empty) and self._has_types:
            return replace(case, doubts=(*case.doubts, f"{path} has no file in types/."))
        return case

    @cached_property
    def _has_types(self) -> bool:
        return any(self.types.values())

    def checked(self) -> "Cases":
        """Those that can be read, with what is known once they have been."""
        return self if self.digests else self.map("Reading images", lambda *_: None)[0]

    def map(self, label: str, work: Callable[[int, Case], R]) -> tuple["Cases", list[R]]:
        """Call `work(row, case)` on every core. Returns the cases that were sound, and results."""

        def attempt(row: int) -> tuple[str, str, bool, tuple[str, ...], R] | str:
            try:
                case = self.read(row)
                form = "" if case.is_empty else case.form
                return pixel_digest(case.rgb), form, case.is_partial, case.doubts, work(row, case)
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
        forms = Counter(form for _, form, *_ in sound.values() if form)
        usual: Any = forms.most_common(1)[0][0] if forms else "masks"
        for path, (_, form, *_) in list(sound.items()):
            if form not in ("", usual):
                failures[path] = f"its truth is {form}, and most are {usual}. Score them apart."
                del sound[path]
        digests, _, partial, doubts, results = zip(*sound.values(), strict=True)
        return replace(
            self,
            cohort=self.cohort.without(failures),
            digests=digests,
            form=usual,
            partial=sum(partial),
            doubts=[doubt for own in doubts for doubt in own],
        ), list(results)
