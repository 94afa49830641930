"""A tiling rule and ordered steps. Unfitted it is a recipe; fitted it is the model file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from eosin.core.arrays import Mask, Matrix, Pixels
from eosin.core.samples import LabelledImages, Samples
from eosin.core.steps import Extractor, Filter, ImageStep, Step, Trainable
from eosin.learn.bags.pooling import tile_samples
from eosin.learn.head import Head
from eosin.metrics.classes import guess_order, guess_positive
from eosin.tiling.rule import Tiling

ROLES = (
    *("tiling", "augment", "colour", "enhance", "segmenter", "encoder", "features", "pooling"),
    *("scale", "select", "imbalance", "classifier", "calibration", "decision", "familiarity"),
)
"""In the order that they run."""
JOINABLE = ("augment", "enhance", "encoder", "features", "select", "imbalance")
"""The roles that may hold several steps."""
TRANSFORMS = ("pooling", "scale", "select")


@dataclass(frozen=True, eq=False)
class Model:
    """A recipe's steps by role and, once it is trained, all that they learned."""

    recipe: str
    steps: Mapping[str, tuple[Step, ...]]
    """By role."""
    classes: tuple[str, ...] = ()
    """Empty until it is fitted."""
    copies: int = 1
    """How many augmented copies of each training image are made."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """JSON facts about its training. Nothing here identifies an image or a patient."""

    def role(self, *roles: str) -> tuple[Any, ...]:
        return tuple(step for role in roles for step in self.steps.get(role, ()))

    def with_steps(self, **steps: Sequence[Step]) -> Self:
        changed = {role: tuple(given) for role, given in steps.items()}
        return replace(self, steps={**self.steps, **changed})

    def without_features(self) -> Self:
        """A copy that reads and checks images, and describes them by nothing."""
        return self.with_steps(colour=[], enhance=[], encoder=[], features=[], augment=[])

    @property
    def tiling(self) -> Tiling:
        tiling: Tiling = self.role("tiling")[0]
        return tiling

    @property
    def filters(self) -> tuple[Filter, ...]:
        return self.role("colour", "enhance")

    @cached_property
    def extractors(self) -> tuple[Extractor, ...]:
        trained = [step for step in self.role("segmenter") if step.state]
        return tuple(s.using(trained) if trained else s for s in self.role("encoder", "features"))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for step in self.extractors for name in step.columns())

    @property
    def segments(self) -> bool:
        """Whether it outlines objects. Otherwise it classifies."""
        return bool(self.role("segmenter")) and not self.extractors

    @property
    def takes_volumes(self) -> bool:
        """Whether its inputs are CT or MRI volumes, and not images."""
        return any(getattr(step, "takes_volumes", False) for step in self.role("segmenter"))

    @property
    def positive(self) -> str:
        """Of two classes, the one that is looked for. Otherwise ''."""
        if len(self.classes) != 2:
            return ""
        return self.head.decision.positive or guess_positive(self.classes)

    @property
    def order(self) -> tuple[str, ...]:
        """The classes from lowest to highest, if they are grades. Otherwise empty."""
        return self.head.decision.order or guess_order(self.classes)

    @property
    def learns_from_pixels(self) -> bool:
        return any(step.learns for step in (*self.filters, *self.extractors))

    @property
    def trains_networks(self) -> bool:
        return any(isinstance(step, Trainable) for step in self.role("encoder"))

    def prepare(self, sample: Sequence[Pixels]) -> Self:
        """Load weights and suit the size of the images, which are at the model's scale."""
        ready = self._through(sample, lambda step, images: step.prepare(images))
        return ready._emphasised() if ready.extractors else ready

    def _emphasised(self) -> Self:
        emphasis = np.concatenate([step.emphasis() for step in self.extractors])
        first = "pooling" if self.role("pooling") else "scale"
        emphasised = [step.with_state(emphasis=emphasis) for step in self.role(first)]
        return self.with_steps(**{first: emphasised})

    def train_networks(self, images: LabelledImages) -> tuple[Self, Mask]:
        """Train the encoders that learn from labels. Also gives the rows that any has learned."""
        encoders, learned = [], np.zeros(len(images.labels), bool)
        for step in self.role("encoder"):
            if isinstance(step, Trainable):
                step, rows = step.train(images)
                learned |= rows
            encoders.append(step)
        return self.with_steps(encoder=encoders)._emphasised(), learned

    def fit_pixels(self, sample: Sequence[Pixels]) -> Self:
        """Fit the steps that learn from pixels, on a sample of one fold's training images."""
        return self._through(sample, lambda step, images: step.fit(images) if step.learns else step)

    def _through(
        self, sample: Sequence[Pixels], change: Callable[[ImageStep, Sequence[Pixels]], ImageStep]
    ) -> Self:
        """Change each image step, given the sample as the filters before it leave it."""
        changed: dict[str, list[Step]] = {}
        for role in ("colour", "enhance", "encoder", "features"):
            for step in self.role(role):
                step = change(step, sample)
                changed.setdefault(role, []).append(step)
                if isinstance(step, Filter) and (step.state or not step.learns):
                    sample = [step.apply(rgb) for rgb in sample]
        return self.with_steps(**changed)

    def filter(self, rgb: Pixels) -> Pixels:
        for step in self.filters:
            rgb = step.apply(rgb)
        return rgb

    def extract(self, images: Sequence[Pixels]) -> Matrix:
        """(images, columns) for images at the model's scale, on the calling thread."""
        filtered = [self.filter(rgb) for rgb in images]
        parts = [step.extract(filtered, self.tiling.mpp) for step in self.extractors]
        return np.hstack(parts, dtype=np.float32)

    @property
    def head(self) -> Head:
        (classifier,), (calibration,), (decision,) = (
            self.role(role) for role in ("classifier", "calibration", "decision")
        )
        return Head(
            transforms=self.role(*TRANSFORMS),
            resamplers=self.role("imbalance"),
            classifier=classifier,
            calibration=calibration,
            decision=decision,
            seen=np.array(self.about["seen"]) if "seen" in self.about else None,
        )

    def fit(self, samples: Samples) -> Self:
        """Fit every step that comes after the features."""
        head = self.head.fit(samples)
        transforms = iter(head.transforms)
        images = tile_samples(samples) if self.role("pooling") else samples
        fitted = self.with_steps(
            **{role: [next(transforms) for _ in self.role(role)] for role in TRANSFORMS},
            classifier=[head.classifier],
            calibration=[head.calibration],
            decision=[head.decision],
            familiarity=[step.fit(images) for step in self.role("familiarity")],
        )
        counts = {"seen": head.seen, "inner_confusion": head.inner_confusion}
        about = {**self.about, **{key: np.asarray(value).tolist() for key, value in counts.items()}}
        return replace(fitted, classes=samples.classes, about=about)

    def settings(self) -> dict[str, list[dict[str, Any]]]:
        """Every step's name and options, by role, as JSON values."""
        return {
            role: [{"name": step.name, **step.options} for step in self.role(role)]
            for role in ROLES
            if self.role(role)
        }
