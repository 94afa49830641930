"""Nuclei and glands, without a network."""

from typing import TYPE_CHECKING, Any

from eosin.core.arrays import Pixels

if TYPE_CHECKING:
    import pandas as pd

    from eosin.core.arrays import Labels

__all__ = ["find_glands", "find_nuclei", "measure_objects"]


def find_nuclei(rgb: Pixels, mpp: float, **options: Any) -> "Labels":
    """(row, column) int32: 0 is background, and the nuclei are numbered from 1."""
    from eosin.segment.nuclei import Nuclei

    return Nuclei(**options).segment(rgb, mpp)


def find_glands(rgb: Pixels, mpp: float, **options: Any) -> "Labels":
    """As `find_nuclei`."""
    from eosin.segment.glands import Glands

    return Glands(**options).segment(rgb, mpp)


def measure_objects(
    labels: "Labels", rgb: Pixels, mpp: float, kind: str = "nucleus"
) -> "pd.DataFrame":
    """One row per object: position, size, shape and stain, and if `kind` is 'gland', its lumen."""
    from eosin.segment.measure import measure

    return measure(labels, rgb, mpp, kind)
