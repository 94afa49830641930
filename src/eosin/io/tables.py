"""Tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import math
import re
import zipfile
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import pandas as pd

from eosin.core.arrays import PathLike
from eosin.core.atomic import atomic
from eosin.core.errors import EosinError
from eosin.core.features import Features

MAX_TABLE_BYTES = 500_000_000
MAX_CELLS = 50_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = ",\t;|"
HEAD_ROWS, TITLE_ROWS = 50, 5

LAST_LINE = "\0end\0"

# What a spreadsheet would run, or a reader trim. Counting earlier apostrophes makes it reversible.
FRAGILE = re.compile(r"(?!-\d+(\.\d+)?\Z)'*[=+\-@\s]|.*\s\Z", re.DOTALL)


def simplify(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """The column called `name`, give or take case, spaces and punctuation."""
    if name in table.columns:
        return name
    return next((c for c in table.columns if simplify(c) == simplify(name) != ""), None)


def read_table(path: PathLike, expected: Collection[str] = ()) -> pd.DataFrame:
    """A CSV, TSV or workbook with every cell as trimmed text, indexed by its row in the file.

    `expected` holds column names that mark the header, if there is a title above it.
    """
    path = Path(path)
    if not path.is_file():
        found = "is not a file" if path.exists() else "does not exist"
        raise EosinError(f"The table {path} {found}. Check the path.")
    _check_bytes(path, path.stat().st_size)
    wanted = {simplify(name) for name in expected} - {""}
    cells = _workbook_rows(path, wanted) if path.suffix.lower() in WORKBOOKS else _text_rows(path)
    rows = {
        number: [unescape(cell) for cell in row]
        for number, row in enumerate(cells, 1)
        if any(cell.strip() for cell in row)
    }
    if not rows:
        raise EosinError(f"{path} is empty. Check that it is the right file.")
    top = _header_row(dict(islice(rows.items(), HEAD_ROWS)), wanted)
    names = [name or f"column {position}" for position, name in enumerate(rows[top], 1)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise EosinError(f"{path} has two columns named '{repeated[0]}'. Rename one.")
    body = {number: row for number, row in rows.items() if number > top and row != rows[top]}
    _check_size(path, len(body) * len(names))
    for number, row in body.items():
        if any(row[len(names) :]):
            raise EosinError(
                f"Row {number} of {path} has {len(row)} cells, but its header has {len(names)}. "
                "Put quotes around any cell that holds the separator."
            )
    padded = [(row + [""] * len(names))[: len(names)] for row in body.values()]
    return pd.DataFrame(padded, index=list(body), columns=names, dtype=str)


def _check_bytes(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise EosinError(f"{path} holds over {MAX_TABLE_BYTES // 10**6} MB. Keep fewer columns.")


def _check_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise EosinError(f"{path} has over {MAX_CELLS:,} cells. Keep only the columns needed.")


def _text_rows(path: Path) -> list[list[str]]:
    from charset_normalizer import from_bytes

    decoded = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=math.inf)
    if decoded.best() is None:
        raise EosinError(f"{path} is not text that Eosin can read. Save it as CSV UTF-8.")
    # Text in another encoding is hardly ever valid UTF-8 by chance, however odd that looks.
    text = str(next((m for m in decoded if "utf_8" in m.could_be_from_charset), decoded.best()))
    lines = io.StringIO(f"{text}\n{LAST_LINE}", newline="")

    def parse(separator: str, most: int | None = None) -> list[list[str]]:
        lines.seek(0)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return list(islice(rows, most))

    def regularity(separator: str) -> tuple[float, int]:
        """The share of rows that have the usual number of cells, and that number."""
        head = parse(separator, HEAD_ROWS)
        widths = Counter(len(row) for row in head if row not in ([], [LAST_LINE]))
        shares = ((rows / widths.total(), width) for width, rows in widths.items() if width > 1)
        return max(shares, default=(0, 0))

    try:
        separator = max(SEPARATORS, key=regularity)
        _check_size(path, text.count(separator) + max(map(text.count, "\r\n")))
        *rows, last = parse(separator)
    except csv.Error as error:
        raise EosinError(f"{path} is not a table ({error}). Save it as CSV.") from error
    if last != [LAST_LINE]:
        raise EosinError(f'Row {len(rows) + 1} of {path} opens a quote (") that never closes.')
    if text[:4].lower() == "sep=":  # Excel's own hint is not a row.
        rows[0] = []
    return rows


def _workbook_rows(path: Path, wanted: set[str]) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_bytes(path, sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            sheet = None
            for name in book.sheet_names:
                candidate = book.get_sheet_by_name(name, load_merged_cells=False)
                if candidate.height > 1:
                    sheet = candidate if sheet is None else sheet
                    head = candidate.to_python(nrows=TITLE_ROWS)
                    # A sheet of notes may come first.
                    if not wanted or any(simplify(str(c)) in wanted for r in head for c in r):
                        sheet = candidate
                        break
            if sheet is None:
                return []
            _check_size(path, sheet.total_height * sheet.total_width)
            rows = sheet.to_python(skip_empty_area=False)
    except (CalamineError, OSError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise EosinError(f"{path} cannot be read ({error}). Save it again, or as CSV.") from error
    return [[*map(cell_text, row)] for row in rows]


def cell_text(cell: object) -> str:
    """Workbooks, and pandas columns with gaps, store the id 7 as 7.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _header_row(rows: dict[int, list[str]], wanted: set[str]) -> int:
    """The first row that is as full as the data, preferring one with an expected name."""
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    usual = max(Counter(filled.values()).items(), key=lambda item: item[::-1])[0]
    # A column of row names may have no heading.
    full = [n for n, row in rows.items() if filled[n] + (not row[0]) >= usual]
    # A word that recurs in its column, as 'case' does among controls, is a value and no heading.
    times = Counter(cell for row in set(map(tuple, rows.values())) for cell in enumerate(row))
    for number in full[:TITLE_ROWS]:
        cells = enumerate(rows[number])
        if any(simplify(name) in wanted and times[at, name] == 1 for at, name in cells):
            return number
    return full[0]


def escape(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FRAGILE.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FRAGILE.match(cell[1:]) else cell.strip()


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV in which no cell is a formula. `read_table` undoes the escaping."""
    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        safe[column] = table[column].map(escape)
    safe = safe.rename(columns=escape)
    with atomic(path) as draft:
        # With these line ends the writer quotes a cell that holds either character.
        safe.to_csv(draft, index=False, lineterminator="\r\n", errors="backslashreplace")


def write_features(features: Features, path: Path) -> None:
    """`write_table(features.to_frame(), path)`, but faster on a wide matrix."""
    numbers = ",".join(["%.9g"] * len(features.columns)) + "\r\n"
    with (
        atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerow(map(escape, [*features.index.columns, *features.columns]))
        for about, values in zip(
            features.index.itertuples(index=False), features.values, strict=True
        ):
            line = io.StringIO()
            csv.writer(line).writerow([*map(escape, about), ""])
            file.write(line.getvalue()[:-2] + (numbers % tuple(values.tolist())).replace("nan", ""))
