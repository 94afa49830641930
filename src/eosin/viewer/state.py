"""One open folder: its cases, and what has been loaded for them."""

import shutil
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eosin.core.errors import EosinError
from eosin.core.prediction import FAILED, NO_TISSUE
from eosin.core.units import Box, side_at_level0
from eosin.io.layout import CASES_FILE, MODEL_FILE
from eosin.io.slide import Slide, is_slide
from eosin.viewer.corrections import Corrections
from eosin.viewer.folder import Folder, read_folder, read_json, tile_corner
from eosin.viewer.heat import Heat
from eosin.viewer.outlines import Outlines
from eosin.viewer.pictures import open_picture
from eosin.viewer.recent import Recent

if TYPE_CHECKING:
    from eosin.model.model import Model
    from eosin.workflows.retrieval.library import Library

Case = dict[Any, Any]
"""A row of `Folder.table`, and its `id`."""

OBJECTS, TRUTH = "objects", "truth"
OUTLINES = (OBJECTS, "regions", "tissue", "artefacts")
KEPT_UPLOADS = 20


class Missing(EosinError):
    """The page asked for something that is not there."""


class State:
    def __init__(self, folder: Folder, patient: str | None = None) -> None:
        self.folder, self._patient = folder, patient
        self.corrections = Corrections(folder)
        self.kept: Recent[Any] = Recent(16)
        """The model, the library and whatever else there is one of."""
        self.adapted: Recent[Model] = Recent(8)
        self.pictures: Recent[bytes | None] = Recent(2048)
        self._cases: Recent[Case] = Recent(256)
        self._slides: Recent[Slide] = Recent(4)
        self._heat: Recent[Heat] = Recent(2)
        self._outlines: Recent[Outlines] = Recent(len(OUTLINES))
        self._uploads: dict[int, Case] = {}
        self._lock = threading.Lock()
        self.classes = folder.classes
        if folder.model is not None and folder.kind == "images":
            self.classes = list(self.model.classes) or self.classes

    @property
    def model(self) -> "Model":
        """Loaded on first use, so that the first picture does not wait for it."""
        from eosin.model.recipe import rebuild
        from eosin.workflows.common.inputs import as_model, with_scale

        folder = self.folder
        if folder.model is None and not folder.segments:
            raise Missing("No model is known here. Start the viewer with --model RUN.")

        def read() -> "Model":
            if folder.kind == "archive":
                return self.library.model
            # A recipe that was evaluated as it is has no file.
            known = folder.model or rebuild(folder.summary["recipe"], folder.summary["steps"])
            return with_scale(as_model(known), folder.model_mpp)

        model: Model = self.kept.get("model", read)
        return model

    @property
    def library_folder(self) -> Path | None:
        """Where similar cases are sought: this archive, or else the model's run."""
        if self.folder.kind == "archive":
            return self.folder.path
        if (model := self.folder.model) is None:
            return None
        run = model if model.is_dir() else model.parent
        is_its_model = model in (run, run / MODEL_FILE)
        return run if is_its_model and (run / CASES_FILE).is_file() else None

    @property
    def library(self) -> "Library":
        from eosin.workflows.similar import open_library

        if (folder := self.library_folder) is None:
            raise Missing("Similar cases need the model's run. Start the viewer with --model RUN.")
        patient = self._patient if self.folder.kind == "archive" else None
        library: Library = self.kept.get(
            "library", lambda: open_library(folder, patient=patient, data=self.folder.data)
        )
        return library

    def case(self, number: int) -> Case:
        table = self.folder.table
        if upload := self._uploads.get(number):
            return upload
        if not 0 <= number < len(table):
            raise Missing("That case is no longer here.")
        return self._cases.get(number, lambda: table.loc[number].to_dict() | {"id": number})

    def stated(self, case: Case) -> dict[str, Any]:
        """What `predict` noted of a case that has a folder of its own."""
        return read_json(Path(case["results"], "slide.json")) if case["results"] else {}

    def open(self, case: Case) -> Slide:
        """Afresh. `slide` keeps it open."""
        own = case["mpp"] if case["mpp"] > 0 else self.folder.mpp
        return open_picture(Path(case["source"]), self.stated(case).get("mpp") or own)

    def slide(self, case: Case) -> Slide:
        return self._slides.get(case["source"], lambda: self.open(case))

    def tile_side(self, slide: Slide) -> int:
        """Of the model's tiles, in this slide's level-0 pixels."""
        from eosin.workflows.slides.slide_features import require_scale

        size, mpp = require_scale(self.model, slide.path)
        return side_at_level0(size, mpp, slide.require_mpp())

    def own_box(self, case: Case) -> Box | None:
        """Where the case lies on its slide, if it is one tile of that."""
        if corner := tile_corner(case["name"]):
            side = self.tile_side(self.slide(case))
            return *corner, side, side
        return None

    def has_tiles(self, case: Case) -> bool:
        has_file = bool(case["results"]) and Path(case["results"], "tiles.csv").is_file()
        return has_file and case["status"] != NO_TISSUE

    def heat(self, case: Case) -> Heat | None:
        path = Path(case["results"], "tiles.csv")
        return self._heat.get(path, lambda: Heat(path)) if self.has_tiles(case) else None

    def outline_names(self, case: Case) -> list[str]:
        folder = case["results"]
        if self.folder.segments and not folder:
            # Outlining a whole slide is a job for `predict`.
            return [TRUTH] if is_slide(Path(case["source"])) else [OBJECTS, TRUTH]
        return [name for name in OUTLINES if folder and Path(folder, f"{name}.geojson").is_file()]

    def outlines(self, case: Case, name: str) -> Outlines:
        if name not in self.outline_names(case):
            raise Missing(f"This case has no {name}.")
        if not case["results"]:
            return self._outlines.get((case["id"], name), lambda: self._outline_now(case, name))
        path = Path(case["results"], f"{name}.geojson")
        return self._outlines.get(path, lambda: Outlines.read(path))

    def _outline_now(self, case: Case, name: str) -> Outlines:
        from eosin.viewer.segmented import true_objects
        from eosin.workflows.segmenting.objects import outline

        image, mpp = Path(case["source"]), self.slide(case).mpp
        if name == TRUTH:
            return Outlines.of(true_objects(image, mpp, self.folder.summary["kind"]), image)
        return Outlines.of(outline(self.model, image, mpp=mpp), image)

    def add_upload(self, file: Path, name: str) -> Case:
        """Predict a file that lies alone in a temporary folder. It becomes a case for a while."""
        from eosin.workflows.predict import predict

        out = file.parent / "results"
        if self.folder.kind == "archive":
            table = read_folder(file).table
        else:
            row = predict(self.model, [file], out, mpp=self.folder.mpp).iloc[0]
            if row["status"] == FAILED:
                raise EosinError(f"{name}: {row['error'].removeprefix(f'{file}: ')}")
            table = read_folder(out).table
        case: Case = table.loc[0].to_dict() | {"name": name, "part": "upload"}
        self.open(case)
        with self._lock:
            case["id"] = max(self._uploads, default=len(self.folder.table)) + 1
            self._uploads[case["id"]] = case
            if len(self._uploads) > KEPT_UPLOADS:
                oldest = self._uploads.pop(min(self._uploads))
                shutil.rmtree(Path(oldest["source"]).parent, ignore_errors=True)
        return case
