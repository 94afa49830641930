"""Speed and accuracy on slides, such as those of `assemble.py`.

slides.py speed SLIDE... [--tiatoolbox PYTHON] [--lazyslide PYTHON]
slides.py tissue SLIDE...           with each slide's table of blocks beside it
slides.py agreement MODEL SLIDE     a slide's tiles against the same pixels as PNG files
slides.py latency MODEL IMAGE
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from stopwatch import cold_cache, eosin_command, measure, measure_peer

GLASS_CLASS, FAT_CLASS = "08_EMPTY", "07_ADIPOSE"

# The command itself, with a clock round each call of the network.
TIMED = """
import atexit, json, sys, time
from eosin.runtime.inference import Network
from eosin.cli import main
calls, run = [], Network.__call__
def timed(self, batch):
    start = time.perf_counter()
    output = run(self, batch)
    calls.append(time.perf_counter() - start)
    return output
Network.__call__ = timed
atexit.register(lambda: print(json.dumps(sum(calls))))
main()
"""


def speed(given):
    def show(name, tiles, cost, more=""):
        print(
            f"  {name:10} {tiles:6,} tiles {cost.wall:6.2f} s {tiles / cost.wall:6.1f} tiles/s "
            f"{cost.megabytes:6,.0f} MB {more}",
            flush=True,
        )

    for slide in given.files:
        print(slide)
        with tempfile.TemporaryDirectory() as folder:
            embed = "embed", slide, "--recipe", "resnet18", "-o", folder
            cost = measure(sys.executable, "-c", TIMED, *embed, cache=cold_cache(folder))
            tiles = int(Path(folder, "features.csv").read_text().split(",")[-2])
            inside = json.loads(cost.lines[-1]) / len(os.sched_getaffinity(0))
            show("eosin", tiles, cost, f"{1 - inside / cost.wall:.1%} outside the network")
        for name in ("tiatoolbox", "lazyslide"):
            if python := getattr(given, name):
                cost = measure_peer(python, f"{name}_embed", slide)
                show(name, int(cost.lines[-1]), cost)


def tissue(given):
    import numpy as np
    import pandas as pd

    import eosin

    for slide in given.files:
        found = eosin.find_tissue(eosin.open_slide(slide))
        labels = np.full(found.mask.shape, "glass", object)
        for x, y, width, height, label in pd.read_csv(Path(slide).with_suffix(".csv")).to_numpy():
            edges = np.array([[x, y], [x + width, y + height]]) / found.step
            (left, top), (right, bottom) = np.rint(edges).astype(int)
            labels[top:bottom, left:right] = label
        glass = np.isin(labels, ["glass", GLASS_CLASS])
        parts = {"tissue": ~glass, "fat": labels == FAT_CLASS, "glass and empty tiles": glass}
        parts["bare glass"] = labels == "glass"
        shares = (f"{name} {found.mask[part].mean():.1%}" for name, part in parts.items())
        print(f"{slide} kept: {', '.join(shares)}")


def agreement(given):
    import openslide

    import eosin

    model, path = eosin.load(given.files[0]), given.files[1]
    tiles = eosin.predict_slide(model, path).tiles
    with tempfile.TemporaryDirectory() as folder, openslide.OpenSlide(path) as slide:
        files = [Path(folder, f"{row}.png") for row in tiles.index]
        for file, tile in zip(files, tiles.itertuples(), strict=True):
            region = slide.read_region((tile.x, tile.y), 0, (tile.width, tile.height))
            region.save(file, compress_level=0)
        images = eosin.predict(model, files, mpp=eosin.open_slide(path).mpp)
    same = images["predicted"] == tiles["predicted"]
    print(f"The same class for {same.sum():,} of {len(same):,} tiles ({same.mean():.2%})")


def latency(given):
    times = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as out:
            times.append(measure(*eosin_command("predict", *given.files, "-o", out)).wall)
    print(f"predict on one image: median {sorted(times)[2]:.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (speed, tissue, agreement, latency)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--tiatoolbox")
    parser.add_argument("--lazyslide")
    arguments = parser.parse_args()
    jobs[arguments.job](arguments)
