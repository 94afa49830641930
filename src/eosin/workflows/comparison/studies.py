"""Studies: TOML files that name the recipes, grid and protocol of one comparison."""

from dataclasses import dataclass, field, replace
from typing import Any

from eosin.core.arrays import PathLike
from eosin.core.errors import EosinError, did_you_mean
from eosin.model.recipe import FOLDER as RECIPES
from eosin.model.recipe import find_toml, read_toml

FOLDER = RECIPES.with_name("studies")
KINDS = {"summary": str, "recipes": list, "grid": dict, "split": str, "folds": int}
WORDS = {str: "text", list: "a list", dict: "a table of lists", int: "a whole number"}


@dataclass(frozen=True)
class Study:
    summary: str = ""
    recipes: list[str] = field(default_factory=list)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    split: str | None = None
    folds: int | None = None


def load_study(study: PathLike) -> Study:
    """A shipped study by its name, or a file, whose recipe files lie relative to it."""
    path = find_toml(study, FOLDER, "study")
    written = read_toml(path)
    for key, value in written.items():
        if key not in KINDS:
            raise EosinError(f"Study {study}: '{key}' is not a key. {did_you_mean(key, KINDS)}")
        if type(value) is not KINDS[key]:
            raise EosinError(f"Study {study}: '{key}' is {value!r}. Give {WORDS[KINDS[key]]}.")
    names = map(str, written.get("recipes", []))
    recipes = [
        str(path.parent / name) if name.lower().endswith(".toml") else name for name in names
    ]
    return replace(Study(**written), recipes=recipes, grid=_flat(written.get("grid", {})))


def _flat(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `classifier.k = [1, 5]` as a table inside a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
