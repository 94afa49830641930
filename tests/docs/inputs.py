"""The files that the manual's examples name, drawn very small."""

import shutil

import numpy as np
import pandas as pd
from docs.pages import ROOT
from scipy.ndimage import find_objects
from segment import drawn
from slide_files import glass, write_tiff
from volume_files import draw_scan, draw_scans, write_nifti

from eosin.core.synthetic import draw_tissue
from eosin.io.images import encode_image
from eosin.workflows.demo import draw_cohort

PATIENTS = [f"synthetic-{number:02}" for number in range(1, 9)]
TRAINED = {
    "gland-run": "unet-instances.eosin",
    "detector": "faster-rcnn.eosin",
    "scan-run": "unet3d.eosin",
}
"""Stored networks stand in for those whose training is only parsed."""


def write_png(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_image(picture))


def lay_out(folder):
    draw_cohort(folder / "images", range(1, 9), 1, side=64)
    draw_cohort(folder / "external", range(11, 13), 1, side=64)
    for name, kind in {"a": "tumour", "b": "normal"}.items():
        write_png(folder / f"new/{name}.png", draw_tissue(kind, 96, 50, 3))

    rgb = glass(1056)
    rgb[300:748, 300:748] = draw_tissue("tumour", 448, 0, 1, pure=True)
    shutil.copy(write_tiff(folder / "slides/case1.tif", rgb), folder / "slide.svs")

    for seed in range(4):
        rgb, mask = drawn.nuclei(seed, across=3)
        write_png(folder / f"outlined/images/{seed}.png", rgb)
        write_png(folder / f"outlined/masks/{seed}.png", mask.astype(np.uint8))
    np.save(folder / "theirs.npy", mask)

    for seed in range(2):
        rgb, mask = drawn.nuclei(seed, across=3)
        write_png(folder / f"boxed-test/{seed}.png", rgb)
        boxes = [(x.start, y.start, x.stop, y.stop) for y, x in find_objects(mask)]
        table = pd.DataFrame(boxes, columns=["xmin", "ymin", "xmax", "ymax"])
        table.to_csv(folder / f"boxed-test/{seed}.csv", index=False)
    write_nifti(draw_scan(0)[0], folder / "new-scans/a.nii.gz")
    draw_scans(folder / "test-scans", [1, 2])
    for name, stored in TRAINED.items():
        (folder / name).mkdir()
        shutil.copy(ROOT / "tests/stored/0.2.0" / stored, folder / name / "model.eosin")

    patients, rng = pd.DataFrame({"patient": PATIENTS}), np.random.default_rng(0)
    clinical = patients.assign(stage=["I", "II", "III", "IV"] * 2, months=rng.permutation(8) + 1)
    clinical.assign(status=[2, 2, 2, 1] * 2).to_csv(folder / "clinical.csv", index=False)
    patients.assign(stroma=rng.random(8)).to_csv(folder / "ratios.csv", index=False)
    paths = sorted(path.relative_to(folder / "images") for path in folder.glob("images/*/*/*"))
    labels = pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
    labels.to_csv(folder / "labels.csv", index=False)
    (folder / "weights.pt").touch()
    return folder
