"""The cost of comparing. KATHER is the folder of Kather-2016's eight classes.

compare.py speed KATHER     six classifiers beside one train, with and without cached features
compare.py forest KATHER    the random forest beside scikit-learn's
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from stopwatch import cold_cache, eosin_command, measure

import eosin
from eosin.core.samples import Samples
from eosin.model.catalog import make_step

JOBS = {
    "train": ["train"],
    "the study's six": [
        "compare",
        "--set=classifier=bayesian-svm,svm,softmax,knn,naive-bayes,adaboost",
    ],
    "a heavier six": [
        "compare",
        "--set=classifier=bayesian-svm,softmax,knn,random-forest,xgboost,mlp",
    ],
}


def speed(kather, folder):
    times = {}
    for number, (name, job) in enumerate(JOBS.items()):
        cache = cold_cache(Path(folder, str(number)))
        for state in ("cold", "cached"):
            cost = measure(*eosin_command(*job, kather, "-o", cache / state), cache=cache)
            times[name, state] = cost.wall
            print(
                f"{name}, {state}: {cost}, {cost.wall / times['train', state]:.2f} times",
                flush=True,
            )


def forest(kather, folder):
    table = eosin.embed(kather).sample(frac=1, random_state=0)
    values = table.filter(like="resnet18").to_numpy(np.float32)
    labels = np.unique([Path(path).parent.name for path in table["path"]], return_inverse=True)[1]
    step = make_step("classifier", "random-forest")
    step.fit(Samples.of(values[:100], labels[:100]))  # Compiles it.
    fits = {
        "eosin": lambda x, y: step.fit(Samples.of(x, y)).scores,
        "scikit-learn": lambda x, y: RandomForestClassifier(random_state=0).fit(x, y).predict_proba,
    }
    for name, fit in fits.items():
        start = time.process_time()
        scores = fit(values[:4000], labels[:4000])
        seconds = time.process_time() - start
        accuracy = (scores(values[4000:]).argmax(axis=1) == labels[4000:]).mean()
        print(f"{name}: {seconds:.2f} s of CPU, {accuracy:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=["speed", "forest"])
    parser.add_argument("kather")
    arguments = parser.parse_args()
    eosin.fetch("resnet18")
    with tempfile.TemporaryDirectory() as scratch:
        globals()[arguments.job](arguments.kather, scratch)
