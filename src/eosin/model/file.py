"""The model file: a zip of a JSON manifest, arrays and ONNX graphs.

Nothing in it is executed or unpacked to disk, and only catalog names are resolved.
"""

import hashlib
import io
import json
import math
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import eosin
from eosin.core.arrays import PathLike
from eosin.core.atomic import atomic
from eosin.core.errors import EosinError
from eosin.io.files import is_path
from eosin.io.layout import model_file
from eosin.learn.bags.pooling import as_bags
from eosin.model.catalog import make_step
from eosin.model.model import Model
from eosin.runtime.graphs import check_graph

FORMAT = 1
MANIFEST = "manifest.json"
MANIFEST_SUM = "manifest.sha256"
MAX_MODEL_BYTES = 4_000_000_000
MAX_MANIFEST_BYTES = 50_000_000
MAX_MEMBERS = 10_000
MAX_COMPRESSION = 100


def save(model: Model, path: PathLike) -> None:
    """Write a model as a `.eosin` file, which replaces any at `path`."""
    members: dict[str, bytes] = {}
    steps = model.settings()
    for role, entries in steps.items():
        for number, (entry, step) in enumerate(zip(entries, model.role(role), strict=True)):
            entry["state"] = {}
            for key, value in step.state.items():
                name = f"{role}/{number}/{key}.{'onnx' if isinstance(value, bytes) else 'npy'}"
                members[name] = value if isinstance(value, bytes) else _array_bytes(value)
                entry["state"][key] = name
            # A local path may hold a person's name, and the weights are in the file anyway.
            if "source" in entry and is_path(entry["source"]):
                entry["source"] = Path(entry["source"]).name
    manifest = {
        "format": FORMAT,
        "eosin": eosin.__version__,
        "recipe": model.recipe,
        "classes": model.classes,
        "copies": model.copies,
        "about": dict(model.about),
        "steps": steps,
        "sha256": {name: _sum(content) for name, content in members.items()},
    }
    text = json.dumps(manifest, indent=1).encode()
    with atomic(Path(path)) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in {MANIFEST: text, MANIFEST_SUM: _sum(text).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def load(path: PathLike) -> Model:
    """Open a `.eosin` file, or the one in a run's folder."""
    file = model_file(Path(path))
    if not file.is_file():
        raise EosinError(f"The model {file} does not exist. 'eosin train' writes RUN/model.eosin.")
    try:
        with zipfile.ZipFile(file) as archive:
            _check_sizes(archive, file.stat().st_size)
            text = archive.read(MANIFEST)
            manifest = json.loads(text)
            if manifest["format"] <= FORMAT:
                if _sum(text).encode() != archive.read(MANIFEST_SUM):
                    raise ValueError("the manifest fails its checksum")
                return _read_model(manifest, archive)
    except Exception as error:  # Whatever a damaged or foreign file makes the readers raise.
        raise EosinError(
            f"{file} is damaged or is not an Eosin model ({str(error).rstrip('.')}). Copy it again "
            "or retrain it; if a newer Eosin made it, upgrade."
        ) from error
    raise EosinError(
        f"{file} was made by a newer Eosin (format {manifest['format']}; this one reads up to "
        f"{FORMAT}). Upgrade Eosin."
    )


def saved_at(model: Model | PathLike) -> str | None:
    """Where a model that a verb was given can be found again, if it is a file or a run."""
    if isinstance(model, Model) or not model_file(Path(model)).is_file():
        return None
    return str(Path(model).resolve())


def _sum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _array_bytes(array: Any) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _read_array(content: bytes) -> Any:
    # np.load would reserve whatever size the header claims.
    buffer = io.BytesIO(content)
    np.lib.format.read_magic(buffer)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(buffer)
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds an array of {dtype}")
    flat = np.frombuffer(content, dtype, math.prod(shape), buffer.tell())
    return flat.reshape(shape, order="F" if fortran else "C").copy(order="K")


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    members = archive.infolist()
    total = sum(member.file_size for member in members)
    if len(members) > MAX_MEMBERS or total > min(MAX_MODEL_BYTES, MAX_COMPRESSION * file_size):
        raise ValueError(f"it would unpack to {total:,} bytes in {len(members):,} parts")
    if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise ValueError("its manifest is over 50 MB")
    # Other methods unpack a whole block before its declared size is checked.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("it uses an unknown compression")


def _read_model(manifest: dict[str, Any], archive: zipfile.ZipFile) -> Model:
    unread = dict(manifest["sha256"])

    def member(name: str) -> Any:
        with archive.open(name) as stream:
            content = stream.read(archive.getinfo(name).file_size)
        # Each is read once, or a short manifest could ask for one large member many times.
        if _sum(content) != unread.pop(name):
            raise ValueError(f"{name} fails its checksum")
        if name.endswith(".onnx"):
            check_graph(content)
            return content
        return _read_array(content)

    steps = {}
    for role, entries in manifest["steps"].items():
        fitted = []
        for entry in entries:
            state = {key: member(name) for key, name in entry.pop("state").items()}
            fitted.append(replace(make_step(role, entry.pop("name"), entry), state=state))
        steps[role] = tuple(fitted)
    classes = tuple(map(str, manifest["classes"]))
    model = Model(str(manifest["recipe"]), steps, classes, manifest["copies"], manifest["about"])
    if classes and not model.segments:
        _rehearse(model)
    return model


def _rehearse(model: Model) -> None:
    """Parts that do not fit together fail here, and not in the middle of a user's images."""
    row = np.zeros((1, len(model.columns)), np.float32)
    probabilities = model.head.probabilities(as_bags(row) if model.role("pooling") else row)
    model.head.decision.decide(probabilities)
    if probabilities.shape != (1, len(model.classes)):
        raise ValueError("its classes are not those of its classifier")
