"""The audit's accuracy and cost.

    python benchmarks/audit.py DATA [copies] [changes] [strangers] [growth] [time]

DATA holds lc25000-colon (with lc25000-colon-sources.csv), kather2016, idc and glas. `time` needs
the encoder in the cache, where any earlier `train` leaves it.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from stopwatch import cold_cache

import eosin
from eosin.core.arrays import Pixels
from eosin.runtime.parallel import count_workers
from eosin.workflows import train as training
from eosin.workflows.auditing import findings
from eosin.workflows.auditing.fingerprints import recognise, remember
from eosin.workflows.auditing.survey import Surveyor, survey

TRIALS = 40
rng = np.random.default_rng(2)


def count_pairs(*ids: np.ndarray) -> int:
    sizes = pd.DataFrame(dict(enumerate(ids))).value_counts().to_numpy()
    return int((sizes * (sizes - 1) // 2).sum())


def copies(data: Path) -> None:
    """Pairs of LC25000 images from one field. The halves take the sorted fields by turns."""
    truth = pd.read_csv(data / "lc25000-colon-sources.csv")
    half = pd.factorize(truth["source"], sort=True)[0] % 2
    for name, part in {"first": truth[half == 0], "second": truth[half == 1], "all": truth}.items():
        groups = survey([data / "lc25000-colon" / image for image in part["image"]]).groups
        fields = part["source"].to_numpy()
        right = count_pairs(fields, groups)
        recall, precision = right / count_pairs(fields), right / count_pairs(groups)
        print(
            f"LC25000, {name}: {len(part)} images, recall {recall:.3f}, precision {precision:.3f}"
        )


def turn(rgb: Pixels) -> Pixels:
    size = rgb.shape[1::-1]
    move = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.uniform(0, 360), 1)
    return cv2.warpAffine(rgb, move, size)


def crop(rgb: Pixels, share: float) -> Pixels:
    height, width = (int(side * share) for side in rgb.shape[:2])
    y, x = rng.integers(rgb.shape[0] - height + 1), rng.integers(rgb.shape[1] - width + 1)
    return rgb[y : y + height, x : x + width]


def overlapping(rgb: Pixels, share: float) -> tuple[Pixels, Pixels]:
    side = int(rgb.shape[1] / (2 - share))
    return rgb[:side, :side], rgb[:side, -side:]


def jpeg(rgb: Pixels, quality: int) -> Pixels:
    return cv2.imdecode(cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, quality))[1], 1)


CHANGES: dict[str, Callable[[Pixels], tuple[Pixels, Pixels]]] = {
    "flipped": lambda rgb: (rgb, np.rot90(rgb)[::-1]),
    "turned": lambda rgb: (rgb, turn(rgb)),
    "halved": lambda rgb: (
        rgb,
        cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    ),
    "224 px": lambda rgb: (rgb, cv2.resize(rgb, (224, 224))),
    "JPEG 30": lambda rgb: (rgb, jpeg(rgb, 30)),
    "crop 80%": lambda rgb: (rgb, crop(rgb, 0.8)),
    "crop 50%": lambda rgb: (rgb, crop(rgb, 0.5)),
    "overlap 50%": partial(overlapping, share=0.5),
    "overlap 25%": partial(overlapping, share=0.25),
}


def changes(data: Path) -> None:
    """Copies planted in a whole data set, and fingerprints of one half tried on the rest."""
    for name in ("kather2016", "idc", "glas"):
        paths = eosin.read_cohort(data / name, labelled=False).paths
        whole = survey(paths)
        rows = rng.permutation(np.flatnonzero(~whole.table["blank"]))
        trials = min(TRIALS, len(rows) // len(CHANGES))
        kinds = np.repeat(list(CHANGES), trials)
        made = (CHANGES[k](eosin.read_image(paths[r])) for k, r in zip(kinds, rows, strict=False))
        planted = [np.ascontiguousarray(rgb) for pair in made for rgb in pair]
        mixed = survey([*planted, *(paths[row] for row in rows[len(kinds) :])])
        first, second = mixed.groups[: len(planted)].reshape(-1, 2).T
        model = remember(eosin.load_recipe("default"), mixed.glances[: len(planted) : 2])
        known = recognise(model, mixed.glances[1 : len(planted) : 2])
        table = pd.DataFrame({"grouped": first == second, "fingerprint": known})
        print(name, trials, "each\n", table.groupby(kinds, sort=False).mean().round(2))
        model = remember(model, whole.glances[::2])
        print("new images taken for training images:", recognise(model, whole.glances[1::2]).sum())


def strangers(data: Path) -> None:
    for name in ("kather2016", "idc"):
        cohort = eosin.read_cohort(data / name)
        patients = cohort.table["patient"].groupby(survey(cohort.paths).groups).transform("nunique")
        print(f"{name}: {(patients > 1).sum()} of {len(cohort)} grouped with another patient's")


def cost(data: Path) -> None:
    """The wall time of one `train` with empty caches, and of the audit's calls inside it."""
    spent: dict[str, list[float]] = {}

    def timed(owner: object, name: str) -> None:
        call = getattr(owner, name)

        def wrapper(*arguments: object) -> object:
            start = time.perf_counter()
            result = call(*arguments)
            spent.setdefault(name, []).append(time.perf_counter() - start)
            return result

        setattr(owner, name, wrapper)

    for name in ("start_survey", "audit_rows", "remember"):
        timed(training, name)
    timed(Surveyor, "observe")
    timed(findings.Examination, "findings")
    timed(findings, "audit_section")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EOSIN_CACHE"] = str(cold_cache(folder))
        start = time.perf_counter()
        eosin.train(data / "kather2016", Path(folder) / "run")
        whole = time.perf_counter() - start
    parts = {name: sum(times) for name, times in spent.items()}
    parts["observe"] /= count_workers()  # It runs in every thread of the feature pass.
    audit = sum(parts.values())
    print({name: round(seconds, 2) for name, seconds in parts.items()})
    print(f"train {whole:.1f} s, of which audit {audit:.1f} s: adds {audit / (whole - audit):.0%}")


def growth(data: Path) -> None:
    """CPU time for distinct images, each a blend of four 50 px patches."""
    patches = [*map(eosin.read_image, eosin.read_cohort(data / "idc").paths)]
    patches = [rgb for rgb in patches if rgb.shape == (50, 50, 3)]

    def blend(*rows: int) -> tuple[Pixels, None]:
        return (sum(np.rot90(patches[r], r % 4) // 8 for r in rows) * 2).astype(np.uint8), None

    for size in (2_000, 20_000):
        sources = [partial(blend, *rows) for rows in rng.integers(len(patches), size=(size, 4))]
        start = time.process_time()
        survey(sources, 1)
        print(f"{size:,} images: {time.process_time() - start:.1f} CPU-seconds")


if __name__ == "__main__":
    parts = {f.__name__: f for f in (copies, changes, strangers, growth)} | {"time": cost}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
