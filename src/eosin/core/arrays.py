"""Names for the arrays that pass between floors."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]
"""An image: (row, column, RGB)."""

Matrix: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
PathLike: TypeAlias = str | os.PathLike[str]
Labels: TypeAlias = NDArray[np.int32]
"""(row, column): 0 is background, and each object has its own number."""
