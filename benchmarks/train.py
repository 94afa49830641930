"""Speed of the main job. KATHER is the folder of Kather-2016's eight classes.

train.py speed KATHER --peer PYTHON     beside a plain script; PYTHON has timm and scikit-optimize
train.py svm KATHER --peer PYTHON       BayesianSVC beside BayesSearchCV, on 2,000 by 1,024
train.py scale KATHER                   50,000 tiles beside 5,000
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from stopwatch import cold_cache, eosin_command, measure, measure_peer

import eosin


def cold_train(data, folder):
    command = eosin_command("train", data, "-o", Path(folder, "run"))
    cost = measure(*command, cache=cold_cache(folder))
    summary = json.loads(Path(folder, "run", "metrics.json").read_text())
    accuracy = summary["metrics"]["accuracy"]["value"]
    print(f"eosin, {summary['images']:,} images: {cost}, {accuracy:.1%}")
    return cost.wall


def speed(given, folder):
    ours = cold_train(given.kather, folder)
    cost = measure_peer(given.peer, "timm_train", given.kather)
    print(f"plain script: {cost}, {cost.lines[-1]}")
    print(f"{cost.wall / ours:.1f} times faster")


def svm(given, folder):
    table = eosin.embed(given.kather).sample(frac=1, random_state=0)
    values = table.filter(like="resnet18").to_numpy(np.float32)
    values = (values - values[:2000].mean(axis=0)) / values[:2000].std(axis=0).clip(1e-6)
    labels = np.array([Path(path).parent.name for path in table["path"]])
    np.savez(Path(folder, "features.npz"), values=values, labels=labels)
    classifier, start = eosin.BayesianSVC(), time.perf_counter()
    classifier.fit(values[:2000], labels[:2000])
    ours = time.perf_counter() - start
    print(f"BayesianSVC: {ours:.2f} s, {classifier.score(values[2000:], labels[2000:]):.1%}")
    cost = measure_peer(given.peer, "skopt_svm", Path(folder, "features.npz"))
    seconds, accuracy = cost.lines[-1].split()
    print(f"BayesSearchCV: {seconds} s, {accuracy}; {float(seconds) / ours:.1f} times slower")


def scale(given, folder):
    """Each new tile is a patchwork of nine of one class and patient, so that none is a copy."""
    cohort, rng = eosin.read_cohort(given.kather), np.random.default_rng(0)
    for (label, patient), rows in cohort.table.groupby(["label", "patient"]):
        images = np.array([eosin.read_image(cohort.root / path) for path in rows["path"]])
        patches = np.lib.stride_tricks.sliding_window_view(images, (50, 50, 3), (1, 2, 3))
        for number in range(10 * len(rows)):
            picks = rng.integers([len(images), 101, 101], size=(3, 3, 3))
            tile = np.vstack([np.hstack([patches[(*p, 0)] for p in row]) for row in picks])
            for name in ["large"] + ["small"] * (number % 10 == 0):
                path = Path(folder, name, "data", f"patient{patient}", label, f"{number}.jpg")
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(tile).save(path, quality=90)
    small, large = (
        cold_train(Path(folder, n, "data"), Path(folder, n)) for n in ("small", "large")
    )
    print(f"{large / small:.1f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=["speed", "svm", "scale"])
    parser.add_argument("kather")
    parser.add_argument("--peer")
    arguments = parser.parse_args()
    eosin.fetch("resnet18")
    with tempfile.TemporaryDirectory() as scratch:
        globals()[arguments.job](arguments, scratch)
