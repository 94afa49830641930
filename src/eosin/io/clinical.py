"""What kind of variable each column of a clinical table is."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd

from eosin.core.arrays import Matrix
from eosin.core.errors import EosinError, did_you_mean, some
from eosin.io.tables import find_column

MISSING = re.compile(
    r"(?i)|#?n/?a|n\.a\.?|nan|null|'?-+|\.|\?|unk(nown)?|missing|nd|\[.*\]|[ypc]*[tnmg]x"
    r"|not (available|applicable|reported|known|done|assessed)"
    r"|#[a-z/0]+[!?]"  # A spreadsheet's errors.
)
NOMINAL = re.compile(r"\b(site|cent(er|re)|hospital|lab|batch|scanner)\b")
"""Names of columns whose numbers are only labels."""
MISSING_CODES = (-9999, -999, -99, -9, 99, 999, 9999)
SYNONYMS = {"m": "male", "f": "female", "y": "yes", "n": "no", "pos": "positive", "neg": "negative"}
MOST_GROUPS, LEAST_IN_GROUP = 20, 3
ENDPOINT = r"\b(os|dfs|pfs|rfs|dss|dfi|pfi)\b"
TIME = re.compile(rf"surviv|follow|\bfu\b|futime|^time\b|^(days|months) to\b|{ENDPOINT}")
EVENT = re.compile(
    rf"event|vital|\bdea(d|th)\b|\bdied\b|deceased|^(fu)?stat(us)?$|censor|{TIME.pattern}"
)
UNIT_WORDS = re.compile(r"\b(time|days?|months?|years?|weeks?|status|event|to)\b")
HAPPENED = re.compile(
    r"1(\.0*)?(:.*)?|y(es)?|true|dead|died|deceased|death|event|re(curred|lapsed)|progressed"
)
REVERSED = re.compile(r"censor|^(is |still )?(alive|living|survived|survivor)$")
CENSORED = re.compile(r"0(\.0*)?(:.*)?|no?|false|alive|living|censored|no event|disease.?free")


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    kind: Literal["groups", "ordered", "number", "survival"]
    values: Matrix
    """For each row: a number, a time, or a position in `levels`. NaN where unknown."""
    levels: tuple[str, ...] = ()
    events: Matrix | None = None
    """For survival: 1 where the time ended in the event, and 0 where it was censored."""


def blanked(cells: pd.Series) -> pd.Series:
    """With '' for every spelling of a missing value."""
    return cells.replace({cell: "" for cell in cells.unique() if MISSING.fullmatch(cell)})


def as_numbers(cells: pd.Series) -> Matrix | None:
    """The column's numbers, NaN where missing. None if it holds anything else."""
    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, copy=True)
    if (unread := np.isnan(values)).any():
        rest = blanked(cells[unread]).str.normalize("NFKC")
        rest = rest.str.replace(",", ".").str.removesuffix("%")
        # '>89' and '<0.5' keep their rank, which is all that the tests use.
        beyond = np.select([rest.str.match(">[^=]"), rest.str.match("<[^=]")], [1e-9, -1e-9])
        limits = pd.to_numeric(rest.str.lstrip("<>=≤≥ "), errors="coerce")
        values[unread] = limits + beyond * np.abs(limits).clip(1)
        if (np.isnan(values[unread]) & (rest != "").to_numpy()).any():
            return None
    return np.where(np.isfinite(values), values, np.nan)


def _without_codes(numbers: Matrix) -> Matrix:
    """Registries write a missing number as -999 or 9999, far from any real value."""
    is_code = np.isin(numbers, MISSING_CODES)
    real = np.abs(numbers[~is_code & ~np.isnan(numbers)])
    is_never_negative = not (numbers[~is_code] < 0).any()
    is_far = (np.abs(numbers) > 3 * real.max(initial=0)) | ((numbers < 0) & is_never_negative)
    return np.where(is_code & is_far, np.nan, numbers)


def read_variables(
    table: pd.DataFrame,
    times: Sequence[str],
    events: Sequence[str],
    arrange: Callable[[list[str]], tuple[Sequence[str], bool]],
) -> tuple[list[Variable], dict[str, str]]:
    """The variables, and why each other column is not one.

    Each of `times` is a column, or several with commas between of which the first known serves. Its
    event is a column, or `COLUMN=VALUE`. Without them the pairs are found by name. `arrange` sorts
    the names of groups, and says whether their order is a scale.
    """
    if len(times) != len(events):
        raise EosinError("Give one --event for each --time: 1 where it happened, 0 if censored.")
    pairs = list(zip(times, events, strict=True)) or _guess_survival(table)
    variables, used, skipped = [], set(), {}
    for time, event in pairs:
        name, _, value = (event, "", "") if find_column(table, event) else event.partition("=")
        name, parts = column_named(table, name, "--event"), [time]
        parts = parts if find_column(table, time) else time.split(",")
        parts = [column_named(table, part, "--time") for part in parts]
        cells = [blanked(table[part]) for part in parts]
        first_known = reduce(lambda first, then: first.where(first != "", then), cells)
        variables.append(_survival(first_known.rename(" or ".join(parts)), table[name], value))
        used |= {*parts, name}
    for name in table.columns.difference(list(used), sort=False):
        found = _variable(name, table[name], arrange)
        if isinstance(found, str):
            skipped[name] = found
        else:
            variables.append(found)
    return variables, skipped


def column_named(table: pd.DataFrame, name: str, option: str) -> str:
    if (found := find_column(table, name)) is None:
        raise EosinError(f"{option} '{name}' is no column. {did_you_mean(name, table.columns)}")
    return found


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold().strip()


def is_time(name: str, cells: pd.Series) -> bool:
    return (
        bool(TIME.search(_words(name)))
        and as_numbers(cells) is not None
        and blanked(cells).nunique() > 3
    )


def _guess_survival(table: pd.DataFrame) -> list[tuple[str, str]]:
    def subject(name: str) -> list[str]:
        return UNIT_WORDS.sub("", _words(name)).split()

    def is_binary(name: str) -> bool:
        return len(set(blanked(table[name]).str.casefold()) - {""}) <= 2

    times = [name for name in table if is_time(str(name), table[name])]
    events = [name for name in table if EVENT.search(_words(str(name))) and is_binary(str(name))]
    if len(times) == len(events) == 1:
        endpoints = {*re.findall(ENDPOINT, _words(f"{times[0]} {events[0]}"))}
        return [(str(times[0]), str(events[0]))] if len(endpoints) < 2 else []
    deaths, visits = (
        [str(t) for t in times if word in _words(str(t))] for word in ("death", "follow")
    )
    if (
        len(events) == len(deaths) == len(visits) == 1
        and len({*deaths, *visits}) == len(times) == 2
    ):
        return [(f"{deaths[0]},{visits[0]}", str(events[0]))]  # As in TCGA's tables.
    by_subject = {tuple(subject(str(name))): str(name) for name in events}
    return [
        (str(t), by_subject[key]) for t in times if (key := tuple(subject(str(t)))) in by_subject
    ]


def _survival(times: pd.Series, events: pd.Series, value: str) -> Variable:
    numbers, cells = as_numbers(times), blanked(events).str.casefold()
    if numbers is None or ((numbers := _without_codes(numbers)) < 0).any():
        raise EosinError(
            f"The column '{times.name}' has a time that is negative or not a number. Give each as "
            "the days, months or years of follow-up."
        )
    spellings = sorted(set(cells) - {""})
    happened = [s for s in spellings if (s == value.casefold() if value else HAPPENED.fullmatch(s))]
    others = [s for s in spellings if s not in happened]
    # In a column called 'censor', 1 means the event in some studies and its absence in others.
    is_reversed = REVERSED.search(_words(str(events.name))) and "dead" not in spellings
    is_clear = not is_reversed and all(map(CENSORED.fullmatch, others))
    if not (happened if value else is_clear):
        raise EosinError(
            f"The column '{events.name}' holds {some(spellings, 5)}. Say which is the event, as in "
            f"--time '{times.name}' --event '{events.name}={(spellings or ['1'])[-1]}'."
        )
    flags = np.where(cells == "", np.nan, cells.isin(happened))
    if (flags == 0).any() and np.isnan(numbers[flags == 0]).all():
        raise EosinError(
            f"'{times.name}' is empty for every patient without the event, and leaving them out "
            f"would mislead. Add their follow-up: --time '{times.name},COLUMN' "
            f"--event '{events.name}'."
        )
    times_known = np.where(np.isnan(flags), np.nan, numbers)
    return Variable(str(times.name), "survival", times_known, (str(events.name),), flags)


def _variable(
    name: str, cells: pd.Series, arrange: Callable[[list[str]], tuple[Sequence[str], bool]]
) -> Variable | str:
    if is_time(name, cells):
        return "it looks like a survival time, and has no event. Pass --time and --event."
    cells, numbers = blanked(cells), as_numbers(cells)
    is_nominal = bool(NOMINAL.search(_words(name)))
    if numbers is not None:
        numbers = numbers if is_nominal else _without_codes(numbers)
        if len(np.unique(numbers[~np.isnan(numbers)])) > (MOST_GROUPS if is_nominal else 2):
            return Variable(name, "number", numbers)
        cells = pd.Series(numbers).map(lambda number: "" if np.isnan(number) else f"{number:.12g}")
    keys = cells.str.casefold()
    spelt_out = dict(zip(keys, cells, strict=True))
    short = keys.map({key: spelt_out.get(word) for key, word in SYNONYMS.items()})
    cells = cells.where(short.isna(), short)
    keys = cells.str.casefold()
    sizes = keys[keys != ""].value_counts()
    spelling = dict(zip(keys[::-1], cells[::-1], strict=True))
    figures = pd.to_numeric(sizes.index.to_series().astype(str).str.replace(",", "."), "coerce")
    words = sizes[figures.isna()]
    text = some([spelling[key] for key in words.index[:3]])[:60]
    not_numbers = f"it has {len(sizes):,} values, and some are not numbers ({text})."
    if len(sizes) > MOST_GROUPS:
        return not_numbers
    names = sorted((spelling[key] for key in sizes.index), key=None if numbers is None else float)
    levels, is_scale = arrange(names) if len(names) > 1 and numbers is None else (names, False)
    if not (is_scale := is_scale and not is_nominal):
        # A stray note among numbers must not turn their scale into unordered groups.
        has_notes = 0 < words.sum() < sizes.sum() / 2 and words.max() < LEAST_IN_GROUP
        if has_notes and len(sizes) - len(words) > 2 and not is_nominal:
            return not_numbers
        levels = [level for level in levels if sizes[level.casefold()] >= LEAST_IN_GROUP]
    if len(levels) < 2:
        return f"it has no two values that {LEAST_IN_GROUP} or more rows have."
    codes = keys.map({level.casefold(): code for code, level in enumerate(levels)})
    return Variable(name, "ordered" if is_scale else "groups", codes.to_numpy(float), tuple(levels))
