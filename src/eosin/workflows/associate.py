"""`associate`: test measurements of images or slides against a clinical table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import eosin
from eosin.core.arrays import Matrix, PathLike
from eosin.core.errors import EosinError, count, some
from eosin.core.prediction import OK
from eosin.io.clinical import Variable, as_numbers, column_named, is_time, read_variables
from eosin.io.layout import FEATURES_FILE, PREDICTIONS_FILE, REPORT_FILE, write_report
from eosin.io.linking import PATIENT_COLUMNS, Link, link_tables
from eosin.io.locks import exclusive
from eosin.io.matching import FILE_COLUMNS
from eosin.io.outputs import check_output, staged
from eosin.io.tables import read_table, write_table
from eosin.metrics import association as tests
from eosin.metrics.classes import arrange_levels
from eosin.report.association import Sample, association_report, headline
from eosin.runtime.progress import log, track

TESTS_FILE, PATIENTS_FILE = "associations.csv", "patients.csv"
FILES = (TESTS_FILE, PATIENTS_FILE, REPORT_FILE)
SOURCES = (FEATURES_FILE, PREDICTIONS_FILE)
NOT_MEASUREMENTS = ("fold", "label", "predicted", "site", "plausible", "failed_tiles", "folder")
MAX_TESTS = 2_000_000
BATCH = 64


@exclusive
def associate(
    measurements: PathLike | pd.DataFrame,
    table: PathLike | pd.DataFrame,
    out: PathLike | None = None,
    *,
    patient: str | None = None,
    variables: Sequence[str] = (),
    time: str | Sequence[str] = (),
    event: str | Sequence[str] = (),
    fdr: float = 0.05,
    overwrite: bool = False,
) -> pd.DataFrame:
    """A row for each measurement and clinical variable, the strongest evidence first.

    The options are those of `eosin associate`. The table's `attrs` hold its `headline`,
    `warnings` and `notes`. With `out`, it is written there with a report.
    """
    if not 0 < fdr < 1:
        raise EosinError(f"--fdr is {fdr:g}. Give a share between 0 and 1, such as 0.05.")
    if out is not None:
        check_output(Path(out), FILES, overwrite)
    measured, clinical = _cells(measurements, SOURCES), _cells(table)
    warnings = []
    if "status" in measured and 0 < (is_ok := measured["status"] == OK).sum() < len(measured):
        warnings.append(f"Left out {count(int((~is_ok).sum()), 'row')} whose status is not ok.")
        measured = measured[is_ok]
    link = link_tables(measured, clinical, patient)
    warnings += _check_link(link)
    rows = clinical.loc[link.rows].drop(columns=[*filter(None, link.clinical_keys)])
    chosen, skipped = _variables(rows, *map(_listed, (variables, time, event)))
    # One table may hold both, if the variables are named.
    named = {name for one in chosen for name in (one.name, *one.levels)}
    values, unread = _values(measured.loc[link.rows.index], link, named if variables else clinical)
    skipped |= dict.fromkeys(unread, "some of its cells are not numbers.")
    if len(chosen) * values.shape[1] > MAX_TESTS:
        raise EosinError(f"That would be over {MAX_TESTS:,} tests. Choose some with --variable.")

    result = _test_all(values, link, chosen, fdr)
    untested = {one.name for one in chosen} - set(result["variable"])
    skipped |= dict.fromkeys(sorted(untested), "too few patients or events have a value for it.")
    summary: dict[str, Any] = {
        "patients": link.patients.nunique(),
        "has_patients": link.has_patients,
        "images": len(values),
        "fdr": fdr,
        "warnings": warnings,
        "notes": [link.note, *(f"'{name}' was not tested: {why}" for name, why in skipped.items())],
        "eosin": eosin.__version__,
    }
    summary["headline"] = headline(result, summary)
    if out is not None:
        by_name = {one.name: one for one in chosen}

        def sample(measurement: str, variable: str) -> Sample:
            return _by_patient(values[[measurement]], link.patients, by_name[variable])

        means = values.groupby(link.patients.to_numpy()).mean()
        with staged(Path(out)) as folder:
            write_table(result, folder / TESTS_FILE)
            write_table(means.reset_index(names="patient"), folder / PATIENTS_FILE)
            write_report(association_report(result, summary, sample), folder)
    result.attrs.update(summary)
    return result


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _cells(source: PathLike | pd.DataFrame, within: Sequence[str] = ()) -> pd.DataFrame:
    """Every cell as text. For a folder, the first of the files `within` it."""
    if isinstance(source, pd.DataFrame):
        table = source.reset_index(drop=source.index.name is None).rename(columns=str)
        if table.empty or not table.columns.is_unique:
            raise EosinError("A table is empty, or has two columns of one name. Check it.")
        text = table.convert_dtypes().astype(object).fillna("")
        return text.map(lambda cell: str(cell).strip()).astype(str)
    path = Path(source)
    if path.is_dir() and within:
        if not (found := [path / name for name in within if (path / name).is_file()]):
            raise EosinError(
                f"{path} holds no {' or '.join(within)}. Give the folder that 'eosin predict' or "
                "'eosin embed' wrote, or a table with a row per image."
            )
        path = found[0]
    return read_table(path, (*FILE_COLUMNS, *PATIENT_COLUMNS))


def _check_link(link: Link) -> list[str]:
    """Announce what was understood, and return the warnings."""
    patients, unit = link.patients.nunique(), "patient" if link.has_patients else "image"
    log.info("%s of %s. %s", count(len(link.rows), "row"), count(patients, unit), link.note)
    if patients < tests.LEAST_PATIENTS:
        raise EosinError(
            f"Only {count(patients, unit)} ({some(link.patients.unique())}) have both measurements "
            f"and clinical data. A test needs {tests.LEAST_PATIENTS}; check the ids, or add more."
        )
    warnings = []
    if len(lost := link.names.drop(link.rows.index)):
        warnings.append(
            f"Left out {count(len(lost), 'row')} ({some(lost)}) with no patient, or no row of "
            "their own in the clinical table."
        )
    if not link.has_patients:
        warnings.append(
            "No patient ids were found, so each image counts as a patient. If any two share one, "
            "the findings may be false. Pass --patient COLUMN or REGEX."
        )
    return warnings


def _values(
    measured: pd.DataFrame, link: Link, clinical: Iterable[Any]
) -> tuple[pd.DataFrame, list[str]]:
    """The columns of numbers that are not `clinical`, and those that text has spoiled."""
    others = {*link.measured_keys, *NOT_MEASUREMENTS, *clinical}
    columns = {name: as_numbers(cells) for name, cells in measured.items() if name not in others}
    known = {n: v for n, v in columns.items() if v is not None and not np.isnan(v).all()}
    if not known:
        raise EosinError(
            f"The measurements ({some(measured.columns, 8)}) have no column of numbers that the "
            "clinical table lacks. Give the output of 'eosin predict' or 'eosin embed'."
        )
    texts = (str(name) for name, numbers in columns.items() if numbers is None)
    unread = [n for n in texts if pd.to_numeric(measured[n], errors="coerce").notna().mean() > 0.5]
    return pd.DataFrame(known), unread


def _variables(
    rows: pd.DataFrame, names: list[str], times: list[str], events: list[str]
) -> tuple[list[Variable], dict[str, str]]:
    wanted = [column_named(rows, name, "--variable") for name in names]
    if wanted and not times and not any(is_time(name, rows[name]) for name in wanted):
        rows = rows[list(dict.fromkeys(wanted))]
    found, skipped = read_variables(rows.reset_index(drop=True), times, events, arrange_levels)
    if names:
        asked = found[: len(times)]
        found = [one for one in found if one.name in wanted or one in asked]
        skipped = {name: why for name, why in skipped.items() if name in wanted}
    if not found:
        why = "".join(f" '{name}': {reason}" for name, reason in list(skipped.items())[:3])
        raise EosinError(f"The clinical table has no variable to test. Add a column.{why}")
    return found, skipped


def _by_patient(values: pd.DataFrame, patients: pd.Series, variable: Variable) -> Sample:
    """Means: a row for each patient, and each value that the variable has for them."""
    events = np.zeros(len(values)) if variable.events is None else variable.events
    groups = values.groupby([pd.factorize(patients)[0], variable.values, events]).mean()
    numbers, levels, happened = (groups.index.get_level_values(n).to_numpy() for n in range(3))
    if variable.kind == "survival" and len(set(numbers)) < len(numbers):
        twice = pd.factorize(patients)[1][numbers[pd.Index(numbers).duplicated()]]
        raise EosinError(
            f"'{variable.name}' differs between the rows of {some(twice)}. Give each patient one "
            "time and one event."
        )
    means: Matrix = groups.to_numpy(np.float64)
    return Sample(variable, means, levels, happened > 0, numbers)


def _test_all(
    values: pd.DataFrame, link: Link, variables: list[Variable], fdr: float
) -> pd.DataFrame:
    parts = []
    jobs = [(one, start) for one in variables for start in range(0, values.shape[1], BATCH)]
    for variable, start in track(jobs, "Testing", len(jobs)):
        batch = values.iloc[:, start : start + BATCH]
        found, about = _test(_by_patient(batch, link.patients, variable))
        parts.append(found.assign(measurement=batch.columns, variable=variable.name, **about))
    result = pd.concat(parts).dropna(subset="p").astype({"patients": int})
    if result.empty:
        raise EosinError(
            f"Nothing could be tested. A test needs a measurement that varies, and "
            f"{tests.LEAST_PATIENTS} patients: {tests.LEAST_IN_GROUP} in each group, or "
            f"{tests.LEAST_EVENTS} with the event. Add patients."
        )
    result["q"] = tests.false_discovery(result["p"].to_numpy())
    columns = ["measurement", "variable", "test", "patients", "effect_size", "contrast"]
    result = result[[*columns, "effect", "low", "high", "p", "q"]]
    return result.assign(significant=result["q"] <= fdr).sort_values(
        "p", kind="stable", ignore_index=True
    )


def _test(sample: Sample) -> tuple[pd.DataFrame, dict[str, Any]]:
    variable, values, levels = sample.variable, sample.values, sample.levels
    if variable.kind == "survival":
        found = tests.hazard_ratios(values, levels, sample.events)
        about = "Cox", "hazard ratio", f"per SD, for {variable.levels[0]}"
    elif variable.kind != "groups":
        found = tests.correlate(values, levels, sample.patients)
        about = "Spearman", "rho", " < ".join(variable.levels)
    else:
        # A group that few patients are in is left out, so that the others can be compared.
        codes, sizes = np.unique(levels, return_counts=True)
        codes = codes[sizes >= tests.LEAST_IN_GROUP]
        rows, names = (
            np.isin(levels, codes) & (len(codes) > 1),
            [variable.levels[int(c)] for c in codes],
        )
        groups = np.searchsorted(codes, levels[rows])
        found = tests.compare_groups(values[rows], groups, sample.patients[rows])
        about = "Kruskal-Wallis", "epsilon squared", ", ".join(names)
        if len(names) == 2:
            about = "Mann-Whitney", "Cliff's delta", f"{names[1]} against {names[0]}"
    return found, dict(zip(("test", "effect_size", "contrast"), about, strict=True))
