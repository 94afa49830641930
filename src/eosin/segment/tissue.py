"""Pieces of tissue as objects."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from eosin.core.arrays import Labels, Pixels
from eosin.segment.base import Segmenter
from eosin.tiling.masking import FAT_CELL_UM, tissue_mask
from eosin.tiling.tissue import OVERVIEW_MPP

LARGEST_SECTION_UM = 75_000


@dataclass(frozen=True, kw_only=True)
class TissuePieces(Segmenter):
    mpp: float = OVERVIEW_MPP

    @property
    def kind(self) -> str:
        return "tissue"

    @property
    def largest_um(self) -> float:
        return LARGEST_SECTION_UM

    @property
    def context_um(self) -> float:
        return FAT_CELL_UM

    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        return {"staining": np.empty(0)}

    def outline(self, rgb: Pixels) -> Labels:
        mask = tissue_mask(rgb, self.mpp)[0].view(np.uint8)
        return np.asarray(cv2.connectedComponents(mask, connectivity=4)[1], np.int32)
