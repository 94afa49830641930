import csv
import io
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from eosin import EosinError, read_table
from eosin.core.features import Features
from eosin.io import tables
from eosin.io.tables import write_features, write_table

ROWS = [["image", "label"], ["007", "bénin"], ["NA", "high, 3+4"], ["1e3", "None"]]


def text(separator=",", end="\n", rows=ROWS):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=end).writerows(rows)
    return buffer.getvalue()


def cells(table):
    return [list(table.columns), *table.to_numpy().tolist()]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


SAVED = {
    "semicolons": text(";").encode(),
    "tabs": text("\t").encode(),
    "byte-order mark": text().encode("utf-8-sig"),
    "Unicode text": text("\t", "\r\n").encode("utf-16"),
    "Windows code page": text(";", "\r\n").encode("cp1252"),
    "old Mac": text(end="\r").encode(),
    "spaces": text(";").replace(";", " ; ").encode(),
    "empty rows": ("\n,\n" + text(end="\n").replace("\n", "\n,\n\n")).encode(),
    "title": ("Colon study, 2021; all sites\n\n" + text(";")).encode(),
    "title as wide as the table": ("Study,Colon\n" + text()).encode(),
    "Excel's hint": ("sep=;\n" + text(";")).encode(),
    "repeated header": text(rows=[*ROWS[:2], ROWS[0], *ROWS[2:]]).encode(),
    "no last line end": text().rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_reads_the_same(form, file):
    file.write_bytes(SAVED[form])
    assert cells(read_table(file, ["label"])) == ROWS


def test_a_workbook_with_notes_first_a_title_and_numbers(tmp_path):
    rows = [["Labels"], [], ["image", "label"], [7, "007"], [8.5, "NA"]]
    path = workbook(tmp_path / "t.xlsx", [["Read me"], ["Graded twice"]], rows)
    table = read_table(path, ["label"])
    assert cells(table) == [["image", "label"], ["7", "007"], ["8.5", "NA"]]
    assert list(table.index) == [4, 5]


def test_a_value_that_looks_like_a_heading_is_not_the_header(file):
    file.write_text("fname,status\na,case\nb,control\nc,case\n")
    assert list(read_table(file, ["case"])) == ["fname", "status"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,a\n1,2\n", "two columns named 'a'"),
        (b"a,b\n1,2\n3,4\n5,6,7\n", "Row 4 .* has 3 cells"),
        (b'a,b\n1,2\n3,"4\n5,6\n', "Row 3 .* never closes"),
        (b"\x89PNG\x81\x8d\x00", "not text"),
    ],
)
def test_bad_tables_are_named_with_the_cause(content, message, file):
    file.write_bytes(content)
    with pytest.raises(EosinError, match=message) as caught:
        read_table(file)
    assert str(file) in str(caught.value)


def test_limits(file, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELLS", 1000)
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 100_000)
    for content, message in [("a,b\n" * 501, "1,000 cells"), ("a" * 100_001, "holds over")]:
        file.write_text(content)
        with pytest.raises(EosinError, match=message):
            read_table(file)
    packed = workbook(tmp_path / "packed.xlsx", ROWS)
    with zipfile.ZipFile(packed, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("filler", bytes(100_000))
    with pytest.raises(EosinError, match="holds over"):
        read_table(packed)


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(EosinError, match=r"far\.xlsx"):
        read_table(tmp_path / "far.xlsx")


def test_no_written_cell_is_a_formula(file):
    risky = ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    index = pd.DataFrame({"=name": risky, "number": "-1.5"})
    for write, table in [
        (write_table, index.assign(x=-2.0)),
        (write_features, Features(np.full((7, 1), -2, np.float32), ("x",), index)),
    ]:
        write(table, file)
        with file.open(newline="") as stream:
            names, numbers, values = zip(*csv.reader(stream), strict=True)
        assert names == tuple("'" + name for name in ["=name", *risky])
        assert set(numbers[1:]) == {"-1.5"}
        assert set(map(float, values[1:])) == {-2}


words = st.text("'\"=+-@ ,;|\t\r\n07aé\x85") | st.text(st.characters(codec="utf-8"))


@settings(max_examples=150)
@given(st.lists(st.tuples(words.filter(bool), words), max_size=6))
@example([("0", "\t\r\t0"), ("0", "\t\r\t")])
@example([("\x08\x80", "\x19")])
@example([("sep=;", "NA"), ("007", " a "), ("'=", "''")])
def test_own_csv_reads_back_exactly(file, rows):
    written = pd.DataFrame(rows, columns=["path", "label"], dtype=str)
    write_table(written, file)
    assert cells(read_table(file)) == cells(written)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_damaged_files_give_a_table_or_a_message(kind, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / f"t.{kind}"
    samples = [*SAVED.values()] if kind == "csv" else [workbook(path, ROWS).read_bytes()]
    read = 0
    for trial in range(300):
        content = np.frombuffer(samples[trial % len(samples)], np.uint8).copy()
        content[rng.integers(len(content), size=2)] = rng.choice([*b'",\n\r\0\xff;a'], 2)
        path.write_bytes(content[: None if trial % 5 else rng.integers(len(content))].tobytes())
        with suppress(EosinError):
            assert read_table(path, ["label"]).columns.is_unique
            read += 1
    assert 20 < read < 300
