"""Make one input of `everything.py`: `inputs.py NAME PATH AMOUNT`. All are drawn, from seeds."""

import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from assemble import assemble
from PIL import Image

from eosin.core.synthetic import KINDS, draw_tissue
from eosin.runtime.parallel import parallel_map

TILE, FIELD, PATIENTS, MEASUREMENTS = 150, 600, 10, 200
WRONG_LABELS = 0.1
"""Drawn classes are easier than real ones, which would flatter the classifiers and the audit."""


def tiles(folder, count, first=100):
    def draw(number):
        rng, patient = np.random.default_rng([first, number]), first + number % PATIENTS
        kind = KINDS[number // PATIENTS % len(KINDS)]
        label = rng.choice(KINDS) if rng.random() < WRONG_LABELS * 3 / 2 else kind
        path = folder / f"patient{patient}" / label / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draw_tissue(kind, TILE, number, patient)).save(path, quality=90)

    list(parallel_map(draw, range(count)))


def new_tiles(folder, count):
    tiles(folder, count, first=200)


def query(folder, _):
    folder.mkdir()
    Image.fromarray(draw_tissue("tumour", TILE, 0, 500)).save(folder / "0.png")


def fields(folder, count):
    folder.mkdir()
    for number in range(count):
        rgb = draw_tissue(KINDS[number % len(KINDS)], FIELD, number, 300 + number)
        Image.fromarray(rgb).save(folder / f"{number}.png")


def slide(folder, megapixels):
    folder.mkdir()
    bank = {k: np.array([draw_tissue(k, TILE, n, 400) for n in range(40)]) for k in KINDS}
    assemble(bank, folder / "slide.tif", round(1000 * math.sqrt(megapixels)))


def tables(folder, count):
    folder.mkdir()
    rng, patients = np.random.default_rng(0), pd.Index(map("p{}".format, range(count)))
    values = pd.DataFrame(rng.normal(size=(count, MEASUREMENTS)), patients).add_prefix("m")
    clinical = {
        "age": 60 + 10 * rng.normal(size=count) + 3 * values["m0"],
        "sex": rng.choice(["f", "m"], count),
        "site": rng.choice(["left", "right", "rectum"], count),
        "stage": rng.choice(["I", "II", "III", "IV"], count),
        "os_months": rng.exponential(40 * np.exp(values["m1"] / 2)).round(1),
        "os_event": rng.integers(2, size=count),
    }
    values.to_csv(folder / "measurements.csv", index_label="patient")
    pd.DataFrame(clinical, patients).to_csv(folder / "clinical.csv", index_label="patient")


if __name__ == "__main__":
    name, path, amount = sys.argv[1:]
    globals()[name](Path(path), int(amount))
