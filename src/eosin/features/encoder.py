"""Features from a frozen network, for images of any size."""

import math
import platform
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, Self, cast

import numpy as np

from eosin.core.arrays import Matrix, Pixels
from eosin.core.features import signed_root
from eosin.core.steps import Extractor
from eosin.features import quantise
from eosin.io.images import resize
from eosin.runtime.cache import cached_bytes, fingerprint
from eosin.runtime.inference import Network, accelerator
from eosin.runtime.parallel import batches, parallel_map
from eosin.runtime.progress import log
from eosin.tiling.rule import rescale

GRAPH_VERSION = 1
"""Raise this when graphs are built or quantised differently, so that cached ones are not reused."""
USUAL_SIDE = 224
LARGEST_TILE = 512
SMALLEST_VIEW = 96
BATCH_PIXELS = 200_000
VIEWED_PIXELS = 48_000
CHECKED_TILES = 16
LARGEST_QUANTISED = 1_000_000_000
"""Quantising holds a graph several times over, so larger ones are left as they are."""


def turned(tile: Pixels, view: int) -> Pixels:
    """One of a tile's 8 symmetries. The first few differ most: each is a quarter turn further."""
    return np.rot90(tile[:, ::-1] if view % 2 != view // 4 else tile, view)


def choose_scales(height: float, width: float) -> tuple[float, ...]:
    """Small patches are enlarged. Large fields are seen at up to three scales, an octave apart."""
    side = min(height, width)
    if side < SMALLEST_VIEW:
        return (float(min(4, math.ceil(SMALLEST_VIEW / side))),)
    # Past a megapixel the finest scale is dropped, but never so far that nuclei vanish.
    finest = next((s for s in (1.0, 0.5) if height * width * s * s <= 1.1e6), 0.25)
    return tuple(
        s for s in (finest, finest / 2, finest / 4) if s * side >= SMALLEST_VIEW or s == finest
    )


@dataclass(frozen=True, kw_only=True)
class Encoder(Extractor):
    """Each scale of an image is cut into tiles that cover it all, whose features are averaged."""

    source: str
    """A Hugging Face repository, or a local file or folder."""
    scales: Literal["auto", "whole"] | tuple[float, ...] = "auto"
    """'whole' resizes each image to the network's input, as most published protocols do."""
    root: bool = True
    """Take signed square roots, which evens out the skew of pooled activations."""
    views: int | Literal["auto"] = 1
    """Features are averaged over this many of a tile's 8 flips and turns.

    'auto' gives small images more, so that each costs about as much as one of 224 px.
    """
    precision: Literal["auto", "int8", "float32"] = "auto"
    """'auto' is int8 if that is faster on this processor and faithful on these images."""

    def __post_init__(self) -> None:
        self.require(
            self.views == "auto" or 1 <= self.views <= 8, "views must be 1 to 8, or 'auto'"
        )
        if isinstance(self.scales, tuple):
            self.require(0 < len(self.scales) <= 8, "scales must be 1 to 8 numbers")
            self.require(all(0.01 <= s <= 8 for s in self.scales), "a scale must be 0.01 to 8")

    @abstractmethod
    def build_graph(self) -> bytes:
        """Float32 ONNX from 'rgb', uint8 (batch, row, column, RGB), to (batch, features)."""

    @abstractmethod
    def graph_identity(self) -> object:
        """JSON values that determine `build_graph`."""

    def suited_to(self, sample: Sequence[Pixels]) -> Self:
        """A copy in which the options that depend on the size of the images are settled."""
        height, width = np.median([rgb.shape[:2] for rgb in sample], axis=0)
        scales = choose_scales(height, width) if self.scales == "auto" else self.scales
        views = self.views
        if views == "auto":
            area = USUAL_SIDE**2 if scales == "whole" else height * width * np.square(scales).sum()
            views = int(np.clip(VIEWED_PIXELS // area, 1, 8))
        return replace(self, scales=scales, views=views)

    def prepare(self, sample: Sequence[Pixels]) -> Self:
        suited = self.suited_to(sample)
        name = suited._cache_name()

        def build() -> bytes:
            log.info("Preparing %s, once.", self.source)
            return suited.build_graph()

        return suited._at_best_precision(
            build, sample, lambda part, make: cached_bytes(f"{name}.{part}", make)
        )

    def holding(self, graph: bytes, sample: Sequence[Pixels]) -> Self:
        """This step with a float32 graph of its own, such as a trained one. It is not cached."""
        return self._at_best_precision(lambda: graph, sample, lambda _, make: make())

    def _cache_name(self) -> str:
        return f"encoders/{fingerprint(GRAPH_VERSION, self.graph_identity())[:32]}"

    def _at_best_precision(
        self,
        build: Callable[[], bytes],
        sample: Sequence[Pixels],
        keep: Callable[[str, Callable[[], bytes]], bytes],
    ) -> Self:
        @cache
        def load(precision: Literal["int8", "float32"]) -> Encoder:
            def make() -> bytes:
                if precision == "float32":
                    return build()
                full = load("float32")
                return quantise.quantise(full.state["graph"], full.network.side or 128)

            return replace(self, precision=precision).with_state(graph=keep(precision, make))

        def faster() -> bytes:
            full = load("float32")
            if len(full.state["graph"]) > LARGEST_QUANTISED:
                return bytes([False])
            side = full.network.side or USUAL_SIDE
            return bytes([quantise.is_faster(load("int8").network, full.network, side)])

        def faithful() -> bytes:
            both = list(parallel_map(lambda step: step.network, [load("int8"), load("float32")]))
            tiles = [tile for rgb in sample for _, tile, _ in self.cut(rgb, both[0].side)]
            tiles = tiles[:: math.ceil(len(tiles) / CHECKED_TILES)]
            pairs = parallel_map(lambda tile: [n.run_on_cpu(tile[None]) for n in both], tiles)
            return bytes([quantise.is_faithful(*np.concatenate(list(pairs), axis=1))])

        precision = "float32" if self.precision == "auto" else self.precision
        # A GPU gains nothing from int8, and follows the CPU more closely without it.
        if self.precision == "auto" and not accelerator():
            # Verdicts are kept, so that the noise in a timing cannot change features between runs.
            machine = fingerprint(platform.node(), platform.machine())[:16]
            images = fingerprint(self.scales, list(sample))[:32]
            if not cached_bytes(f"{self._cache_name()}.faster-{machine}", faster)[0]:
                log.info("Using float32: int8 is no faster for %s on this processor.", self.source)
            elif not keep(f"faithful/{images}", faithful)[0]:
                log.info("Using float32: int8 changes the features of these images too much.")
            else:
                precision = "int8"
        chosen = load(precision)
        load.cache_clear()
        return cast("Self", chosen)

    @cached_property
    def network(self) -> Network:
        return Network(self.state["graph"])

    @cached_property
    def width(self) -> int:
        side = self.network.side or 32
        return int(self.network.run_on_cpu(np.zeros((1, side, side, 3), np.uint8)).shape[1])

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "network"}

    def columns(self) -> list[str]:
        marks = [f"@{scale:g}" for scale in self.scales] if isinstance(self.scales, tuple) else [""]
        return [f"{self.name}{mark}_{unit}" for mark in marks for unit in range(self.width)]

    def extract(self, images: Sequence[Pixels], mpp: float | None) -> Matrix:
        by_shape, views = defaultdict(list), int(self.views)
        for row, rgb in enumerate(images):
            for scale, tile, share in self.cut(rgb, self.network.side):
                for view in range(views):
                    shown = turned(tile, view)
                    by_shape[shown.shape].append((row, scale, share / views, shown))
        scales = len(self.scales) if isinstance(self.scales, tuple) else 1
        means = np.zeros((len(images), scales, self.width), np.float32)
        # A GPU takes far larger batches than a processor's cache does.
        pixels = BATCH_PIXELS * (16 if accelerator() else 1)
        for (height, width, _), tiles in by_shape.items():
            for batch in batches(tiles, max(1, pixels // (height * width))):
                outputs = self.network(np.stack([tile for *_, tile in batch]))
                for (row, scale, share, _), output in zip(batch, outputs, strict=True):
                    means[row, scale] += share * output
        joined = means.reshape(len(images), scales * self.width)
        return signed_root(joined) if self.root else joined

    def cut(self, rgb: Pixels, side: int | None) -> Iterator[tuple[int, Pixels, float]]:
        """Each tile for a network of input `side`, with its scale's number and its share."""
        if not isinstance(self.scales, tuple):
            yield 0, resize(rgb, side or USUAL_SIDE, side or USUAL_SIDE), 1.0
            return
        for number, scale in enumerate(self.scales):
            scaled = rescale(rgb, scale)
            down, across = (
                max(1, round(length / side)) if side else math.ceil(length / LARGEST_TILE)
                for length in scaled.shape[:2]
            )
            for strip in np.array_split(scaled, down):
                for tile in np.array_split(strip, across, axis=1):
                    yield (
                        number,
                        resize(tile, side, side) if side else tile,
                        tile.size / scaled.size,
                    )
