"""What a folder holds to look at: a run, predictions, embedded slides, or just images."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from eosin.core.errors import EosinError
from eosin.io import names
from eosin.io.files import find_images
from eosin.io.layout import (
    ABOUT_FILE,
    CASES_FILE,
    COMPARISON_FILE,
    ENCODER_FILE,
    METRICS_FILE,
    MODEL_FILE,
    PREDICTIONS_FILE,
    VALIDATION_FILE,
    model_file,
)
from eosin.io.slide import is_slide
from eosin.io.tables import read_table
from eosin.io.volume_files import refuse_nifti

TEXT = (
    *("name", "source", "results", "label", "patient", "site", "part"),
    *("predicted", "status", "flags", "plausible", "error"),
)
"""`source` is the image's absolute path, and `results` that of its own folder of results.

`part` is 'test' for the images of a run's external test set.
"""
FIGURE = "figure_"
"""Starts the name of a score that a segmenter got on an image."""
TILE_NAME = re.compile(r"@(-?\d+),(-?\d+)\Z")
"""Ends the name of a case that is one tile of a slide."""
LABEL_PICTURE = re.compile(r"(^|[\W_])(label|macro|barcode)\d*\.\w+$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Folder:
    path: Path
    kind: Literal["run", "predictions", "archive", "images"]
    table: pd.DataFrame
    """A row per case: `TEXT`, `mpp`, `scored` (it is in the run's figures), `p_...`, `mm2_...`."""
    model: Path | None = None
    mpp: float | None = None
    """For files that state none."""
    summary: dict[str, Any] = field(default_factory=dict)
    """A run's `metrics.json`."""
    model_mpp: float | None = None
    data: Path | None = None
    """Where a run's images are, if they moved."""
    warnings: tuple[str, ...] = ()

    @property
    def has_scores(self) -> bool:
        return bool(self.table.filter(regex="^p_").notna().to_numpy().any())

    @property
    def segments(self) -> bool:
        """Whether it is a segmenter's run, or its evaluation."""
        return "truth" in self.summary

    def with_model(self, model: Path | None) -> Self:
        """Warns if the results are of an earlier model, as they are after retraining."""
        file = model and model_file(model)
        results, warnings = self.path / PREDICTIONS_FILE, []
        if file and file.is_file() and results.is_file() and file.parent != self.path:
            is_newer = file.stat().st_mtime > results.stat().st_mtime
            warnings += [f"{file} is newer than these results, so it may disagree."] * is_newer
        return replace(self, model=model, warnings=tuple(warnings))

    @property
    def classes(self) -> list[str]:
        scored = [name[2:] for name in self.table.columns if name.startswith("p_")]
        return scored or sorted(set(self.table["label"]) - {""})


def read_folder(path: Path, data: Path | None = None, patient: str | None = None) -> Folder:
    """`data` is where a run's images are now, and `patient` a pattern for paths."""
    if (path / COMPARISON_FILE).is_file():
        raise EosinError(f"{path} compares recipes. Open its report.html, or view the run of one.")
    if path.is_file():
        folder = Folder(path.absolute().parent, "images", _located([path.name], path.parent))
    elif (path / METRICS_FILE).is_file() and (path / PREDICTIONS_FILE).is_file():
        folder = _run(path.absolute(), data)
    elif any(path.glob("*.h5")) and (path / ENCODER_FILE).is_file():
        folder = _archive(path.absolute())
    elif (path / PREDICTIONS_FILE).is_file():
        folder = _predictions(path.absolute())
    else:
        folder = _images(path.absolute())
    if data is not None and folder.kind != "run":
        raise EosinError(f"--data is for a run whose images have moved, and {path} is no run.")
    if len(folder.table.filter(regex=r"^volume_\d+_mm3$").columns):
        raise EosinError(f"{path} is of CT or MRI volumes. Open its masks in a viewer for NIfTI.")
    table = _completed(folder.table)
    if patient:
        table["patient"] = names.by_pattern("--patient", patient, list(table["name"]), "")
    elif folder.kind != "run":
        # Inputs come from anywhere, and a folder means the same only among paths of one depth.
        depths = table["name"].groupby(table["name"].str.count("/"))
        table["patient"] = depths.transform(lambda own: names.guess_patients(list(own))[0])
    return replace(folder, table=table, data=data).with_model(folder.model)


def tile_corner(name: str) -> tuple[int, int] | None:
    return (int(found[1]), int(found[2])) if (found := TILE_NAME.search(name)) else None


def tile_name(name: str, corner: tuple[int, int]) -> str:
    return f"{file_name(name)}@{corner[0]},{corner[1]}"


def file_name(name: str) -> str:
    return TILE_NAME.sub("", name)


def printable(text: str) -> str:
    """A file's name need not be valid Unicode, but a page's text must."""
    return text.encode(errors="backslashreplace").decode()


def read_json(path: Path) -> dict[str, Any]:
    """An object that Eosin wrote, or an empty one if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError, RecursionError) as error:
        raise EosinError(f"{path} is damaged ({error}). Copy it again.") from error


def _completed(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index(drop=True)
    text = table.reindex(columns=list(TEXT)).astype(object).fillna("")
    scores = table.filter(regex=f"^(p_|mm2_|{FIGURE})").apply(pd.to_numeric, errors="coerce")
    scored = table.reindex(columns=["scored"])["scored"].eq(True)
    mpp = pd.to_numeric(table.reindex(columns=["mpp"])["mpp"], errors="coerce")
    text["name"] = text["name"].map(printable)
    return text.assign(scored=scored, mpp=mpp).join(scores.where(np.isfinite(scores.astype(float))))


def _located(paths: Any, root: Path) -> pd.DataFrame:
    base = root.resolve()
    sources = [str(base / file_name(name)) for name in paths]
    return pd.DataFrame({"name": list(paths), "source": sources})


def _listed(file: Path, root: Path) -> pd.DataFrame:
    table = read_table(file, ["path"]).reset_index(drop=True)
    if "path" not in table:
        raise EosinError(f"{file} has no column 'path'. Give a folder that Eosin wrote.")
    return _located(table["path"], root).join(
        table.drop(columns=["name", "source"], errors="ignore")
    )


def _run(path: Path, data: Path | None) -> Folder:
    from eosin.workflows.retrieval.cases import Cases

    summary = read_json(path / METRICS_FILE)
    inner = summary.get("cross_validation")
    root = data or Path((inner or summary).get("data", ""))
    if inner:
        tested = _listed(path / PREDICTIONS_FILE, Path(summary["data"])).assign(part="test")
        parts = [tested.assign(scored=True), _listed(path / VALIDATION_FILE, root)]
    else:
        parts = [_listed(path / PREDICTIONS_FILE, root).assign(scored=True)]
    table, mpp = pd.concat(parts), summary.get("mpp")
    if "truth" in summary:
        scores = table.columns.difference([*TEXT, "path", "fold", "scored"], sort=False)
        table = table.rename(columns={name: FIGURE + name for name in scores})
    if (path / CASES_FILE).is_file():
        cases = Cases(path, root)
        trained, mpp = cases.table.rename(columns={"path": "source"}), cases.mpp
        sites = table["source"].map(dict(zip(trained["source"], trained["site"], strict=True)))
        # A holdout split predicts only some of the images.
        unscored = trained[~trained["name"].isin(parts[-1]["name"])]
        table = pd.concat([table.assign(site=sites), unscored])
    model = path / MODEL_FILE if (path / MODEL_FILE).is_file() else summary.get("model")
    return Folder(path, "run", table, model and Path(model), mpp, summary)


def _predictions(path: Path) -> Folder:
    about = read_json(path / ABOUT_FILE)
    table = _listed(path / PREDICTIONS_FILE, Path(about.get("working_folder", "")))
    # The table may come from elsewhere, so it can name only what lies directly in its folder.
    inside = {child.name: str(child) for child in path.iterdir() if child.is_dir()}
    table["results"] = table.reindex(columns=["folder"])["folder"].map(inside.get)
    # A recipe that needs no training has a name and no file.
    model = about.get("model") or (
        about.get("recipe") if not table.filter(regex="^p_").size else None
    )
    found = Folder(path, "predictions", table, model and Path(model), about.get("mpp"))
    return replace(found, model_mpp=about.get("model_mpp"))


def _archive(path: Path) -> Folder:
    from eosin.workflows.retrieval.bags import list_slides

    slides = list_slides(path)
    table = slides[["mpp"]].assign(name=slides["path"], source=slides["path"])
    return Folder(path, "archive", table, path / ENCODER_FILE)


def _images(path: Path) -> Folder:
    found, others = find_images(path)
    with_slides = {Path(name).parent for name in found if is_slide(path / name)}
    found = [n for n in found if not (LABEL_PICTURE.search(n) and Path(n).parent in with_slides)]
    if not found:
        refuse_nifti(others)
        raise EosinError(
            f"{path} holds no results and no images. Give a folder that 'eosin train' or "
            "'eosin predict' wrote, or one of slides."
        )
    labels = names.guess_labels(found)[0]
    # Folders that hold an image each, or all of them, are not classes.
    are_classes = 1 < len(set(labels)) <= min(100, len(labels) / 2)
    return Folder(path, "images", _located(found, path).assign(label=labels if are_classes else ""))
