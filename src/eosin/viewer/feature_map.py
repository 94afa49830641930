"""A run's images laid out in two dimensions. Labels play no part in it."""

import numpy as np

from eosin.core.arrays import Indices, Matrix
from eosin.workflows.retrieval.library import unit

LANDMARKS = 1500
MOST_POINTS = 20_000
NEIGHBOURS = 3
DIMENSIONS = 50
REACH = 0.015


def lay_out(vectors: Matrix) -> tuple[Indices, Matrix]:
    """Some or all rows, and their places from 0 to 1.

    t-SNE places a sample, which keeps it to seconds. The rest go beside their nearest in that.
    """
    from sklearn.manifold import TSNE
    from sklearn.neighbors import KNeighborsRegressor

    rows = np.random.default_rng(0).permutation(len(vectors))[:MOST_POINTS]
    points = unit(vectors[rows, :DIMENSIONS])
    sample, rest = points[:LANDMARKS], points[LANDMARKS:]
    places = np.pad(sample, [(0, 0), (0, 2)])[:, :2]
    if len(sample) > 2 * NEIGHBOURS and sample.shape[1] > 2:
        tsne = TSNE(perplexity=min(30, len(sample) / 4), max_iter=500, random_state=0, angle=0.7)
        places = tsne.fit_transform(sample)
    if len(rest):
        between = KNeighborsRegressor(NEIGHBOURS, weights="distance").fit(sample, places)
        nearest = places[between.kneighbors(rest, 1)[1][:, 0]]
        # Between two islands a point would seem to be like neither, so it stays near one.
        offsets, reach = between.predict(rest) - nearest, REACH * np.ptp(places) + 1e-9
        offsets *= reach / np.linalg.norm(offsets, axis=1, keepdims=True).clip(reach)
        places = np.vstack([places, nearest + offsets])
    return rows, (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(1e-9)
