"""What every segmenter and detector with a trained network has in common. Needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from eosin.core.arrays import Labels, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.core.units import MPP_RANGE
from eosin.deep.plan import Plan
from eosin.metrics.detection import match_boxes, match_points
from eosin.metrics.segmentation import agreement, dice
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log
from eosin.segment.base import Segmenter
from eosin.segment.objects import Objects

LARGEST_NUCLEUS_UM = 20
"""As a diameter."""
COARSEST_MPP = 2.0
"""However large a region of tissue is, it is known by a texture that is lost beyond this."""
FRAME_UNITS = 1000
"""The length of a frame's longer side, in the units of its scale."""
MOST_CLASSES = 64
WEIGHTS = "weights"
"""In a step's state between two calls of `learn`. It is never saved."""
LEAST_SCORE = 0.02
CONTEXT_STRIDES, CALIBRATION_CROPS = 4, 24
CHECKED_PIXELS, USUAL_LOSS, MOST_LOSS = 4_000_000, 0.005, 0.02


def pooled(merits: Iterable[tuple[float, float]]) -> float:
    gained, possible = np.sum([(0, 0), *merits], axis=0)
    return float(gained / possible) if possible else 1.0


class Marked(NamedTuple):
    """An image and its true objects, at the working scale."""

    rgb: Pixels
    truth: Objects


@dataclass(frozen=True, kw_only=True)
class Finder(Plan, Segmenter, ABC):
    """It is `suited` to a cohort, then it will `learn`, and then its `choices` are tuned.

    Tuning calls `look` once for an image and `decide` for each trial.
    """

    source: str = "timm/resnet18.tv_in1k"
    """The pretrained encoder: any timm network that gives feature maps."""
    scratch: bool = False
    """Start from random weights."""
    mpp: float = 0.0
    """The scale it works at. With 0, training chooses one from the size of the objects."""
    unit: Literal["auto", "um", "px", "frame"] = "auto"
    """What `mpp` counts, per pixel of the network: microns, or pixels for images with no scale.

    'frame' is for cameras: thousandths of an image's longer side, whatever its resolution.
    """
    finds: Literal["auto", "nucleus", "gland", "object"] = "auto"
    masks: Literal["auto", "objects", "classes"] = "auto"
    """What the numbers in the masks stand for."""
    classes: tuple[str, ...] = ()
    """Training fills this in. It stays empty if the objects are all of one kind."""
    diameter: float = 0.0
    """Of a typical object, in pixels at the working scale. Training measures it."""
    longest: float = 0.0
    """The same of the largest, strays apart."""
    smallest: float = 0.0
    """The same of a typical one in the class of the smallest."""
    crop: int = 0
    """The side of the squares that it learns from. With 0, one that suits the objects."""
    jitter: float = 0.3
    """The most by which each stain's amount is multiplied, either side of 1."""
    precision: Literal["auto", "int8", "float32"] = "auto"
    """'auto' is int8 where that finds the objects as well."""
    threshold: float = 0.5
    """The least probability of an object. Training chooses it."""
    epochs: int = 16
    """A quarter as many follow, on all the images, once the held-out ones have been scored."""
    batch: int = 8
    decay: float = 0.02
    patience: int = 0

    diameters: ClassVar[tuple[float, float]] = (12, 60)
    """The sizes, in pixels, between which a typical object is brought."""

    def __post_init__(self) -> None:
        Plan.__post_init__(self)
        if self.mpp:
            Segmenter.__post_init__(self)
        self.require(self.crop == 0 or 32 <= self.crop <= 2048, "crop must be from 32 to 2,048")
        self.require(0 <= self.jitter < 1, "jitter must be from 0 to below 1")
        self.require(0 < self.threshold < 1, "threshold must be between 0 and 1")
        self.require(len(self.classes) <= MOST_CLASSES, f"there are over {MOST_CLASSES} classes")
        self.require(
            0 <= min(self.diameter, self.longest, self.smallest) <= 1e6, "a size is out of range"
        )
        # The held-out patients give the reported figure, so they must not choose an epoch.
        self.require(not self.patience, "patience must be 0")

    @property
    def kind(self) -> str:
        return "object" if self.finds == "auto" else self.finds

    @property
    def largest_um(self) -> float:
        return 1.5 * self.longest * self.mpp

    @property
    def context_um(self) -> float:
        return CONTEXT_STRIDES * self.stride * self.mpp

    @property
    def needs_training(self) -> bool:
        return not self.state

    @property
    def needs_scale(self) -> bool:
        return self.unit == "um"

    @property
    def gives_scores(self) -> bool:
        return True

    def scale_of(self, mpp: float | None, shape: tuple[int, ...]) -> float:
        if self.unit == "frame":
            return FRAME_UNITS / max(shape[:2])
        return 1.0 if self.unit == "px" else super().scale_of(mpp, shape)

    def suited(self, scale: float, diameters: Matrix) -> Self:
        """A copy with its sizes set, given the images' usual scale and the objects' diameters.

        Both are in this step's `unit`.
        """
        usual, longest = np.percentile(diameters, [50, 99]).tolist()
        mpp = self.mpp or self.scale_for(scale, usual)
        is_small = self.needs_scale and self.gives == "masks" and usual <= LARGEST_NUCLEUS_UM
        finds = self.finds if self.finds != "auto" else "nucleus" if is_small else "object"
        sizes = {"diameter": round(usual / mpp, 1), "longest": round(longest / mpp, 1)}
        return replace(self, mpp=mpp, finds=finds, rate=self.peak_rate, **sizes)

    def scale_for(self, scale: float, diameter: float) -> float:
        smallest, largest = self.diameters
        wanted = np.clip(scale, diameter / largest, max(diameter / smallest, scale / 2))
        if self.needs_scale:
            wanted = min(wanted, max(scale, COARSEST_MPP))
        # In half octaves, so that the images' own scale is kept whenever it nearly suits.
        factor = 2 ** (round(2 * np.log2(wanted / scale)) / 2)
        return round(float(np.clip(scale * factor, *MPP_RANGE)), 4)

    def lenient(self) -> tuple[Self, float]:
        if self.gives == "masks":  # A lower threshold would change the outlines.
            return super().lenient()
        return replace(self, threshold=min(self.threshold, LEAST_SCORE)), self.threshold

    def for_slide(self, tissue: Pixels) -> Self:
        return self

    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        return {}

    def find(self, rgb: Pixels) -> Objects:
        if self.needs_training:
            raise EosinError(f"The step '{self.name}' is not trained. Pass its recipe to train.")
        return self.decide(self.look(rgb))

    def outline(self, rgb: Pixels) -> Labels:
        return self.find(rgb).mask()

    def going_on(self, precision: str) -> Self:
        """This trained step, set for a shorter and gentler round."""
        options: dict[str, Any] = {"precision": precision, "epochs": -(-self.epochs // 4)}
        return replace(self, rate=self.peak_rate / 3, **options)

    def finished(self) -> Self:
        return replace(self, state={key: v for key, v in self.state.items() if key != WEIGHTS})

    def holding(
        self,
        learned: dict[str, Any],
        heavy: str,
        sample: Sequence[Pixels],
        examples: Sequence[Marked],
        workers: int | None,
    ) -> Self:
        """The step with this state, in which the graph `heavy` is at the step's precision."""
        from eosin.features.quantise import quantise_convolutions

        full = self.with_state(**learned)
        if self.precision == "float32":
            return full
        small = self.with_state(**learned | {heavy: quantise_convolutions(learned[heavy], sample)})
        return small if self.precision == "int8" else full.or_faithful(small, examples, workers)

    def or_faithful(self, small: Self, examples: Sequence[Marked], workers: int | None) -> Self:
        """`small`, an int8 copy, if it does as well on some training images. Otherwise this."""
        checked = examples[:: 1 + sum(one.rgb.size for one in examples) // (3 * CHECKED_PIXELS)]

        def merits(one: Marked) -> list[tuple[float, float]]:
            return [step.merit(one.truth, step.find(one.rgb)) for step in (self, small)]

        full, rounded = np.swapaxes(list(parallel_map(merits, checked, workers)), 0, 1)
        loss = pooled(full) - pooled(rounded)
        # With few objects, one that parts or joins by chance moves the score more than int8 does.
        chance = (
            2 * np.std(full[:, 0] - rounded[:, 0]) * len(full) ** 0.5 / max(1, full[:, 1].sum())
        )
        if loss <= min(USUAL_LOSS + chance, MOST_LOSS):
            return replace(small, precision="int8")
        log.info("In int8 it scores %.3f less, so it stays in float32.", loss)
        return replace(self, precision="float32")

    def merit(self, truth: Objects, found: Objects) -> tuple[float, float]:
        """One image's part of what tuning maximises: a numerator and a denominator."""
        if self.gives == "masks" and self.parts_objects:
            return agreement(truth.mask(), found.mask()), 1
        if self.gives == "masks":
            return dice(truth.mask(), found.mask()), 1
        true, shapes = Shapes.of(truth.geometry()), replace(found, classes=None).shapes()
        if self.gives == "boxes":
            hits = match_boxes(true, shapes).hits
        else:
            hits = match_points(true, shapes, self.point_radius / self.mpp).hits
        return 2 * float(hits.sum()), len(truth) + len(found)

    def names_of(self, numbers: np.ndarray) -> np.ndarray | None:
        """For `Objects.classes`, from positions in `classes`."""
        return np.array(self.classes, object)[numbers] if self.classes else None

    def numbers_of(self, truth: Objects) -> np.ndarray:
        """Each true object's position in `classes`: 0 if there are none, -1 if it has no class."""
        if not self.classes or truth.classes is None:
            return np.full(len(truth), -bool(self.classes))
        return truth.numbers_in(self.classes)

    @abstractmethod
    def learn(
        self, examples: Sequence[Marked], watched: Sequence[Marked], seed: int, workers: int | None
    ) -> Self:
        """The trained step, with `curves` in its state. `watched` only draws those curves.

        Each truth is already in the form that the step `gives`. A step that has `WEIGHTS` starts
        from those; the trained step has its own.
        """

    @abstractmethod
    def look(self, rgb: Pixels) -> Any:
        """What the network makes of an image at the working scale, whatever the `choices`."""

    @abstractmethod
    def decide(self, seen: Any) -> Objects: ...
