"""From a folder, and perhaps a table, to a validated cohort."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from eosin.core.arrays import PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, some
from eosin.io import names
from eosin.io.files import find_images
from eosin.io.matching import FILE_COLUMNS, Matched, match_files, match_patients
from eosin.io.tables import cell_text, find_column, read_table, simplify
from eosin.io.volume_files import refuse_nifti

USUAL_COLUMNS = {
    "label": ("label", "class", "diagnosis", "category", "target"),
    "patient": (
        *("patient", "patientid", "patientno", "patientnumber", "pid"),
        *("subject", "subjectid", "case", "caseid"),
    ),
    "site": ("site", "siteid", "centre", "center", "hospital", "institution"),
}
MOST_NOTES = 10
NO_VALUE = ("na", "nan", "null")


def read_cohort(
    data: PathLike,
    *,
    table: PathLike | pd.DataFrame | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    labelled: bool | None = True,
    find: Callable[[Path], tuple[list[str], dict[str, str]]] = find_images,
) -> Cohort:
    """Find the images under `data`, with their labels, patients and sites. No pixel is read.

    `label`, `patient` and `site` each name a column of `table`, or else are a regular expression
    whose first group is read from the path relative to `data`. Without them, usual column names
    are tried, then file and folder names. With `labelled=False`, images need no label; with
    None, they have labels if any are found. `find` lists the files, and those that it leaves out.
    """
    root = Path(data)
    paths, left_out = find(root)
    if not paths:
        refuse_nifti(left_out)
        others = f", only {some(left_out)}" if left_out else ""
        raise EosinError(
            f"{root} holds no images{others}. Give a folder of PNG, JPEG or TIFF files."
        )
    asked = {"label": label, "patient": patient, "site": site}
    matched = Matched(pd.DataFrame(index=paths), "")
    failed: dict[str, str] = {}
    if table is not None:
        matched = _join(table, root, paths, asked)
        listed = set(matched.rows.index)
        left_out |= {path: "it has no row in the table." for path in paths if path not in listed}
    rows = matched.rows

    found = pd.DataFrame({"path": rows.index}, dtype=str)
    notes = []
    for field, option in asked.items():
        values, source, required = _read_field(field, option, matched, labelled is not False)
        found[field], merged = _one_spelling(values)
        if any(values):
            notes.append(f"{field.capitalize()}s come from {source}.")
        elif source.startswith("the column") and (option or field == "label"):
            raise EosinError(f"In the table, {source} is empty. Fill it, or pass --{field}.")
        notes += [f"The {field}s {spellings} are read as one." for spellings in merged[:MOST_NOTES]]
        if field == "patient" and not required and any(values) and not all(values):
            notes.append(
                f"These images have no patient: {some(found['path'][found[field] == ''])}."
            )
        if required and any(values):
            lacking = found["path"][found[field] == ""]
            failed |= dict.fromkeys(lacking, f"it has no {field} in {source}. Give it one.")
    if unknown := [name for name in found["label"].unique() if simplify(name) in NO_VALUE]:
        notes.append(
            f"'{unknown[0]}' is read as a class. If it means 'no label', empty those cells."
        )
    if labelled and (found["label"] == "").all():
        tables = [name for name in left_out if name.lower().endswith((".csv", ".tsv", ".xlsx"))]
        raise EosinError(
            f"The images in {root} have no labels. Put them in one folder per class, or pass "
            f"--table {root / tables[0] if tables else 'FILE'} or --label REGEX."
        )
    found = found.drop_duplicates().sort_values("path")
    if len(clashing := found["path"][found["path"].duplicated()]):
        raise EosinError(
            f"The table has rows that disagree about {some(clashing)}. Keep one row per image."
        )
    # Columns that a later step may ask for, such as the magnification.
    extra = rows[~rows.index.duplicated()].drop(columns=[*found, matched.key], errors="ignore")
    cohort = Cohort(root, found.join(extra, on="path"), left_out, tuple(notes), matched.missing)
    return cohort.without(failed)


def read_cohorts(
    data: Cohort | PathLike,
    table: PathLike | pd.DataFrame | None,
    test: Cohort | PathLike | None,
    test_table: PathLike | pd.DataFrame | None,
    **options: Any,
) -> tuple[Cohort, Cohort | None]:
    """A cohort and its test set, if any. Without `test_table`, `table` serves both."""
    asked = [table, *map(options.get, USUAL_COLUMNS)]
    if not isinstance(data, Cohort):
        data = read_cohort(data, table=table, **options)
    elif (test is None or isinstance(test, Cohort)) and any(o is not None for o in asked):
        raise EosinError("A cohort is already read. Pass table, label and patient to read_cohort.")
    if test is None or isinstance(test, Cohort):
        return data, test
    if table is None or test_table is not None:
        return data, read_cohort(test, table=test_table, **options)
    test = read_cohort(test, table=table, **options)
    if not (data.missing or test.missing) and data.root != test.root:
        _check_named_apart(data, test)
    # One table lists both sets, so a row is missing only if neither folder has its file.
    absent = set(test.missing)
    data = replace(data, missing=tuple(name for name in data.missing if name in absent))
    return data, replace(test, missing=())


def _check_named_apart(data: Cohort, test: Cohort) -> None:
    if both := sorted(set(data.table["path"]) & set(test.table["path"])):
        raise EosinError(
            f"The table's row for '{both[0]}' fits a file in {data.root} and another in "
            f"{test.root}. Give the test set's table with --test-table."
        )


def _join(
    table: PathLike | pd.DataFrame, root: Path, paths: list[str], asked: dict[str, str | None]
) -> Matched:
    """The table's row for each image that has one."""
    if isinstance(table, pd.DataFrame):
        source, cells = "the table", _as_text(table)
    else:
        source = str(table)
        usual = [name for choices in USUAL_COLUMNS.values() for name in choices]
        cells = read_table(table, [*FILE_COLUMNS, *usual, *filter(None, asked.values())])
    if cells.empty:
        raise EosinError(f"There are no rows below a header in {source}. Check the table.")

    pattern = asked["patient"]
    column = find_column(cells, pattern) if pattern else _usual_column(cells, "patient")
    guesses = [names.guess_patients(paths)[0]]
    if pattern and not column:
        listed = f"The table's columns are {some(cells.columns, 12)}."
        guesses = [names.by_pattern("--patient", pattern, paths, listed)]
    elif column:
        guesses += [names.folder_above(paths, levels) for levels in (1, 2)]
    columns = [column] if column else [*cells]
    joins = (match_patients(cells, paths, patients, columns) for patients in guesses)
    # Numbers in a clinical table name numbered files by chance, so there the fuller join wins.
    is_clinical = column and cells[column].is_unique and not _has_file_column(cells)
    clinical = next(filter(None, joins), None) if is_clinical else None
    try:
        matched = match_files(cells, root, paths, source)
    except EosinError:
        if not clinical:
            raise
        return clinical
    if clinical and (not matched or len(clinical.rows) > matched.rows.index.nunique()):
        return clinical
    if matched := matched or next(filter(None, joins), None):
        return matched
    raise EosinError(
        f"No column of {source} names an image such as '{paths[0]}'. Its columns are "
        f"{some(cells.columns, 12)}. Add a column of file names, under a header row."
    )


def _has_file_column(table: pd.DataFrame) -> bool:
    return any(
        simplify(name) in FILE_COLUMNS or table[name].str.contains(r"\.[A-Za-z]{3,4}$").all()
        for name in table.columns
    )


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(table.index, pd.RangeIndex) and table.index.name not in table.columns:
        table = table.reset_index()
    cells = table.astype(object).map(lambda cell: "" if pd.isna(cell) else cell_text(cell).strip())
    if cells.columns.map(str).has_duplicates:
        raise EosinError("The table has two columns with one name. Rename one.")
    return cells.rename(columns=str).set_axis(range(1, len(cells) + 1))


def _read_field(
    field: str, option: str | None, matched: Matched, labelled: bool
) -> tuple[list[str], str, bool]:
    """The field's value for each row, where it comes from, and whether every image needs one."""
    rows, paths = matched.rows, list(matched.rows.index)
    listed = f"The table's columns are {some(rows.columns, 12)}." if len(rows.columns) else ""
    if option:
        column = find_column(rows, option)
        if column is None:
            return names.by_pattern(f"--{field}", option, paths, listed), f"'{option}'", True
    else:
        column = _usual_column(rows, field)
    if column is not None:
        return list(rows[column]), f"the column '{column}'", bool(option) or field != "site"
    if field == "patient":
        return *names.guess_patients(paths), False
    if field == "site" or not labelled:
        return [""] * len(paths), "", False

    known = {
        matched.key,
        names.split_column(rows),
        *(_usual_column(rows, f) for f in USUAL_COLUMNS),
    }
    spare = [name for name in rows.columns if name not in known and (rows[name] != "").any()]
    folders, source = names.guess_labels(paths)
    if len(spare) == 1 and 1 < len(set(values := list(rows[spare[0]]))) < len(rows):
        # Beside class folders, a lone column that cuts across them may as well be the age.
        pairs = set(zip(folders, values, strict=True))
        if len(set(folders)) in (1, len(pairs)):
            return values, f"the column '{spare[0]}'", True
    if spare:
        raise EosinError(
            f"Which column holds the labels? {listed} Pass --label with its name, or "
            "--label '([^/]+)/[^/]+$' to use the folders."
        )
    return folders, source, True


def _usual_column(rows: pd.DataFrame, field: str) -> str | None:
    for column in filter(None, (find_column(rows, name) for name in USUAL_COLUMNS[field])):
        # A column 'case' with two values tells cases from controls.
        if simplify(column) != "case" or rows[column].nunique() > 2:
            return column
    return None


def _one_spelling(values: list[str]) -> tuple[list[str], list[str]]:
    """Values that differ only by case, spacing or a final ".0" take their commonest spelling."""
    spellings: dict[str, list[str]] = {}
    for value in pd.Series(sorted(values), dtype=str).value_counts().index:
        key = re.sub(r"\s+", "", unicodedata.normalize("NFKC", value)).casefold()
        key = re.sub(r"^(\d+)\.0+$", r"\1", key)
        spellings.setdefault(key, []).append(value)
    usual = {
        value: unicodedata.normalize("NFC", " ".join(same[0].split()))
        for same in spellings.values()
        for value in same
    }
    merged = [" and ".join(map(repr, same)) for same in spellings.values() if len(same) > 1]
    return [usual[value] for value in values], merged
