"""Nuclei and glands: accuracy with the default settings, and time beside HistomicsTK.

Usage: python benchmarks/morphology.py DATA accuracy [train]
       python benchmarks/morphology.py DATA speed PEER_PYTHON
DATA holds monuseg/, consep/ and glas/. Settings are chosen with 'train', never without.
"""

import sys
import time
from pathlib import Path

import numpy as np
from beside import run
from peers import histomicstk_steps

PASSES = 2


def pairs(images, mask_of):
    from PIL import Image

    from eosin import read_image

    return [(read_image(path), np.array(Image.open(mask_of(path)))) for path in sorted(images)]


def nucleus_pairs(folder):
    return pairs((folder / "images").iterdir(), lambda path: folder / "masks" / f"{path.stem}.png")


def accuracy(data, part="test"):
    import pandas as pd

    from eosin.metrics import segmentation as metrics
    from eosin.model import catalog
    from eosin.segment.nuclei import NucleusSegmenter

    steps = [catalog.make_step(r.role, r.name) for r in catalog.rows() if r.role == "segmenter"]
    for name in ("monuseg", "consep"):
        examples = nucleus_pairs(data / name / part)
        for step in (step for step in steps if isinstance(step, NucleusSegmenter)):
            found = [(truth, step.segment(rgb, 0.25)) for rgb, truth in examples]
            scores = (metrics.f1, metrics.aji, metrics.panoptic_quality)
            means = (f"{f.__name__} {np.mean([f(*pair) for pair in found]):.3f}" for f in scores)
            print(name, step.name, *means, flush=True)
    glands = catalog.make_step("segmenter", "glands")
    for prefix in ("testA", "testB") if part == "test" else ("train",):
        images = (data / "glas" / part).glob(f"{prefix}_*.jpg")
        examples = pairs(images, lambda path: path.with_name(f"{path.stem}_anno.png"))
        tallies = [metrics.tally(truth, glands.segment(rgb, 0.62)) for rgb, truth in examples]
        scores = metrics.score_masks(pd.DataFrame(tallies))
        print(prefix, *(f"{key} {scores[key]}" for key in ("object_dice", "object_f1")))


def timed(segment, measure, images):
    """The mean over images of the fastest of PASSES, so that none pays for loading code."""
    masks, seconds = {}, np.empty((PASSES, len(images), 2))
    for turn, number in np.ndindex(PASSES, len(images)):
        start = time.perf_counter()
        masks[number] = segment(images[number])
        middle = time.perf_counter()
        measure(masks[number], images[number])
        seconds[turn, number] = middle - start, time.perf_counter() - middle
    return {"masks": np.array([*masks.values()], np.int32), "seconds": seconds.min(0).mean(0)}


def ours(given):
    from eosin.segment import find_nuclei, measure_objects

    return timed(
        lambda rgb: find_nuclei(rgb, 0.25),
        lambda labels, rgb: measure_objects(labels, rgb, 0.25),
        given["images"],
    )


def theirs(given):
    return timed(*histomicstk_steps(), given["images"])


def speed(data, peer):
    from eosin.metrics.segmentation import f1

    images, truths = zip(*nucleus_pairs(data / "monuseg" / "test")[::2], strict=True)
    totals = []
    for name, python, side in (("Eosin", sys.executable, ours), ("HistomicsTK", peer, theirs)):
        result = run(python, side, {"images": np.array(images)})
        segmenting, measuring = result["seconds"]
        score = np.mean([f1(*pair) for pair in zip(truths, result["masks"], strict=True)])
        print(f"{name}: segment {segmenting:.3f} s, measure {measuring:.3f} s, F1 {score:.3f}")
        totals.append(segmenting + measuring)
    print(f"{totals[1] / totals[0]:.1f} times as fast")


if __name__ == "__main__":
    {"accuracy": accuracy, "speed": speed}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
