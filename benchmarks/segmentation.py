"""Trained segmenters and detectors: `segmentation.py DATA OUT [NAME...]`.

Each set is trained on its `train` folder with default settings, and scored once on `test`. The
name `speed` times the glas and monuseg U-Nets in OUT beside the same networks in eager PyTorch.
"""

import sys
import time
from pathlib import Path

import numpy as np

import eosin
from eosin.runtime.parallel import count_workers, parallel_map

NUCLEI = ("aji", "panoptic_quality", "f1")
SETS = {
    "glas": ({"mpp": 0.62}, ("object_dice", "object_f1")),
    "monuseg": ({"mpp": 0.25}, NUCLEI),
    "consep": ({"mpp": 0.25}, (*NUCLEI, "class_f1")),
    "kvasir-seg": ({}, ("dice", "jaccard")),
    "bccd": ({}, ("map", "f1")),
    "brca-m2c": ({"mpp": 0.5}, ("f1", "class_f1")),
    "hippocampus": ({}, ("dice", "hausdorff_95_mm")),
}
SIDE, IMAGES, ROUNDS = 1024, 4, 3


def show(title, result, metrics):
    rows = result.metrics.loc[list(metrics)].itertuples()
    figures = (f"{name} {value:.3f} ({low:.3f} to {high:.3f})" for name, value, low, high in rows)
    print(f"{title}: {'; '.join(figures)}", flush=True)


def score(data, run, name):
    options, metrics = SETS[name]
    if not run.exists():
        start = time.perf_counter()
        eosin.train(data / name / "train", run, **options)
        print(f"{name}: trained in {(time.perf_counter() - start) / 60:.1f} minutes")
    if name != "glas":
        return show(name, eosin.evaluate(run, data / name / "test", **options), metrics)
    test = eosin.read_cohort(data / name / "test", labelled=False)
    for part, other in ("AB", "BA"):
        rest = {path: "the other part." for path in test.table["path"] if f"test{other}" in path}
        show(f"glas {part}", eosin.evaluate(run, test.without(rest), **options), metrics)
    return None


def speed(data, run):
    """Megapixels a second, the best of a few rounds in turn. PyTorch gets its best arrangement."""
    import torch

    from eosin.deep.objects.map_training import build_network

    (step,) = eosin.load(run).role("segmenter")
    source = sorted((data / run.name / "test").rglob("*.jpg"))[:IMAGES]
    scaled = (step.to_scale(eosin.read_image(path), SETS[run.name][0]["mpp"]) for path in source)
    images = [
        np.pad(rgb, [(0, SIDE), (0, SIDE), (0, 0)], "wrap")[:SIDE, :SIDE].copy() for rgb in scaled
    ]
    # The time of a convolution does not depend on its weights.
    network = build_network(step).eval().to(memory_format=torch.channels_last)

    def eager(rgb, threads, half=False):
        torch.set_num_threads(threads)
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=half):
            return network(torch.from_numpy(rgb[None]))

    ways = {
        "Eosin, maps": lambda: list(parallel_map(step.look, images)),
        "Eosin, objects": lambda: list(parallel_map(step.find, images)),
        "PyTorch, all cores on an image": lambda: [eager(x, count_workers()) for x in images],
        "PyTorch, an image on each core": lambda: list(parallel_map(lambda x: eager(x, 1), images)),
        "PyTorch, bfloat16": lambda: list(parallel_map(lambda x: eager(x, 1, True), images)),
    }
    best = dict.fromkeys(ways, np.inf)
    for _ in range(ROUNDS):
        for way, work in ways.items():
            start = time.perf_counter()
            work()
            best[way] = min(best[way], time.perf_counter() - start)
    for way, seconds in best.items():
        print(f"{run.name} ({step.precision}), {way}: {IMAGES * SIDE**2 / seconds / 1e6:.2f}")


if __name__ == "__main__":
    data, out, names = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or [*SETS, "speed"]
    for name in names:
        if name in SETS:
            score(data, out / name, name)
    for name in ("glas", "monuseg") * ("speed" in names):
        speed(data, out / name)
