"""Labelled images, one row each."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices
from eosin.core.errors import count, some
from eosin.core.tiles import BOX_COLUMNS

SYNTHETIC_MARK = ".eosin-synthetic"
"""A file that marks a folder of drawn images."""


@dataclass(frozen=True, eq=False)
class Cohort:
    """Images with their labels, patients and sites. `eosin.read_cohort` makes and checks it."""

    root: Path
    table: pd.DataFrame
    """Text columns `path` (relative to `root`), `label`, `patient` and `site`; '' if unknown.

    The user's table adds its other columns.
    """
    left_out: dict[str, str] = field(default_factory=dict)
    """Files that are not used, each with the reason."""
    notes: tuple[str, ...] = ()
    """How the labels and patients were found."""
    missing: tuple[str, ...] = ()
    """Names in the user's table that have no file."""
    failed: tuple[str, ...] = ()
    """The files left out that were meant to be used."""
    unit: Literal["image", "tile", "slide"] = "image"
    """What a row is. Tiles add the columns `slide, x, y, width, height`, `size` and `mpp`."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def paths(self) -> list[Path]:
        return [self.root / path for path in self.table["path"]]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted(self.table["label"].unique()))

    @property
    def has_patients(self) -> bool:
        return bool((self.table["patient"] != "").all())

    @property
    def is_synthetic(self) -> bool:
        return (self.root / SYNTHETIC_MARK).exists()

    @property
    def files(self) -> "Cohort":
        """One row per file. A slide whose tiles have the labels has none itself."""
        if self.unit != "tile":
            return self
        firsts = self.table.drop_duplicates("slide", ignore_index=True)
        table = firsts.assign(path=firsts["slide"], label="")
        table = table.drop(columns=["slide", *BOX_COLUMNS, "size", "mpp"])
        return replace(self, table=table, unit="slide")

    @property
    def file_rows(self) -> Indices:
        """Each row's row in `files`."""
        if self.unit != "tile":
            return np.arange(len(self))
        return pd.factorize(self.table["slide"])[0]

    def identify(self, fold: str) -> pd.DataFrame:
        """The columns that start a table of held-out predictions."""
        where = ["slide", *BOX_COLUMNS] if self.unit == "tile" else []
        return self.table[["path", *where, "patient"]].assign(fold=fold, label=self.table["label"])

    def without(self, reasons: dict[str, str]) -> "Cohort":
        """This cohort less the images that failed, given as `{path: reason}`."""
        kept = self.table[~self.table["path"].isin(list(reasons))].reset_index(drop=True)
        failed = (*self.failed, *reasons)
        return replace(self, table=kept, left_out=self.left_out | reasons, failed=failed)

    def describe(self, with_failed: bool = True) -> str:
        """What was understood, in a few lines."""
        patients = self.table["patient"].nunique()
        whose = count(patients, "patient") if self.has_patients else "no patient ids"
        images = count(len(self), f"synthetic {self.unit}" if self.is_synthetic else self.unit)
        sizes = self.table["label"].value_counts()
        classes = [f"{name} ({sizes[name]:,})" for name in self.classes if name]
        failed = [] if with_failed else self.omissions(only_failed=True)
        lines = [
            f"{images}, {count(len(classes), 'class') if classes else 'no labels'}, {whose}",
            *[some(classes, 20)] * bool(classes),
            *self.notes,
            *(line for line in self.omissions() if line not in failed),
        ]
        return "\n  ".join(lines)

    def omissions(self, only_failed: bool = False) -> list[str]:
        """One sentence for each reason why files were left out."""
        names: dict[str, list[str]] = {}
        absent = f"named in the table, but not found in {self.root}. Add the file or drop its row."
        reasons = {
            path: self.left_out[path] for path in (self.failed if only_failed else self.left_out)
        }
        for path, reason in (reasons | dict.fromkeys(self.missing, absent)).items():
            names.setdefault(reason, []).append(path)
        return [
            f"Left out {count(len(paths), 'file')} ({some(paths)}): {reason}"
            for reason, paths in names.items()
        ]
