"""Recipes: short TOML files that name a step, with any options, for each role."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from eosin.core.arrays import PathLike
from eosin.core.errors import EosinError, did_you_mean
from eosin.core.steps import Step
from eosin.io.files import is_path
from eosin.io.layout import MODEL_FILE
from eosin.model import catalog
from eosin.model.file import load
from eosin.model.model import JOINABLE, ROLES, Model

Settings: TypeAlias = Mapping[str, Any] | Iterable[str]
"""Changes to a recipe: `{"classifier.trials": 10}`, or `["classifier.trials=10"]`."""

FOLDER = Path(__file__).parent / "recipes"
MAX_RECIPE_BYTES = 1_000_000
CLASSIFIER_DEFAULTS = {
    "scale": "standard",
    "imbalance": "class-weights",
    "classifier": "bayesian-svm",
    "calibration": "softmax",
    "decision": "conformal",
    "familiarity": "nearest",
}
TRAINED = "finetune"
STAND_IN = "trained step"
REQUIRED = ("tiling", "scale", "classifier", "calibration", "decision")


def built_in() -> dict[str, str]:
    """Each shipped recipe's name and summary."""
    return {path.stem: read_toml(path)["summary"] for path in sorted(FOLDER.glob("*.toml"))}


def load_recipe(recipe: PathLike | Model = "default", settings: Settings = ()) -> Model:
    """The unfitted model that a recipe's name or file describes, with `settings` applied."""
    if isinstance(recipe, Model):
        if settings:
            raise EosinError("Settings apply to a recipe's name or file. Pass them to load_recipe.")
        return recipe
    if str(recipe) not in _names(FOLDER) and _is_trained(Path(recipe)):
        raise EosinError(
            f"{recipe} is a trained model, which cannot serve as a recipe or be changed by --set. "
            "Give a recipe's name or its .toml file."
        )
    path = find_toml(recipe, FOLDER, "recipe")
    written = read_toml(path)
    written.pop("summary", None)
    defaults = {"tiling": "grid"} | ({} if "segmenter" in written else CLASSIFIER_DEFAULTS)
    try:
        slots: dict[str, list[dict[str, Any]]] = {}
        copies: Any = 1
        for key, value in [*defaults.items(), *written.items(), *read_settings(settings)]:
            if key == "copies":
                copies = value
            else:
                _set(slots, key, value)
        return _assemble(path.stem, slots, copies, [role for role in REQUIRED if role in defaults])
    except EosinError as error:
        raise EosinError(f"Recipe {recipe}: {error}") from None


def rebuild(name: str, steps: Mapping[str, Sequence[Mapping[str, Any]]]) -> Model:
    """The unfitted model whose `steps` a `metrics.json` lists."""
    slots = {
        role: [{key: value for key, value in step.items() if key != "summary"} for step in listed]
        for role, listed in steps.items()
    }
    return _assemble(name, slots, 1, [])


def find_toml(given: PathLike, shipped: Path, noun: str) -> Path:
    """A user's own .toml file, or by its name one of those in the folder `shipped`."""
    if Path(given).suffix.lower() == ".toml":
        return Path(given)
    if str(given) not in (known := _names(shipped)):
        raise EosinError(f"There is no {noun} '{given}'. {did_you_mean(str(given), known)}")
    return shipped / f"{given}.toml"


def _names(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.toml"))


def _is_trained(path: Path) -> bool:
    return path.suffix == ".eosin" or is_path(str(path / MODEL_FILE))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_RECIPE_BYTES:
            raise EosinError("it is over 1 MB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise EosinError(f"The recipe {path} cannot be read: {error}. Check the file.") from error


def read_settings(settings: Settings) -> list[tuple[str, Any]]:
    """Each change as a key and a value."""
    if isinstance(settings, Mapping):
        return list(settings.items())
    pairs = []
    for setting in [settings] if isinstance(settings, str) else settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise EosinError(f"--set '{setting}' has no value. Write it as classifier.trials=10.")
        try:
            pairs.append((key, tomllib.loads(f"value = {text}")["value"]))
        except tomllib.TOMLDecodeError:
            pairs.append((key, text))
    return pairs


def _set(slots: dict[str, list[dict[str, Any]]], key: str, value: Any) -> None:
    """Apply `role`, `role.option` or `role.step.option`."""
    role, *rest = key.split(".")
    if role not in ROLES:
        raise EosinError(f"'{role}' is not a recipe key. {did_you_mean(role, (*ROLES, 'copies'))}")
    current = slots.get(role, [])
    if rest:
        chosen = [step for step in current if rest[:-1] in ([], [step["name"]])]
        if len(chosen) != 1:
            raise EosinError(
                f"'{key}' fits {len(chosen)} steps. Set {role}=NAME first, and if there are "
                f"several write {role}.NAME.{rest[-1]}."
            )
        chosen[0][rest[-1]] = value
        return
    if isinstance(value, str) and not is_path(value):
        value = value.split("+")
    steps = [_step(role, item, current) for item in (value if isinstance(value, list) else [value])]
    slots[role] = [step for step in steps if step["name"] != "none" or role == "scale"]


def _step(role: str, item: Any, current: list[dict[str, Any]]) -> dict[str, Any]:
    # Naming a step that the recipe already has keeps its options. A table starts afresh.
    if len(same := [old for old in current if old["name"] == item]) == 1:
        return dict(same[0])
    step = dict(item) if isinstance(item, Mapping) else {"name": item}
    if "name" not in step and len(current) == 1:
        return current[0] | step
    if role == "segmenter" and isinstance(item, str) and _is_trained(Path(item)):
        return _stand_in(item)
    if not isinstance(name := step.get("name"), str):
        raise EosinError(f"'{role}' is {item!r}. Give a step's name, as `eosin list` shows them.")
    if role != "encoder":
        return step
    known = {row.name: row for row in catalog.rows() if row.role == role}
    frozen = [row for row in known.values() if row.name != TRAINED]
    by_source = {row.options["source"]: row.name for row in frozen}
    if name not in known and ("/" in name or is_path(name)):
        step |= {"name": by_source.get(name, "pretrained"), "source": name}
    if [old["name"] for old in current] == [TRAINED] and step["name"] in set(known) - {TRAINED}:
        # Naming another network must not quietly turn fine-tuning off.
        options = known[step["name"]].options
        network = {k: v for k, v in options.items() if k not in ("layer", "scales", "mpp")}
        return current[0] | network | step | {"name": TRAINED}
    # How an image is shown to the network belongs to the protocol, so it outlasts the network.
    return {k: v for old in current[:1] for k, v in old.items() if k in ("scales", "root")} | step


def _stand_in(path: str) -> dict[str, Any]:
    """The segmenter of a trained model, to find the objects that 'morphology' measures."""
    model = load(path)
    step = model.role("segmenter")[0] if model.segments and not model.takes_volumes else None
    if step is None or step.gives != "masks" or not step.needs_scale or model.filters:
        raise EosinError(
            f"{path} cannot find nuclei or glands here. Give a model that was trained on masks, "
            "with a pixel size and with no colour step."
        )
    # Tuned settings leave no state, and only a step with one is used.
    return {"name": step.name, STAND_IN: step if step.state else step.with_state(tuned=True)}


def _assemble(
    name: str, slots: dict[str, list[dict[str, Any]]], copies: Any, required: list[str]
) -> Model:
    for role, entries in slots.items():
        if len(entries) > 1 and role not in JOINABLE and not all(STAND_IN in e for e in entries):
            raise EosinError(f"'{role}' takes one step, and has {len(entries)}.")
        if not entries and role in required:
            raise EosinError(f"'{role}' cannot be none.")
    if type(copies) is not int or not 1 <= copies <= 100:
        raise EosinError(f"'copies' is {copies!r}. Give a whole number from 1 to 100.")
    steps = {
        role: tuple(_make(role, entry) for entry in entries) for role, entries in slots.items()
    }
    model = Model(name, steps, copies=copies)
    if not model.role("segmenter", "encoder", "features"):
        raise EosinError("nothing describes the images. Set 'encoder' or 'features'.")
    if stand_ins := [step for step in model.role("segmenter") if step.state]:
        if len({step.kind == "nucleus" for step in stand_ins}) < len(stand_ins):
            raise EosinError("give at most one model of nuclei, and one of glands.")
        if not any(step.state for step in model.extractors):
            raise EosinError("a trained segmenter only serves the features of 'morphology'.")
    elif model.role("segmenter") and not model.segments:
        raise EosinError(
            "a 'segmenter' finds objects, and an 'encoder' or 'features' serve a classifier. Set "
            "one kind to none. To classify by objects, see the recipe 'morphology'."
        )
    return model


def _make(role: str, entry: dict[str, Any]) -> Any:
    name, trained = entry.pop("name"), entry.pop(STAND_IN, None)
    if not isinstance(trained, Step):
        return catalog.make_step(role, name, entry)
    return replace(catalog.make_step(role, name, trained.options | entry), state=trained.state)
