"""Glands: sheets of epithelium, with whatever they enclose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eosin.core.arrays import Labels, Mask, Matrix, Pixels
from eosin.segment.base import Segmenter
from eosin.segment.staining import (
    DARKNESS,
    blueness,
    blur,
    centre_and_spread,
    estimate_staining,
    nuclear_stain,
    opened,
    sample_tissue,
)

CLEAR = 0.3
"""Mucus, lumen and glass have less than this share of the tissue's darkness."""
USUAL_LEVEL = 0.2
"""The median evidence in a field of mucosa."""
LARGEST_LUMEN_UM2, LARGEST_CUT_LUMEN_UM2 = 25_000, 9_000
LEAST_GLASS_UM2 = 7_000
LEAST_CORE_UM2 = 225


@dataclass(frozen=True, kw_only=True)
class Glands(Segmenter):
    """Finds what looks like epithelium or mucus and not like stroma, and cuts it at its necks."""

    mpp: float = 1.5
    threshold: float = 0.0
    """Added to the evidence that a pixel needs. Higher gives fewer and smaller glands."""
    neck_um: float = 15.0
    """Glands are parted where they are joined by less than this width."""
    lining: float = 0.25
    """The least unbroken nuclear stain round a gland's rim. Stroma has about 0.2."""
    min_area_um2: float = 600.0

    kind = "gland"
    largest_um = 400.0
    context_um = 100.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0.4 <= self.mpp <= 4, "mpp must be from 0.4 to 4")
        self.require(0 <= self.neck_um <= 100, "neck_um must be from 0 to 100")
        self.require(self.min_area_um2 >= 0, "min_area_um2 must be 0 or more")

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {
            "threshold": (-0.1, -0.05, -0.025, 0.0, 0.025, 0.05, 0.1, 0.2),
            "neck_um": (8.0, 15.0, 22.0, 32.0),
            "lining": (0.15, 0.25, 0.3, 0.36),
            "min_area_um2": (300.0, 600.0, 1500.0, 3000.0),
        }

    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        darkness = max(np.percentile(DARKNESS[sample_tissue(rgb)[:, 1]], 75), 0.2)
        state = {
            "staining": estimate_staining(rgb),
            "colour": np.append(darkness, centre_and_spread(rgb, blueness(rgb, 1.5 / self.mpp))),
        }
        evidence, band, _ = (sample_tissue(rgb, plane) for plane in self._evidence(rgb, state))
        # Half way to the image's own median: stains differ, but so does the share that is gland.
        level = (np.median(evidence) + USUAL_LEVEL) / 2
        # Smooth stroma is not mottled, and would otherwise join the glands that it lies between.
        stroma = np.median(evidence[band <= np.percentile(band, 40)])
        return {**state, "level": np.array([max(level, stroma + 0.07)])}

    def outline(self, rgb: Pixels) -> Labels:
        from eosin.segment import labels

        state, pixel_um2 = self.adapted(rgb), self.mpp**2
        evidence, band, clear = self._evidence(rgb, state)
        mask = labels.fill_holes(
            evidence > state["level"][0] + self.threshold,
            LARGEST_LUMEN_UM2 / pixel_um2,
            LARGEST_CUT_LUMEN_UM2 / pixel_um2,
        )
        mask &= ~self._glass(clear)
        neck = self.neck_um / 2 / self.mpp
        cores = labels.tidy(
            labels.components(labels.depth(mask) > neck), LEAST_CORE_UM2 / pixel_um2
        )
        owner, distance = labels.nearest(cores)
        beyond_um = (distance - neck) * self.mpp
        glands = owner * ((beyond_um <= 1.5) | (mask & (beyond_um <= 4.5)))
        # Fat, vessels and tears are clear too, but have no lining of nuclei.
        is_lined = np.zeros(glands.max() + 1, bool)
        rims = labels.means(glands * (beyond_um > -7.5), band)
        is_lined[: len(rims)] = rims > self.lining
        return labels.tidy(
            self._smooth(labels.keep(glands, is_lined)), self.min_area_um2 / pixel_um2
        )

    def _blur(self, image: Matrix, microns: float) -> Matrix:
        return blur(image, microns / self.mpp)

    def _evidence(self, rgb: Pixels, state: Mapping[str, Any]) -> tuple[Matrix, Matrix, Matrix]:
        """For each pixel: how like a gland it is, its band of nuclei, and whether it is clear."""
        darkness, usual_hue, hue_spread = state["colour"].tolist()
        stain = nuclear_stain(rgb, state["staining"])
        dark = DARKNESS.take(rgb[..., 1]) / darkness
        hue = (blueness(rgb, 1.5 / self.mpp) - usual_hue) / hue_spread
        clear = (dark < CLEAR).astype(np.float32)
        # Epithelial nuclei form a band. Those of stroma stand alone, which mottles its colour.
        band = self._blur(opened(stain, 3 / self.mpp), 3)
        mottling = np.abs(hue - self._blur(hue, 3.75))
        clefts = -opened(-dark, 4.5 / self.mpp) - dark
        solid = opened(dark, 4.5 / self.mpp)
        region = self._blur(0.8 * clear + 0.3 * solid - 1.3 * mottling - 0.6 * clefts, 9)
        detail = 0.3 * (self._blur(dark, 1.5) - self._blur(dark, 7.5))
        evidence = (
            band + region + detail + 0.4 * self._blur(stain, 2.25) + self._blur(hue, 4.5) / 20
        )
        return evidence, band, clear

    def _glass(self, clear: Matrix) -> Mask:
        """Wide clear spaces that are too large or too open for a lumen."""
        from eosin.segment.labels import areas, components, keep, sides_touched

        spaces = components(opened(clear, 6 / self.mpp) > 0)
        size = areas(spaces) * self.mpp**2
        is_open = (sides_touched(spaces) > 1) & (size > LEAST_GLASS_UM2)
        return keep(spaces, is_open | (size > self.largest_um**2)) > 0

    def _smooth(self, glands: Labels) -> Labels:
        """Give each gland its own narrow bays, and the lumen that closing them encloses."""
        from scipy.ndimage import find_objects

        from eosin.segment.labels import depth, fill_holes

        radius = 12 / self.mpp
        margin = int(radius) + 2
        for number, box in enumerate(find_objects(glands), 1):
            if box:
                closed = depth(
                    depth(np.pad(glands[box] != number, margin, constant_values=True)) <= radius
                )
                whole = fill_holes(closed > radius, LARGEST_LUMEN_UM2 / self.mpp**2)
                glands[box][whole[margin:-margin, margin:-margin] & (glands[box] == 0)] = number
        return glands
