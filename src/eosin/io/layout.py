"""The files of Eosin's output folders, which one verb writes and others read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

MODEL_FILE = "model.eosin"
METRICS_FILE = "metrics.json"
PREDICTIONS_FILE = "predictions.csv"
REPORT_FILE = "report.html"
VALIDATION_FILE = "validation.csv"
"""The held-out predictions of a run whose `predictions.csv` is of a test set."""
CASES_FILE = "cases.safetensors"
ABOUT_FILE = "about.json"
FEATURES_FILE = "features.csv"
ENCODER_FILE = "encoder.eosin"
COMPARISON_FILE = "comparison.csv"
BEST_FOLDER = "best"
"""The run of a comparison's winner."""

RESULT_FILES = (METRICS_FILE, PREDICTIONS_FILE, REPORT_FILE)
OPTIONAL_FILES = (VALIDATION_FILE, CASES_FILE)
RUN_FILES = (MODEL_FILE, *OPTIONAL_FILES, *RESULT_FILES)


def model_file(path: Path) -> Path:
    """A run's folder stands for its model."""
    return path / MODEL_FILE if path.is_dir() else path


def write_summary(summary: Mapping[str, Any], path: Path) -> None:
    path.write_text(json.dumps(summary, indent=1, allow_nan=False))


def write_report(page: str, folder: Path) -> None:
    # A file's name need not be valid Unicode.
    (folder / REPORT_FILE).write_text(page, encoding="utf-8", errors="replace")
