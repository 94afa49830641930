"""The arguments and options that commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeAlias

from typer import Argument, Option

Command: TypeAlias = Callable[..., None]

Data = Annotated[Path, Argument(metavar="DATA", help="A folder of images, searched at any depth.")]
Inputs = Annotated[list[Path], Argument(metavar="INPUT...", help="Images, slides or folders.")]
ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL", help="A .eosin file, a run's folder, or 'tissue', 'nuclei' or 'glands'."
    ),
]
Out = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write in.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in that folder.")]

Recipe = Annotated[str, Option(metavar="NAME|FILE.toml", help="See 'eosin list recipe'.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in classifier.trials=10."),
]

Adjustments = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="For an untrained recipe, as in segmenter.radius_um=4."
    ),
]

_SOURCE = "COLUMN|REGEX"
Patient = Annotated[
    str | None, Option(metavar=_SOURCE, help="A regex's first group is read from the path.")
]
By = Annotated[
    str | None, Option(metavar=_SOURCE, help="Also score each group, as in --by magnification.")
]

Mpp = Annotated[
    float | None, Option(metavar="X", help="Microns per pixel, for files that lack it.")
]
ModelMpp = Annotated[
    float | None,
    Option(metavar="X", help="The training images' scale, if the model does not know it."),
]


@dataclass
class Labelling:
    table: Annotated[
        Path | None, Option(metavar="FILE", help="CSV, TSV or Excel: a row per image.")
    ] = None
    label: Annotated[str | None, Option(metavar=_SOURCE, help="Default: the image's folder.")] = (
        None
    )
    patient: Patient = None
    site: Annotated[
        str | None, Option(metavar=_SOURCE, help="The hospital, laboratory or scanner.")
    ] = None


@dataclass
class Splitting:
    split: Annotated[
        str | None,
        Option(
            metavar="patient|site|image|holdout",
            help="What is held out. Default: patients, if known.",
        ),
    ] = None
    folds: Annotated[int | None, Option(metavar="K", help="The number of folds. Default: 5.")] = (
        None
    )
    seed: Annotated[int, Option(metavar="N", help="For folds, searches and augmentation.")] = 0


@dataclass
class Testing:
    test: Annotated[Path | None, Option(metavar="DATA", help="An external test set.")] = None
    test_table: Annotated[
        Path | None, Option(metavar="FILE", help="Its table, if not that of --table.")
    ] = None


@dataclass
class Slides:
    model_mpp: ModelMpp = None
    as_slides: Annotated[bool, Option("--as-slides", help="Cut plain images into tiles too.")] = (
        False
    )
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send slides to this Dask scheduler.")
    ] = None


@dataclass
class Running:
    mpp: Mpp = None
    device: Annotated[str, Option(metavar="auto|cpu|cuda", help="Where networks run.")] = "auto"
    workers: Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")] = None
    overwrite: Overwrite = False


def with_options(*groups: type) -> Callable[[Command], Command]:
    """Give a command the fields of each group as options, which arrive as its `**options`.

    They are named as the verbs' keywords are. Typer has no way of its own to share options.
    """

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        shared = (p for group in groups for p in inspect.signature(group).parameters.values())
        parameters = [*own, *shared]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate
