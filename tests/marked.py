"""Drawn images with masks, types and points, and networks small enough to learn them in seconds."""

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from eosin.io.masks import write_mask

BACKGROUND = (232, 180, 212)
COLOURS = {1: (70, 40, 130), 2: (170, 70, 60)}
TINY = {"source": "timm/test_resnet", "scratch": True, "epochs": 8, "crop": 64, "rate": 0.01}
TINY = {f"segmenter.{key}": value for key, value in (TINY | {"jitter": 0.05}).items()}


def field(seed, side=96, step=48, touching=True):
    """Discs of two colours, in touching pairs. Gives the image, its mask and its map of types."""
    rng = np.random.default_rng(seed)
    mask, types = np.zeros((2, side, side), np.int32)
    for corner in np.ndindex(side // step, side // step):
        centre, angle = (np.add(corner, 0.5) * step + rng.uniform(-4, 4, 2)), rng.uniform(0, 7)
        apart = 7.5 * np.array([np.cos(angle), np.sin(angle)])
        kind = int(rng.integers(1, 3))
        for place in (centre + apart, centre - apart)[: 1 + touching]:
            cv2.circle(mask, place.astype(int).tolist(), 8, int(mask.max()) + 1, -1)
            cv2.circle(types, place.astype(int).tolist(), 8, kind, -1)
    # Fields with the same layout would be taken for copies of each other.
    mask, types = np.roll([mask, types], rng.integers(-7, 8, 2), (1, 2))
    rgb = np.array([BACKGROUND, *COLOURS.values()])[types] + rng.normal(0, 4, (side, side, 3))
    rgb += cv2.resize(rng.normal(0, 12, (side // 6, side // 6)), (side, side))[..., None]
    return cv2.GaussianBlur(rgb, (0, 0), 0.7).clip(0, 255).astype(np.uint8), mask, types


def write_fields(folder, truth, seeds=range(10)):
    """`truth` is 'instances' (with types/), 'classes', 'binary' or 'points'."""
    for seed in seeds:
        rgb, mask, types = field(seed, touching=truth == "instances")
        name = f"patient{seed // 2}_{seed}"
        for part in ("images", "points" if truth == "points" else "masks"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rgb).save(folder / "images" / f"{name}.png")
        if truth == "points":
            rows = [(*np.argwhere(mask == n).mean(0)[::-1] + 0.5, n) for n in np.unique(mask)[1:]]
            table = pd.DataFrame(rows, columns=["x", "y", "label"])
            table["label"] = [("", "Purple", "red")[types[mask == n][0]] for n in table["label"]]
            table.to_csv(folder / "points" / f"{name}.csv", index=False)
            continue
        values = {"instances": mask, "classes": types, "binary": 255 * (mask > 0)}[truth]
        write_mask(values, folder / "masks" / f"{name}.png")
        if truth == "instances":
            (folder / "types").mkdir(exist_ok=True)
            write_mask(types, folder / "types" / f"{name}.png")
    return folder
