"""The step that segments CT and MRI volumes. Only training it needs torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from eosin.core.arrays import Mask, Matrix
from eosin.core.errors import EosinError
from eosin.deep.plan import Plan
from eosin.io.volumes import Volume
from eosin.runtime.cache import fingerprint
from eosin.runtime.inference import network_of
from eosin.runtime.parallel import parallel_map
from eosin.tiling.windows import apply_in_windows

Classes: TypeAlias = NDArray[np.uint8]

FEWEST_STRIDES = (3, 2, 2)
"""In a patch. In bfloat16 on a CPU, torch gives random gradients for a map that is two deep."""
STRIDE, WINDOW, MARGIN = 8, 144, 24
USUAL_VOXELS = 128**3
"""Unless it is given, the spacing is coarsened until the median volume has no more than this."""
MAX_WORKING_VOXELS, MAX_HELD_VOXELS = 100_000_000, 1_000_000_000
"""Of one volume, and of the training side, at the working spacing."""
AIR_HU, SPARE_HU = -200, 100
"""Air is below the first. The second widens the range of the outlined voxels, for context."""
MOST_SPREADS = 8
AT_ONCE = 4
"""Volumes in memory. One may take gigabytes."""


class Survey(NamedTuple):
    """What planning needs to know of a volume and its mask."""

    spacing: Matrix
    extent: Matrix
    is_ct: bool
    labels: frozenset[int]
    inside: Matrix
    """Quantiles of the outlined voxels."""

    @classmethod
    def of(cls, volume: Volume, mask: Classes) -> Self:
        inside, labels = volume.voxels[mask > 0], frozenset(np.unique(mask[mask > 0]).tolist())
        quantiles = np.quantile(inside, np.linspace(0, 1, 201)) if labels else np.empty(0)
        return cls(volume.spacing, volume.spacing * mask.shape, _has_air(volume), labels, quantiles)


@dataclass(frozen=True, kw_only=True)
class UNet3d(Plan):
    takes_volumes: ClassVar[bool] = True

    spacing: tuple[float, ...] = ()
    """In mm: one value, or left-right, front-back and head-foot. By default, the median."""
    intensity: Literal["auto", "ct", "mri"] = "auto"
    """'ct' has one window for all volumes. 'mri' standardises each volume by its own voxels."""
    width: int = 16
    """The channels at full resolution. Each of three coarser levels has twice as many."""
    patch: int = 48
    """A training patch has at most this many voxels cubed, in the proportions of the volumes."""
    patches: int = 64
    """In an epoch, however many volumes there are."""
    mirror: bool = False
    """Whether to also learn from volumes with left and right swapped."""
    rate: float | None = 6e-3
    decay: float = 0.01
    epochs: int = 50
    batch: int = 4
    patience: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        is_sound = len(self.spacing) in (0, 1, 3) and all(mm > 0 for mm in self.spacing)
        self.require(is_sound, "spacing must be one or three sizes above 0")
        self.require(2 <= self.width <= 64, "width must be from 2 to 64")
        self.require(16 <= self.patch <= 256, "patch must be from 16 to 256")
        self.require(self.batch <= self.patches <= 100_000, "patches must be from batch to 100,000")
        self.require(self.patience == 0, "patience must be 0, as the last epoch is always kept")

    @property
    def needs_training(self) -> bool:
        return "graph" not in self.state

    @property
    def labels(self) -> list[int]:
        """The values that it writes in a mask, besides 0."""
        return [int(label) for label in self.state["labels"]]

    def fit(
        self,
        read: Callable[[int], tuple[Volume, Classes]],
        surveys: Sequence[Survey],
        learned: Mask,
        watched: Mask,
        seed: int,
        workers: int | None,
    ) -> tuple[Self, Matrix]:
        """The trained step, and its learning curves, which are all that `watched` rows affect."""
        from eosin.deep.volumes.training import train_unet3d

        rows = np.flatnonzero(learned | watched).tolist()
        ready = self._planned([surveys[row] for row in np.flatnonzero(learned).tolist()])
        shapes = np.array([ready._shape(surveys[row].extent) for row in rows])
        if shapes.prod(axis=1).sum() > MAX_HELD_VOXELS:
            raise EosinError(
                f"The volumes have over {MAX_HELD_VOXELS:,} voxels at the working spacing. Use "
                "fewer, or a larger --set segmenter.spacing=MM."
            )

        def prepare(row: int) -> tuple[Matrix, Classes]:
            volume, mask = read(row)
            voxels = ready._prepared(volume)
            maps = [0, *ready.labels]
            shares = _strongest(lambda at: mask == maps[at], len(maps), voxels.shape)
            return voxels, shares

        examples = list(parallel_map(prepare, rows, workers, AT_ONCE))
        usual = np.median(shapes[learned[rows]], axis=0)
        strides = np.rint(_capped(usual, self.patch**3) / STRIDE)
        patch = np.maximum(FEWEST_STRIDES, strides).astype(int) * STRIDE
        identity = fingerprint(
            ready, learned, watched, [fingerprint(*example) for example in examples]
        )
        graph, curves = train_unet3d(
            ready, examples, learned[rows], watched[rows], patch, identity, seed, workers
        )
        return ready.with_state(**ready.state, graph=graph), curves

    def segment(self, volume: Volume, workers: int | None = 1) -> Classes:
        """A class, or 0, for each of `volume.voxels`."""
        voxels = self._prepared(volume)[..., None]
        network = network_of(self.state["graph"])
        maps = apply_in_windows(network, voxels, WINDOW, MARGIN, STRIDE, workers)
        found = _strongest(maps.__getitem__, len(maps), volume.voxels.shape)
        return np.array([0, *self.labels], np.uint8)[found]

    def doubt(self, volume: Volume) -> str:
        """Why the volume is of another kind than those that it learned, if it is."""
        if self.intensity != "auto":
            return ""
        if len(self.state["window"]):
            return "not in Hounsfield units, unlike the training CT" * bool(
                volume.voxels.min() >= 0
            )
        return "CT, unlike the training volumes" * _has_air(volume)

    def _planned(self, surveys: Sequence[Survey]) -> Self:
        labels = sorted(frozenset().union(*(one.labels for one in surveys)))
        if not labels:
            raise EosinError("Every mask on the training side is empty. Outline more volumes.")
        spacing = np.median([one.spacing for one in surveys], axis=0)
        extent = np.median([one.extent for one in surveys], axis=0)
        while np.prod(extent / spacing) > USUAL_VOXELS:
            spacing = np.maximum(spacing, 1.02 * spacing.min())
        chosen = np.resize(self.spacing[::-1], 3) if self.spacing else spacing
        is_ct = np.mean([one.is_ct for one in surveys]) >= 0.5
        window = np.empty(0)
        if self.intensity == "ct" or (self.intensity == "auto" and is_ct):
            inside = np.concatenate([one.inside for one in surveys])
            window = np.quantile(inside, [0.005, 0.995]) + np.array([-SPARE_HU, SPARE_HU])
        planned = replace(self, spacing=tuple(float(f"{mm:.4g}") for mm in chosen[::-1]))
        return planned.with_state(labels=labels, window=window)

    def _shape(self, extent: Matrix) -> tuple[int, ...]:
        # The nudge keeps a header's rounding from deciding a tie.
        shape = np.maximum(1, np.rint(extent / self.spacing[::-1] + 1e-3))
        if shape.prod() > MAX_WORKING_VOXELS:
            raise EosinError(
                f"A volume of {' × '.join(f'{mm:,.0f}' for mm in extent[::-1])} mm has over "
                f"{MAX_WORKING_VOXELS:,} voxels at this spacing. Crop it, or check its header."
            )
        return tuple(shape.astype(int).tolist())

    def _prepared(self, volume: Volume) -> Matrix:
        shape = self._shape(volume.spacing * volume.voxels.shape)
        voxels = np.nan_to_num(volume.voxels.astype(np.float32), copy=False, posinf=0, neginf=0)
        if len(window := self.state["window"]):
            voxels = voxels.clip(*window, out=voxels)
            centre, spread = window.mean(), np.ptp(window) / 4
        else:
            # Padding, and all outside a stripped brain, has the least value.
            sample = _sample(voxels)
            body = sample[sample > sample.min()] if np.ptp(sample) else sample
            body = body.clip(*np.quantile(body, [0.005, 0.995]))
            centre, spread = body.mean(), body.std() or np.ptp(sample) or 1
        standard = (_resized(voxels, shape) - centre) / spread
        return np.asarray(standard.clip(-MOST_SPREADS, MOST_SPREADS), np.float32)


def _sample(voxels: NDArray[Any]) -> NDArray[Any]:
    step = int(np.cbrt(voxels.size / USUAL_VOXELS)) + 1
    return voxels[::step, ::step, ::step].ravel()


def _has_air(volume: Volume) -> bool:
    return bool((_sample(volume.voxels) < AIR_HU).mean() > 0.005)


def _capped(shape: Matrix, voxels: int) -> Matrix:
    """The shape with its longest sides shortened until it holds at most so many voxels."""
    while shape.prod() > voxels:
        shape = np.minimum(shape, shape.max() - 1)
    return shape


def _resized(array: NDArray[Any], shape: tuple[int, ...]) -> Matrix:
    """Linear, and averaging where it shrinks. As matrix products, it is far faster than scipy."""
    values = array.astype(np.float32, copy=False)
    for axis in np.argsort(np.divide(shape, array.shape), kind="stable").tolist():
        if (old := array.shape[axis]) != (new := shape[axis]):
            centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
            weights = np.maximum(0, 1 - abs(np.arange(old) - centres) / max(1, old / new))
            weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
            values = values @ weights.T if axis == 2 else weights @ values.swapaxes(axis, 1)
            values = values if axis == 2 else values.swapaxes(axis, 1)
    return values


def _strongest(share: Callable[[int], NDArray[Any]], maps: int, shape: tuple[int, ...]) -> Classes:
    """Which map is highest at each voxel once they are resized, holding few of them at once."""
    best, highest = np.zeros(shape, np.uint8), _resized(share(0), shape).copy()
    for at in range(1, maps):
        values = _resized(share(at), shape)
        best[values > highest] = at
        np.maximum(highest, values, out=highest)
    return best
