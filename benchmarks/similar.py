"""Similar cases and explanations: `similar.py cases|evidence|build|search RUN [WORK]`.

RUN is trained on Kather-2016. `build` writes an archive of a million tiles (4 GB) in WORK, with
its index and the exact answers; `search` then times it.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np

import eosin
from eosin.io.hdf5 import write_bag
from eosin.workflows.classifying.extraction import describe
from eosin.workflows.explain import hide, log_odds
from eosin.workflows.retrieval.library import unit

SLIDES, TILES, QUERIES = 200, 5000, 200


def features(library):
    paths = [*map(Path, library.table["path"])]
    return describe(library.model, paths, library.mpp, None, cached=True).values


def cases(library):
    labels, right = library.table["label"].to_numpy(), {"Eosin": 0, "plain distance": 0}
    scaled = library.model.role("scale")[0].apply(features(library))
    lengths = (scaled**2).sum(axis=1)
    for row in np.argsort(library.table["patient"].to_numpy()):
        others = ~library.kin([row])
        nearest = library.search_vector(library.vectors[row], 1, others)["row"][0]
        right["Eosin"] += labels[nearest] == labels[row]
        nearest = np.where(others, lengths - 2 * scaled @ scaled[row], np.inf).argmin()
        right["plain distance"] += labels[nearest] == labels[row]
    for name, times in right.items():
        print(
            f"{name}: the nearest from another patient has the class in {times / len(labels):.1%}"
        )


def evidence(library):
    """A quarter of each image is hidden: the highlighted, that shape elsewhere, or the lowest."""
    model, rng, falls = library.model, np.random.default_rng(1), []
    for path in rng.choice(library.table["path"], 100, replace=False):
        rgb = eosin.read_image(path)
        found = eosin.explain(model, rgb)
        low, high = np.quantile(found.evidence, [0.25, 0.75])
        top = found.evidence > high
        masks = top, np.roll(top, np.array(top.shape) // 2, (0, 1)), found.evidence < low
        shares = [cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 3) for mask in masks]
        blurred = cv2.GaussianBlur(rgb, (0, 0), 6)
        images = [rgb, *(hide(rgb, share) for share in shares)]
        images += [cv2.blendLinear(blurred, rgb, share, 1 - share) for share in shares]
        odds = log_odds(model, model.extract(images), model.classes.index(found.name))
        falls.append((odds[0] - odds[1:]).reshape(2, 3))
    for how, own in zip(("faded", "blurred"), np.swapaxes(falls, 0, 1), strict=True):
        wins = (own[:, :1] > own[:, 1:]).mean(axis=0)
        print(f"{how}: log odds fall by {own.mean(axis=0).round(2)}; highlighted wins {wins}")


def build(library, work):
    """Tiles vary around eight patients' real ones as real neighbours do. The rest are queries."""
    rng, values = np.random.default_rng(0), features(library)
    patients = library.table["patient"]
    held = patients.isin(sorted(set(patients))[-2:]).to_numpy()
    real, queries = values[~held], rng.permutation(values[held])[:QUERIES]
    points = unit(library.model.role("scale")[0].apply(real))
    near = np.argsort(-points @ points.T, axis=1)[:, 1:21]
    spread, axes = np.linalg.eigh(np.cov((real - real[near[:, 0]]).T) / 2)
    noise = (axes * np.sqrt(spread.clip(0))).T.astype(np.float32)
    work.mkdir(parents=True, exist_ok=True)
    eosin.save(library.model, work / "encoder.eosin")
    facts = {"slide": "", "mpp": 0.5, "patch_size_level0": 150, "tile_size_px": 150}
    for slide in range(len([*work.glob("*.h5")]), SLIDES):
        first = rng.integers(len(real), size=TILES)
        second = near[first, rng.integers(20, size=TILES)]
        tiles = real[first] + rng.random((TILES, 1), np.float32) * (real[second] - real[first])
        tiles += rng.standard_normal(tiles.shape, np.float32) @ noise
        corners = np.column_stack([np.arange(TILES), np.zeros(TILES)])
        write_bag(work / f"{slide:03}.h5", real.shape[1], [(tiles, corners)], facts, False)

    start = time.process_time()
    archive = eosin.open_library(work)
    print(f"Indexing took {time.process_time() - start:.0f} CPU-seconds")
    scale = archive._projection.scale
    asked, blocks = (
        scale.apply(queries),
        (scale.apply(block) for _, block in archive._blocks(lambda _: None)),
    )
    exact = np.hstack([2 * asked @ block.T - np.vecdot(block, block) for block in blocks])
    np.savez(work / "truth.npz", queries=queries, best=np.argpartition(-exact, 10)[:, :10])


def search(_, work):
    start = time.perf_counter()
    archive, truth = eosin.open_library(work), np.load(work / "truth.npz")
    print(f"Opening took {time.perf_counter() - start:.1f} s")
    times, found = [], []
    for query, best in zip(truth["queries"], truth["best"], strict=True):
        start = time.perf_counter()
        hits = archive.search(query, 10, ~archive.kin([]))
        times.append(1000 * (time.perf_counter() - start))
        found.append(np.isin(hits["row"] * TILES + hits["x"], best).mean())
    middle, high = np.percentile(times, [50, 95])
    print(f"Median {middle:.1f} ms, 95th percentile {high:.1f} ms; found {np.mean(found):.1%}")


if __name__ == "__main__":
    part, run, *rest = sys.argv[1:]
    parts = {function.__name__: function for function in (cases, evidence, build, search)}
    parts[part](eosin.open_library(run), *map(Path, rest))
