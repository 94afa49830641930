"""The objects of an image in a segmenter's run, which stores only their scores."""

from pathlib import Path

from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.io.annotations import read_annotations
from eosin.io.tracing import trace
from eosin.io.truth import read_case
from eosin.io.truth_files import WHERE, find_truths


def true_objects(image: Path, mpp: float | None, kind: str) -> Shapes:
    """As they were scored, in the image's own pixels."""
    (truth,) = find_truths([image])
    if truth is None:
        raise EosinError(f"The truth of {image} is no longer there. {WHERE}")
    case = read_case(image, truth, mpp, kind)
    if case.is_partial:  # Its fields have been moved side by side.
        return Shapes.of(read_annotations(truth).geometry)
    return Shapes.of(case.truth.geometry if isinstance(case.truth, Shapes) else trace(case.truth))
