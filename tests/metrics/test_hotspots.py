import numpy as np
import pytest

from eosin.metrics import hotspots
from eosin.metrics.hotspots import Hotspots


def within(points, box):
    return int(((points >= box[:2]) & (points < box[2:])).all(axis=1).sum())


def fullest(points, side):
    corners = [(x, y) for x in points[:, 0] for y in points[:, 1]]
    return max(within(points, (x, y, x + side, y + side)) for x, y in corners)


@pytest.mark.parametrize("seed", range(6))
def test_the_field_is_the_best_of_all_places(seed):
    rng = np.random.default_rng(seed)
    points = {name: rng.integers(0, (1500, 1100), (25, 2)) + 0.5 for name in "ab"}
    found = Hotspots((1500, 1100), 512**2)
    for start in range(0, 25, 10):
        for name, own in points.items():
            found.add(own[start : start + 10], [name] * len(own[start : start + 10]))
    for name, own in points.items():
        most, box = found.densest(name)
        assert most == within(own, box) == fullest(own, 512)
        assert min(box) >= 0
        assert box[2] <= 1500
        assert box[3] <= 1100


def test_a_narrow_image_gets_a_rectangle_of_the_same_area():
    found = Hotspots((4000, 50), 100**2)
    found.add(np.array([[10, 10], [3000, 5], [3190, 45], [3500, 20]]), ["a"] * 4)
    most, (left, top, right, bottom) = found.densest("a")
    assert (most, top, bottom, right - left) == (2, 0, 50, 200)


def test_many_objects_take_bounded_memory_and_the_count_stays_exact(monkeypatch):
    monkeypatch.setattr(hotspots, "MOST_CELLS", 10_000)
    rng = np.random.default_rng(0)
    points = np.vstack([rng.uniform(0, 2000, (60_000, 2)), rng.uniform(900, 1300, (5000, 2))])
    found = Hotspots((2000, 2000), 512**2)
    for some in np.split(points, 13):
        found.add(some, ["a"] * len(some))
        assert sum(map(len, found._cells)) <= 10_000
    most, box = found.densest("a")
    assert most == within(points, box)
    assert within(points[-5000:], box) == 5000
