"""Numbers that describe images or tiles."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eosin.core.arrays import Matrix


@dataclass(frozen=True, eq=False)
class Features:
    values: Matrix
    """(rows, columns), float32."""
    columns: tuple[str, ...]
    index: pd.DataFrame
    """What each row describes: an image's `path`, or a tile's `x, y, width, height`."""

    def __len__(self) -> int:
        return len(self.values)

    def to_frame(self) -> pd.DataFrame:
        """The index's columns, then one column per feature."""
        values = pd.DataFrame(self.values, columns=list(self.columns), index=self.index.index)
        return pd.concat([self.index, values], axis=1)


def signed_root(values: Matrix) -> Matrix:
    return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))
