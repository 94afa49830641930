"""Hard-negative mining: a network for rare objects is shown its own false finds."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely

from eosin.core.arrays import Matrix, Pixels
from eosin.core.errors import count
from eosin.deep import loop
from eosin.deep.objects.crops import Crops
from eosin.deep.task import Task
from eosin.runtime.progress import log, track
from eosin.segment.objects import Objects, filled

MOST_PER_IMAGE, SEARCHED_PIXELS = 50, 150_000_000


def train_with_mining(
    crops: Crops,
    make_task: Callable[[Crops], Task],
    find: Callable[[Pixels], Objects],
    seed: int,
    workers: int | None,
) -> Matrix:
    """Train, and give the curves. `find` applies the task's network as it is at the time."""
    step = crops.step
    if not crops.are_rare or step.epochs < 2:
        return loop.train(make_task(crops), step, seed, workers)
    first = loop.train(make_task(crops), replace(step, epochs=step.epochs // 2), seed, workers)
    every = 1 + int(crops.sizes.prod(axis=1).sum()) // SEARCHED_PIXELS
    searched = list(enumerate(crops.examples))[::every]
    numbered = track(searched, "Looking for false finds", len(searched))
    mistakes = np.vstack([_mistakes(at, one.truth, find(one.rgb)) for at, one in numbered])
    log.info("Objects are rare, so training goes on with %s.", count(len(mistakes), "false find"))
    task = make_task(Crops(step, crops.examples, mistakes))
    # Without mistakes the crops are the first round's, but the starting weights are not.
    task = replace(task, identity=f"{task.identity} after {len(first)}")
    second = loop.train(task, replace(step, epochs=step.epochs - len(first)), seed + 1, workers)
    second[:, -1] += first[-1, -1]
    return np.vstack([first, second])


def _mistakes(image: int, truth: Objects, found: Objects) -> Matrix:
    """The surest finds that touch no true object."""
    shapes = found.shapes()
    touching = shapely.STRtree(filled(truth.geometry())).query(filled(shapes.geometry))[0]
    surest = np.argsort(-shapes.table["score"].to_numpy())
    centres = shapes.centres[surest[~np.isin(surest, touching)][:MOST_PER_IMAGE]]
    return np.column_stack([np.full(len(centres), image), centres])
