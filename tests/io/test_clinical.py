import pandas as pd
import pytest

from eosin.io.clinical import read_variables
from eosin.metrics.classes import arrange_levels

GRADES = ["1", "2", "3"] * 4


def read(cells):
    return read_variables(pd.DataFrame({"grade": cells}, dtype=str), (), (), arrange_levels)


@pytest.mark.parametrize("odd", ["#DIV/0!", "#NAME?", "#REF!", "\uff12"])
def test_a_spreadsheets_errors_and_wide_digits_leave_a_column_numbers(odd):
    (variable,), _ = read([*GRADES, odd])
    assert variable.kind == "number" and variable.values[:3].tolist() == [1, 2, 3]


@pytest.mark.parametrize("numbers", [GRADES, [str(n) for n in range(12)]])
def test_a_note_among_numbers_is_named(numbers):
    assert "not numbers (2 (repeat))" in read([*numbers, "2 (repeat)"])[1]["grade"]


def test_a_common_word_among_numbers_is_a_group():
    (variable,), _ = read([*GRADES, *["other"] * 3])
    assert (variable.kind, len(variable.levels)) == ("groups", 4)
