"""Validated cancer classifiers from labelled H&E images. For research use."""

import importlib
import os
from typing import Any

__version__ = "0.2.0"

# These libraries report usage by default, and read their switch once, as they load.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1"
)

# Names load on first use, so that `eosin --help` does not wait for the numerical libraries.
_HOMES = {
    "EosinError": "core.errors",
    "Cohort": "core.cohort",
    "read_cohort": "io.cohort",
    "read_annotations": "io.annotations",
    "read_mask": "io.masks",
    "read_image": "io.images",
    "read_table": "io.tables",
    "BayesianSVC": "learn.bayesian_svc",
    "Model": "model.model",
    "load": "model.file",
    "save": "model.file",
    "load_recipe": "model.recipe",
    "Result": "workflows.common.results",
    "train": "workflows.train",
    "compare": "workflows.compare",
    "predict": "workflows.predict",
    "evaluate": "workflows.evaluate",
    "audit": "workflows.audit",
    "associate": "workflows.associate",
    "outline": "workflows.segmenting.objects",
    "embed": "workflows.embed",
    "normalize": "workflows.normalize",
    "predict_slide": "workflows.predict",
    "open_slide": "io.slide",
    "Slide": "io.slide",
    "find_tissue": "tiling.tissue",
    "similar": "workflows.similar",
    "open_library": "workflows.similar",
    "explain": "workflows.explain",
    "view": "viewer.server",
    "demo": "workflows.demo",
    "fetch": "workflows.fetch",
    "doctor": "workflows.about",
    "list_methods": "workflows.about",
}
_PACKAGES = ("features", "metrics", "segment", "stain")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"eosin.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"eosin.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'eosin' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES, "__version__"])
