"""Time every feature, as a command and from Python, on a small input and on ten times as much.

It prints a Markdown table. Each figure is one run, in a new process, with a cache that holds the
weights and nothing else. A command is timed from start to exit, a Python call after its import.
Peers are timed in both ways, and each ratio is the fastest peer's time over Eosin's.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.client import HTTPConnection
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from urllib.parse import urlsplit

from stopwatch import cold_cache, eosin_command, measure, measure_peer

HERE = Path(__file__).parent
GROWTH = 10

DRAWN = {
    "tiles": (100, "tiles"),
    "new_tiles": (100, "tiles"),
    "query": (0, None),
    "fields": (1, "fields"),
    "slide": (5, "Mpx"),
    "tables": (100, "patients"),
}
"""The functions of `inputs.py`, each with its small amount and its unit."""

MADE = {
    "run": ("tiles", ["train", "{tiles}"]),
    "map": ("slide", ["predict", "{run}", "{slide}/slide.tif"]),
}
"""Inputs that Eosin makes, each with the drawn input that sets its size."""

PEERS = {
    "timm": "timm, scikit-optimize",
    "torchstain": "torchstain",
    "tiatoolbox": "TIAToolbox",
    "lazyslide": "LazySlide",
    "histomicstk": "HistomicsTK",
}
"""Each option for an interpreter, and what that must have."""


def first_screen(link):
    """Ask for what a browser first shows of a slide: its page, and 8 by 8 tiles at most."""
    link = urlsplit(link)
    connection = HTTPConnection(link.netloc)

    def get(path):
        connection.request("GET", link.path + path)
        response = connection.getresponse()
        if response.status != 200:
            raise ChildProcessError(f"{path}: {response.status} {response.read()}")
        return response.read()

    get("")
    get("api/cases")
    side = max(json.loads(get("api/cases/0"))["size"])
    level = ((side - 1) // 2048).bit_length()
    for x, y in product(range(-(-side // (256 << level))), repeat=2):
        get(f"api/cases/0/tiles/{level}/{x}/{y}")


@dataclass(frozen=True)
class Row:
    name: str
    words: list[str]
    """The verb and its arguments. `{name}` is an input; the last such gives the row's size."""
    options: dict = field(default_factory=lambda: {"out": "{out}"})
    """As Python takes them."""
    peers: tuple[str, ...] = ()
    """Jobs of `peers.py`, which are given the last argument."""
    slow_peers: bool = False
    """They take minutes, and run only with --slow-peers."""
    cached: bool = False
    """The cache starts as `run` left it."""
    client: Callable[[str], None] | None = None


OUT = {"out": "{out}"}
SCALE = OUT | {"mpp": 0.5}
SIX = OUT | {"settings": ["classifier=bayesian-svm,softmax,knn,random-forest,xgboost,mlp"]}
SLIDE = "{slide}/slide.tif"
ROWS = [
    Row("train", ["train", "{tiles}"], SCALE, ("timm_train",), slow_peers=True),
    Row("train-cached", ["train", "{tiles}"], SCALE, cached=True),
    Row("compare-cached", ["compare", "{tiles}"], SIX | SCALE, cached=True),
    Row("audit", ["audit", "{tiles}"], SCALE),
    Row("evaluate", ["evaluate", "{run}", "{new_tiles}"], SCALE),
    Row("predict", ["predict", "{run}", "{new_tiles}"], SCALE),
    Row("predict-slide", ["predict", "{run}", SLIDE]),
    Row("embed", ["embed", "{tiles}"], SCALE, ("timm_embed",)),
    Row(
        "embed-slide",
        ["embed", SLIDE],
        OUT | {"recipe": "resnet18"},
        ("lazyslide_embed", "tiatoolbox_embed"),
    ),
    Row("normalize", ["normalize", "{tiles}"], OUT, ("torchstain_normalize",)),
    Row("normalize-slide", ["normalize", SLIDE]),
    Row("nuclei", ["predict", "nuclei", "{fields}"], SCALE, ("histomicstk_nuclei",)),
    Row("nuclei-slide", ["predict", "nuclei", SLIDE]),
    Row("glands", ["predict", "glands", "{fields}"], SCALE),
    Row("similar", ["similar", "{run}", "{query}/0.png"], {"mpp": 0.5}),
    Row(
        "associate",
        ["associate", "{tables}/measurements.csv"],
        OUT | {"table": "{tables}/clinical.csv"},
    ),
    Row("view", ["view", "{map}"], {"browser": False}, client=first_screen),
]


class Inputs:
    """The inputs of one size, by name. Each is made when first asked for, and kept."""

    def __init__(self, work, factor):
        self.factor, self.folder = factor, work / f"times{factor:g}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.cache = self.folder / "cache"
        if not self.cache.exists():
            cold_cache(self.folder)

    def amount(self, name):
        return max(1, round(DRAWN[name][0] * self.factor))

    def describe(self, name):
        name = MADE[name][0] if name in MADE else name
        amount, unit = self.amount(name), DRAWN[name][1]
        return f"{amount:,} {unit.removesuffix('s') if amount == 1 else unit}"

    def __getitem__(self, name):
        path, done = self.folder / name, self.folder / f"{name}.done"
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            if name in DRAWN:
                measure(sys.executable, HERE / "inputs.py", name, path, str(self.amount(name)))
            else:
                words = self.fill(MADE[name][1])
                measure(*eosin_command(*words, "-o", path, "--mpp", "0.5"), cache=self.cache)
            done.touch()
        return path

    def fill(self, value, **more):
        """JSON values, with each `{name}` replaced by its path."""

        def path(match):
            return json.dumps(str(more.get(match[1]) or self[match[1]]))[1:-1]

        return json.loads(re.sub(r"\{(\w+)\}", path, json.dumps(value)))


def as_command(words, options):
    flags = []
    for key, value in options.items():
        flag = "set" if key == "settings" else key.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            flags += [f"--{flag}={one}" for one in (value if isinstance(value, list) else [value])]
    return eosin_command(*words, *flags)


def as_python(words, options):
    return sys.executable, HERE / "stopwatch.py", json.dumps([words[0], words[1:], options])


def compiled_since(moment):
    package = Path(find_spec("eosin").origin).parent
    return any(path.stat().st_mtime > moment for path in package.rglob("*.nbi"))


def time_eosin(row, inputs, face, again=True):
    with tempfile.TemporaryDirectory() as folder:
        command = face(*inputs.fill([row.words, row.options], out=Path(folder, "out")))
        if row.cached:
            cache = inputs["run"].with_name("cache")
            cache = shutil.copytree(cache, Path(folder, "cache"), symlinks=True)
        else:
            cache = cold_cache(folder)
        start = time.time()
        cost = measure(*command, cache=cache, client=row.client)
    # Numba compiles once for each installation, which is no part of the job.
    return time_eosin(row, inputs, face, False) if again and compiled_since(start) else cost


def cells(row, inputs, interpreters):
    def figures(seconds, cost):
        return f"{seconds:.2f} / {cost.cpu:.1f} / {cost.megabytes:,.0f}"

    command, call = (time_eosin(row, inputs, face) for face in (as_command, as_python))
    size = inputs.describe(re.findall(r"\{(?!query)(\w+)\}", " ".join(row.words))[-1])
    own = [row.name, size, figures(command.wall, command), figures(call.call, call)]
    peers = {
        PEERS[name]: measure_peer(interpreters[name], job, inputs.fill(row.words[-1]))
        for job in row.peers
        if interpreters.get(name := job.split("_")[0])
    }
    if not peers:
        return [*own, "", "", ""]
    name, peer = min(peers.items(), key=lambda item: item[1].wall)
    quickest_call = min(cost.call for cost in peers.values())
    ratios = f"{peer.wall / command.wall:.1f} / {quickest_call / call.call:.1f}"
    return [*own, name.split(",")[0], figures(peer.wall, peer), ratios]


def model_rows(run):
    """For a trained model, such as a segmenter, that takes images and slides."""
    name, file = run.name, str(run)
    return [
        Row(name, ["predict", file, "{fields}"], SCALE),
        Row(f"{name}-slide", ["predict", file, SLIDE]),
    ]


def main(given, rows, work):
    """Whether every row ran."""

    def show(line):
        print(f"| {' | '.join(line)} |", flush=True)

    measure(*eosin_command("fetch", "resnet18"))
    sizes = [Inputs(work, given.scale * factor) for factor in (1, GROWTH)]
    heads = ["Job", "Input", "Command", "Python", "Fastest peer", "Its command", "Times faster"]
    print("Wall s / CPU s / peak MB. Times faster: as a command / as a call.\n")
    show(heads)
    show(["---"] * len(heads))
    is_whole = True
    for row, inputs in product(rows, sizes):
        try:
            show(cells(row, inputs, {} if row.slow_peers and not given.slow_peers else vars(given)))
        except ChildProcessError as error:
            print(error, file=sys.stderr)
            is_whole = False
    return is_whole


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    names = ", ".join(row.name for row in ROWS)
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help=f"Of: {names}.")
    parser.add_argument("--scale", type=float, default=1, help="Multiply every size by this.")
    parser.add_argument("--work", type=Path, help="Keep the inputs here, for the next time.")
    parser.add_argument(
        "--run", nargs="+", default=[], type=Path, help="Add rows RUN and RUN-slide for its model."
    )
    parser.add_argument("--slow-peers", action="store_true", help="Also those that take minutes.")
    for option, needs in PEERS.items():
        parser.add_argument(f"--{option}", metavar="PYTHON", help=f"It has {needs}.")
    arguments = parser.parse_args()
    every = ROWS + [row for run in arguments.run for row in model_rows(run.absolute())]
    if unknown := set(arguments.only) - {row.name for row in every}:
        parser.error(f"no row is named {', '.join(sorted(unknown))}")
    chosen = [row for row in every if row.name in arguments.only or not arguments.only]
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(arguments, chosen, (arguments.work or Path(scratch)).absolute()))
