"""The extractor that segments an image and describes what it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias, get_args

import numpy as np

from eosin.core.arrays import Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.core.steps import Extractor
from eosin.core.units import to_mm2
from eosin.features.morphology.architecture import (
    alignment,
    graph_statistics,
    neighbourhoods,
    nucleus_types,
)
from eosin.features.morphology.summaries import Row, mean, share, summarise, summarise_objects
from eosin.segment.base import Segmenter
from eosin.segment.glands import Glands
from eosin.segment.labels import depth
from eosin.segment.measure import measure
from eosin.segment.nuclei import Nuclei
from eosin.segment.staining import GLASS, estimate_staining, nuclear_stain

Group: TypeAlias = Literal["nuclei", "glands", "epithelium", "graphs", "neighbours"]
RIM_UM = 15.0
LARGEST_MM2 = 12
BRIEFLY = ("area_um2", "major_axis_um", "minor_axis_um", "eccentricity")


class _Found:
    """The objects of one image, measured at the scale that they were found at."""

    def __init__(self, segmenter: Segmenter, kind: str, rgb: Pixels, mpp: float | None) -> None:
        self.rgb = segmenter.to_scale(rgb, mpp)
        # A scale near the segmenter's is left as it is, and resampling rounds the size.
        self.mpp = (mpp or segmenter.mpp) * (rgb.size / self.rgb.size) ** 0.5
        self.labels = segmenter.outline(self.rgb)
        self.table = measure(self.labels, self.rgb, self.mpp, kind)
        self.points = self.table[["x", "y"]].to_numpy() * self.mpp

    def amounts(self, plural: str) -> Row:
        covered = self.labels > 0
        tissue = int((covered | (self.rgb[..., 1] < GLASS)).sum())
        return {
            f"{plural} per mm² of tissue": share(len(self.table), to_mm2(tissue, self.mpp)),
            f"share of tissue that is {plural}": share(int(covered.sum()), tissue),
        }


@dataclass
class _Field:
    """One image. Each group of features is a method; each kind of object is found at most once."""

    step: "Morphometry"
    rgb: Pixels
    mpp: float | None

    @cached_property
    def _nuclei(self) -> _Found:
        return _Found(self.step.finder("nucleus"), "nucleus", self.rgb, self.mpp)

    @cached_property
    def _glands(self) -> _Found:
        return _Found(self.step.finder("gland"), "gland", self.rgb, self.mpp)

    def nuclei(self) -> Row:
        found = self._nuclei
        return found.amounts("nuclei") | summarise_objects("nucleus", found.table, tails=True)

    def glands(self) -> Row:
        return self._glands.amounts("glands") | summarise_objects("gland", self._glands.table)

    def epithelium(self) -> Row:
        """In a healthy gland, small nuclei line the rim and leave the middle pale."""
        nuclei, glands = self._nuclei, self._glands
        inside = glands.labels > 0
        depth_um = (depth(inside) * glands.mpp).clip(max=Glands.largest_um)
        last = np.array(inside.shape) - 1
        rows, columns = (nuclei.points[:, ::-1] / glands.mpp).astype(int).clip(0, last).T
        within, deep = inside[rows, columns], depth_um[rows, columns]
        stain = nuclear_stain(glands.rgb, estimate_staining(glands.rgb))
        rim, middle = mean(stain[inside & (depth_um <= RIM_UM)]), mean(stain[depth_um > RIM_UM])
        nuclear_um2 = nuclei.table["area_um2"][within].sum()
        return {
            **summarise_objects("epithelial nucleus", nuclei.table[within], BRIEFLY),
            **summarise_objects("stromal nucleus", nuclei.table[~within], BRIEFLY),
            **summarise("depth of nuclei in glands (µm)", deep[within]),
            "share of nuclei that are in glands": mean(within),
            "share of gland area that is nuclei": share(nuclear_um2, inside.sum() * glands.mpp**2),
            "nuclear stain in the middle of glands, against their rim": share(middle, rim),
        }

    def graphs(self) -> Row:
        return graph_statistics(self._nuclei.points)

    def neighbours(self) -> Row:
        points, table, reach = self._nuclei.points, self._nuclei.table, self.step.neighbourhood_um
        row = neighbourhoods(points, nucleus_types(table), radius_um=reach)
        return row | {"alignment of neighbouring nuclei": alignment(points, table, reach)}


@dataclass(frozen=True, kw_only=True)
class Morphometry(Extractor):
    groups: tuple[Group, ...] = get_args(Group)
    radius_um: float = Nuclei.radius_um
    """Of a typical nucleus."""
    neighbourhood_um: float = 25.0

    needs_scale = True

    def __post_init__(self) -> None:
        distinct = 0 < len(set(self.groups)) == len(self.groups)
        known = set(self.groups) <= set(get_args(Group))
        self.require(distinct and known, f"groups must list some of {get_args(Group)}, once each")
        self.require(1 <= self.neighbourhood_um <= 200, "neighbourhood_um must be from 1 to 200")
        self.require(1 <= self.radius_um <= 25, "radius_um must be from 1 to 25")

    def using(self, segmenters: Sequence[Segmenter]) -> Self:
        kinds = {"nucleus" if step.kind == "nucleus" else "gland": step for step in segmenters}
        return replace(self, state=kinds)

    def finder(self, kind: str) -> Segmenter:
        built_in = Nuclei(radius_um=self.radius_um) if kind == "nucleus" else Glands()
        finder: Segmenter = self.state.get(kind, built_in)
        return finder

    def describe(self, rgb: Pixels, mpp: float | None) -> Row:
        if mpp and (area := to_mm2(np.size(rgb) / 3, mpp)) > LARGEST_MM2:
            raise EosinError(
                f"The image covers {area:,.0f} mm², and morphology measures at most {LARGEST_MM2} "
                "at once. Check --mpp, or save it as a tiled TIFF, to read as a slide."
            )
        field, row = _Field(self, rgb, mpp), Row()
        for group in self.groups:
            row |= getattr(field, group)()
        return row

    def columns(self) -> list[str]:
        return list(self._columns)

    @cached_property
    def _columns(self) -> tuple[str, ...]:
        return tuple(self.describe(np.full((8, 8, 3), 255, np.uint8), 1.0))

    def extract(self, images: Sequence[Pixels], mpp: float | None) -> Matrix:
        rows = [list(self.describe(rgb, mpp).values()) for rgb in images]
        return np.array(rows, np.float32).reshape(len(images), len(self._columns))


def morphometry(rgb: Pixels, mpp: float) -> Row:
    """Every feature of the recipe `morphology` for one image, by name."""
    return Morphometry().describe(rgb, mpp)
