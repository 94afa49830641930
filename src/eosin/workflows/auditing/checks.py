"""The audit's checks. Each reads the table of images that `Examination` makes."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Matrix
from eosin.core.errors import count, some
from eosin.core.prediction import Prediction
from eosin.learn.doubts import contradicted
from eosin.learn.folds import make_folds
from eosin.learn.shortcuts import by_category, by_measurements, measure_shortcut
from eosin.report.audit import DOUBTFUL
from eosin.report.wording import percent
from eosin.workflows.common.splits import DEFAULT_FOLDS, link

TEST_SET = "--test"
WHOLESALE_SHARE, WHOLESALE_IMAGES = 0.25, 4
COLOUR_SKILL, OTHER_INFORMEDNESS = 0.8, 0.5
"""Tissues do differ in colour, so it must nearly suffice before it is called a shortcut."""
SIZE_CLASSES = 16
FEW_PATIENTS, ONE_PATIENTS_SHARE = 2, 0.8
IMBALANCE = 5
NOTABLE_SHARE = 0.01
MOST_LISTED = 100


@dataclass(frozen=True, eq=False)
class Check:
    facts: dict[str, Any]
    warnings: list[str] = field(default_factory=list)
    marks: dict[str, pd.Index] = field(default_factory=dict)
    """The rows that each finding is about."""


def check_copies(images: pd.DataFrame, pairs: pd.DataFrame) -> Check:
    """`pairs` has the column `conflicts`."""
    copied = images[images["group"].duplicated(keep=False)]
    groups = copied["group"].nunique()
    conflicting = images.loc[np.unique(pairs[pairs["conflicts"]][["first", "second"]])]
    # A test set's ids may be of another scheme. `check_leaks` reports its copies.
    named = copied[(copied["patient"] != "") & ~copied["is_test"]]
    shared = named[named.groupby("group")["patient"].transform("nunique") > 1]
    warnings = []
    if groups:
        warnings.append(
            f"{count(len(copied), 'image')} are copies or overlapping views of "
            f"{count(groups, 'field')} (such as {some(pairs.loc[0, ['name', 'copy']])})."
        )
    if len(conflicting):
        warnings.append(
            f"Copies have different labels in {count(conflicting['group'].nunique(), 'group')} "
            f"({some(conflicting.sort_values('group')['name'], 2)}): correct the labels."
        )
    if len(shared):
        warnings.append(
            f"The patients {some(shared.sort_values('group')['patient'].unique(), 4)} share "
            "images, so check their ids; patients who share an image are held out together."
        )
    facts = {
        "images": len(copied),
        "groups": groups,
        "conflicting_groups": conflicting["group"].nunique(),
        "groups_across_patients": shared["group"].nunique(),
    }
    marks = {"copy has another label": conflicting.index, "copy has another patient": shared.index}
    return Check({"duplicates": facts}, warnings, marks)


def find_leaks(
    images: pd.DataFrame, here: pd.Series, before: pd.Series
) -> tuple[pd.Series, pd.Series]:
    """The rows `here` that share a patient with a row `before`, and those that copy one."""
    patients = images["patient"].str.casefold()
    same_patient = here & (patients != "") & patients.isin(patients[before])
    return same_patient, here & images["group"].isin(images["group"][before])


def check_leaks(images: pd.DataFrame) -> Check:
    """Each side of the user's split against those before it, and the test set against all."""
    sides = [side for side in images["side"].unique() if side]
    sides.sort(key=lambda s: (s == TEST_SET, "train" not in s, not re.search("val|dev", s), s))
    leaks, warnings, marks = [], [], {}
    for number, side in enumerate(sides):
        here = images["side"] == side
        before = ~here if side == TEST_SET else images["side"].isin(sides[:number])
        if not before.any():
            continue
        same_patient, copy = find_leaks(images, here, before)
        shared = images["patient"][same_patient].unique().tolist()
        against = "the training data" if side == TEST_SET else some(map(repr, sides[:number]))
        leaks.append(
            {
                "side": side,
                "against": against,
                "images": int(here.sum()),
                "shared_patients": len(shared) if (images["patient"][here] != "").any() else None,
                "of_shared_patients": int(same_patient.sum()),
                "copies": int(copy.sum()),
            }
        )
        what = [f"{count(len(shared), 'patient')} ({some(shared)})"] * bool(shared)
        what += [f"copies of {count(int(copy.sum()), 'image')}"] * bool(copy.any())
        if what:
            subject = "The test set" if side == TEST_SET else f"Your own split leaks: {side!r}"
            warnings.append(
                f"{subject} shares {' and '.join(what)} with {against}, so a figure measured on it "
                "alone would be too high for new patients."
            )
        marks[f"patient also in {against}"] = images.index[same_patient]
        marks[f"copy also in {against}"] = images.index[copy]
    return Check({"leaks": leaks}, warnings, marks)


def check_shortcuts(images: pd.DataFrame, colours: Matrix) -> Check:
    labels, classes = pd.factorize(images["label"], sort=True)
    if len(classes) < 2 or (groups := link(images["group"], images["patient"])).max() == 0:
        return Check({"shortcuts": {}})
    sizes = images.groupby(["width", "height"]).ngroup()
    if sizes.nunique() > SIZE_CLASSES:
        areas = (images["width"] * images["height"]).rank(method="min", pct=True)
        sizes = (areas * SIZE_CLASSES / 2).astype(int)
    cues: dict[str, Any] = {"colour": (by_measurements, colours)}
    for name, values in {"size": sizes, "format": images["format"], "site": images["site"]}.items():
        if values.nunique() > 1:
            cues[name] = by_category, pd.factorize(values)[0]
    folds = make_folds(labels, groups, DEFAULT_FOLDS, 0)
    facts, warnings = {}, []
    for name, (rule, cue) in cues.items():
        found = measure_shortcut(rule, cue, labels, groups, folds)
        is_strong = found.informedness >= OTHER_INFORMEDNESS
        if name == "colour":
            is_strong = found.skill >= COLOUR_SKILL
        facts[name] = {
            "cue": {"size": "Image size", "format": "File format"}.get(name, name.capitalize()),
            "balanced_accuracy": found.balanced_accuracy,
            "chance": found.chance,
            "best_class": classes[found.best_class],
            "beats_chance": found.beats_chance,
            "shortcut": is_strong and found.beats_chance,
        }
        if facts[name]["shortcut"]:
            which = f", above all '{classes[found.best_class]}'" if len(classes) > 2 else ""
            warnings.append(
                f"{facts[name]['cue']} alone predicts the label{which} (balanced accuracy "
                f"{percent(found.balanced_accuracy)}, chance {percent(found.chance)}), so a model "
                "may learn this shortcut instead of the tissue."
            )
    return Check({"shortcuts": facts}, warnings)


def check_classes(images: pd.DataFrame) -> Check:
    """Imbalance, and classes that rest on very few patients."""
    facts, narrow, warnings = {}, [], []
    for label, own in images.groupby("label"):
        shares = own["patient"].value_counts(normalize=True)
        is_known = "" not in shares
        facts[label] = {
            "images": len(own),
            "distinct": own["group"].nunique(),
            "patients": len(shares) if is_known else None,
            "largest_patient_share": float(shares.max()) if is_known else None,
        }
        facts[label]["narrow"] = is_known and bool(
            len(shares) <= FEW_PATIENTS or shares.max() >= ONE_PATIENTS_SHARE
        )
        if is_known and len(shares) <= FEW_PATIENTS:
            narrow.append(f"'{label}' comes from only {count(len(shares), 'patient')}")
        elif facts[label]["narrow"]:
            narrow.append(f"{percent(shares.max())} of '{label}' comes from one patient")
    if narrow and len(facts) > 1:
        warnings.append(f"A model may learn the patient instead of the class: {some(narrow, 4)}.")
    sizes = pd.Series({label: own["images"] for label, own in facts.items()})
    imbalance = float(sizes.max() / sizes.min()) if facts else None
    if imbalance and imbalance >= IMBALANCE:
        warnings.append(
            f"The classes are imbalanced ('{sizes.idxmax()}' has {sizes.max():,} images and "
            f"'{sizes.idxmin()}' {sizes.min():,}), so judge by balanced accuracy, not accuracy."
        )
    return Check({"classes": facts, "imbalance": imbalance}, warnings)


def check_quality(images: pd.DataFrame) -> Check:
    facts, warnings, marks = {}, [], {}
    is_background = images.groupby("label")["blank"].transform("mean") > 0.5
    is_background &= images["label"].nunique() > 1
    for defect in ("blank", "blurred"):
        unexpected = images[images[defect] & ~is_background]
        facts[defect] = {"images": int(images[defect].sum()), **_listed(unexpected)}
        marks[defect] = unexpected.index
        if len(unexpected) >= max(1, NOTABLE_SHARE * len(images)):
            warnings.append(
                f"Found {count(len(unexpected), f'{defect} image')} "
                f"({some(unexpected['name'], 2)}): remove those that cannot be diagnosed."
            )
    return Check(facts, warnings, marks)


def check_labels(images: pd.DataFrame, held_out: Prediction | None) -> Check:
    """Labels that held-out predictions contradict, singly or a patient's at a time."""
    if held_out is None:
        return Check({"doubtful_labels": None}, [], {DOUBTFUL: images.index[:0]})
    answered = held_out.answered()
    probabilities = answered.probabilities
    rows = images.loc[answered.table.index, ["name", "label", "patient"]].assign(
        looks_like=np.take(answered.classes, probabilities.argmax(axis=1)),
        confidence=probabilities.max(axis=1),
        firm=contradicted(probabilities, answered.labels),
    )
    cells = rows.groupby(["patient", "label"])["firm"]
    rows = rows.assign(contradicted=cells.transform("sum"), images=cells.transform("size"))
    rows = rows[rows["firm"]].sort_values("confidence", ascending=False, kind="stable")
    # Such a patient would fill the list, and is one thing to check, not many.
    is_wholesale = rows["contradicted"] >= (WHOLESALE_SHARE * rows["images"]).clip(WHOLESALE_IMAGES)
    is_wholesale &= rows["patient"] != ""
    single, wholesale = rows[~is_wholesale], rows[is_wholesale]
    patients = wholesale.groupby(["patient", "label", "contradicted", "images"], as_index=False)
    table = patients.agg(looks_like=("looks_like", lambda names: names.mode()[0]))
    listed = single.rename(columns={"name": "path"})[["path", "label", "looks_like", "confidence"]]
    facts = {
        "found": len(single),
        "images": listed[:MOST_LISTED].to_dict("records"),
        "patients": table.nlargest(MOST_LISTED, "contradicted").to_dict("records"),
    }
    what = [f"{count(len(single), 'label')} ({some(single['name'], 2)})"] * bool(len(single))
    if len(whose := table["patient"].unique()):
        what.append(f"many labels of {count(len(whose), 'patient')} ({some(whose)})")
    warning = f"A held-out model firmly contradicts {', and '.join(what)}: check the labelling."
    marks = {DOUBTFUL: single.index, "patient's label contradicted": wholesale.index}
    return Check({"doubtful_labels": facts}, [warning] * bool(what), marks)


def _listed(rows: pd.DataFrame) -> dict[str, Any]:
    return {"found": len(rows), "paths": rows["name"].tolist()[:MOST_LISTED]}
