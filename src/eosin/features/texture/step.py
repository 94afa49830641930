"""What the texture steps share: one measure, taken on several channels at several scales."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eosin.core.arrays import Matrix, Pixels
from eosin.core.checks import check_range
from eosin.core.features import signed_root
from eosin.core.steps import Extractor
from eosin.features.texture.planes import Channel, Plane, channel
from eosin.tiling.rule import rescale

MAX_ITEMS = 12
MAX_COLUMNS = 20_000


@dataclass(frozen=True, kw_only=True)
class Texture(Extractor):
    channels: tuple[Channel, ...] = ("grey",)
    scales: tuple[float, ...] = (1.0,)
    """The image is measured at each of these times its size."""
    root: bool = False
    """Take signed square roots, which evens out the skew of shares and energies."""

    def __post_init__(self) -> None:
        for option, items in self.options.items():
            if isinstance(items, tuple):
                distinct = 0 < len(set(items)) == len(items) <= MAX_ITEMS
                self.require(distinct, f"{option} must list 1 to {MAX_ITEMS} different values")
        with self.checking():
            for scale in self.scales:
                check_range("scales", scale, 0.01, 1.0)
            self.check()
        width = len(self.scales) * len(self.subjects()) * len(self.measures())
        self.require(width <= MAX_COLUMNS, f"there must be at most {MAX_COLUMNS:,} columns")

    def check(self) -> None:
        """Refuse any bad option of the measure itself."""

    @abstractmethod
    def measures(self) -> list[str]:
        """The names of what `measure` returns, once flattened."""

    @abstractmethod
    def measure(self, plane: Plane) -> Matrix: ...

    def subjects(self) -> Sequence[str]:
        """The names of what `describe` measures."""
        return self.channels

    def describe(self, rgb: Pixels) -> list[Matrix]:
        return [self.measure(channel(rgb, name)) for name in self.channels]

    def columns(self) -> list[str]:
        method, measures = self.name or type(self).__name__.lower(), self.measures()
        return [
            f"{method}_{subject}{'' if scale == 1 else f'@{scale:g}'}_{measure}"
            for scale in self.scales
            for subject in self.subjects()
            for measure in measures
        ]

    def extract(self, images: Sequence[Pixels], mpp: float | None) -> Matrix:
        if not len(images):
            return np.empty((0, len(self.columns())), np.float32)
        rows = [
            [part.ravel() for scale in self.scales for part in self.describe(rescale(rgb, scale))]
            for rgb in images
        ]
        values = np.array(rows, np.float32).reshape(len(images), -1)
        return signed_root(values) if self.root else values
