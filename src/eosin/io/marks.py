"""Points and boxes in a table, a row each."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from eosin.core.errors import EosinError, some
from eosin.core.shapes import Shapes
from eosin.io.outlines import MAX_COORDINATE
from eosin.io.tables import find_column, read_table

MARK_SUFFIXES = (".csv", ".tsv")
CORNERS, SIZED, POINT = ("xmin", "ymin", "xmax", "ymax"), ("x", "y", "width", "height"), ("x", "y")
LAYOUTS = (CORNERS, ("x1", "y1", "x2", "y2"), SIZED, POINT)
CLASS_COLUMNS = ("label", "class", "classification", "class name", "category", "cell type", "type")
LONGEST_HEADER = 4096


def read_marks(path: Path) -> Shapes:
    """From the columns of one of `LAYOUTS`, in pixels, and any of `CLASS_COLUMNS`."""
    with path.open("rb") as file:
        lines = file.read(LONGEST_HEADER).strip().splitlines()
    if not lines or (len(lines) == 1 and b"x" in lines[0].lower()):
        return Shapes.of()
    table = read_table(path)
    layout = next((names for names in LAYOUTS if all(find_column(table, n) for n in names)), None)
    if layout is None:
        raise EosinError(
            f"{path} has the columns {some(table.columns, 8)}. Head them x, y for points, or "
            "xmin, ymin, xmax, ymax for boxes."
        )
    cells = table[[find_column(table, name) for name in layout]]
    values = cells.apply(lambda column: pd.to_numeric(column.str.replace(",", "."), "coerce"))
    numbers = values.to_numpy(np.float64, copy=True)
    if layout == SIZED:
        numbers[:, 2:] += numbers[:, :2]
    is_sound = (np.abs(numbers) <= MAX_COORDINATE).all(axis=1)
    if layout != POINT:
        is_sound &= (numbers[:, 2:] > numbers[:, :2]).all(axis=1)
    if not is_sound.all():
        row = cells.index[is_sound.argmin()]
        raise EosinError(
            f"Row {row} of {path} has {some(cells.loc[row], 4)[:80]} for {some(layout, 4)}. Give "
            "positions in pixels, and each box a width and a height."
        )
    named = next(filter(None, (find_column(table, name) for name in CLASS_COLUMNS)), None)
    geometry = shapely.points(numbers) if layout == POINT else shapely.box(*numbers.T)
    return Shapes.of(geometry, table[named] if named else "")
