import cv2
import h5py
import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import savemat

from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.io.geojson import write_geojson
from eosin.io.masks import paint, read_mask, write_mask
from eosin.io.tracing import trace
from eosin.io.truth import read_case
from eosin.io.truth_files import find_truths
from eosin.metrics.segmentation import aji

MASK = np.zeros((60, 80), np.uint8)
for number, centre in enumerate([(15, 15), (45, 20), (30, 45)], 1):
    cv2.circle(MASK, centre, 9, number, -1)
BINARY = 255 * (MASK > 0).astype(np.uint8)
COLOURS = np.array([[255, 255, 255], [200, 0, 0], [0, 200, 0], [0, 0, 200]], np.uint8)


def picture(array):
    return lambda path: Image.fromarray(array).save(path)


def matlab_73(path):
    with h5py.File(path, "w") as file:
        file["inst_map"] = MASK.T.astype(float)


WRITERS = {
    "numbers.bmp": picture(MASK),
    "sparse.png": picture(MASK.astype(np.uint16) * 9000),
    "binary.png": picture(BINARY),
    "bits.tif": picture(MASK > 0),
    "colours.png": picture(COLOURS[MASK]),
    "clear.png": picture(np.dstack([COLOURS[MASK], BINARY])),
    "wide.tif": lambda path: tifffile.imwrite(path, MASK.astype(np.int64) << 40),
    "typed.npy": lambda path: np.save(path, np.dstack([MASK, MASK > 0]).astype(float)),
    "old.mat": lambda path: savemat(path, {"inst_map": MASK, "type_map": BINARY, "n": [1, 2]}),
    "new.mat": matlab_73,
}


@pytest.mark.parametrize("name", WRITERS)
def test_lossless_masks_give_the_same_objects(tmp_path, name):
    WRITERS[name](tmp_path / name)
    mask = read_mask(tmp_path / name)
    assert (mask.max(), aji(MASK, mask)) == (3, 1)


def test_noisy_edges_make_no_objects(tmp_path):
    Image.fromarray(BINARY).save(tmp_path / "a.jpg", quality=50)
    Image.open(tmp_path / "a.jpg").convert("RGB").save(tmp_path / "resaved.png")
    Image.fromarray(cv2.GaussianBlur(BINARY, (0, 0), 1)).save(tmp_path / "smooth.png")
    for path in tmp_path.iterdir():
        assert (read_mask(path).max(), aji(MASK, read_mask(path)) > 0.95) == (3, True), path


def test_touching_and_parted_objects_keep_their_numbers(tmp_path):
    mask = np.kron([[1, 2, 0, 1, 3]], np.ones((4, 4), int))
    write_mask(mask, tmp_path / "m.png")
    assert np.array_equal(read_mask(tmp_path / "m.png"), mask)
    many = np.arange(300 * 300).reshape(300, 300)
    write_mask(many, tmp_path / "m.png")
    assert np.array_equal(read_mask(tmp_path / "m.png"), many)


@pytest.mark.parametrize(
    "array", [MASK / 7, -MASK.astype(int), np.zeros((9, 9, 9)), np.array([{}])]
)
def test_what_is_no_mask_is_refused(tmp_path, array):
    np.save(tmp_path / "m.npy", array)
    with pytest.raises(EosinError, match=r"m\.npy cannot be read as a mask"):
        read_mask(tmp_path / "m.npy")


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 3))
def test_outlines_are_valid_and_paint_back(seed, side, objects):
    labels = np.random.default_rng(seed).integers(0, objects + 1, (side, 9))
    labels = np.searchsorted(np.union1d(labels, 0), labels)
    outlines = trace(labels)
    assert shapely.is_valid(outlines).all()
    assert np.array_equal(paint(outlines, np.zeros_like(labels)), labels)


def test_truth_is_found_in_every_layout(tmp_path):
    layouts = {
        "a/images/p1/x.png": "a/masks/p1/x.png",
        "a/images/p2/x.png": "a/masks/p2/x_mask.tif",
        "b/Images/x.jpg": "b/Labels/x.mat",
        "c/images/x.jpg": "c/points/x.csv",
        "d/x.bmp": "d/x_anno.bmp",
        "d/y.png": "d/y.geojson",
        "d/z.png": None,
    }
    for name in filter(None, [*layouts, *layouts.values(), "d/z.jpg"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = find_truths([tmp_path / name for name in layouts])
    assert found == [name and tmp_path / name for name in layouts.values()]


@pytest.fixture
def case(tmp_path):
    Image.fromarray(np.full((200, 300, 3), 90, np.uint8)).save(tmp_path / "x.png")

    def read(truth, kind="nucleus"):
        path = tmp_path / ("x.csv" if isinstance(truth, str) else "x.geojson")
        path.write_text(truth) if isinstance(truth, str) else write_geojson(truth, path)
        return read_case(tmp_path / "x.png", path, 0.5, kind)

    return read


def test_tables_of_points_and_boxes(case):
    points = case("X;Y;class\n1,5;2;a\n30;40;b\n")
    assert (points.form, points.truth.centres.tolist()) == ("points", [[1.5, 2], [30, 40]])
    boxes = case("x,y,width,height\n1,2,3,4\n")
    assert (boxes.form, boxes.truth.boxes.tolist()) == ("boxes", [[1, 2, 4, 6]])
    assert not case("x,y,label\n").truth.any()
    for text, reason in {"x,y\n1,a": "Row 2", "x,y\n900,1": "outside", "1,2\n3,4": "Head"}.items():
        with pytest.raises(EosinError, match=reason):
            case(text)


def test_only_marked_fields_and_objects_of_the_kind_are_true(case):
    nuclei = [shapely.Point(x, 120).buffer(4) for x in (120, 140, 160)]
    gland, field = shapely.Point(140, 120).buffer(30), shapely.box(100, 80, 200, 160)
    both = Shapes.of([*nuclei, gland], ["Nuclei"] * 3 + ["gland"])
    assert [case(both, kind).truth.max() for kind in ("nucleus", "gland")] == [3, 1]
    partial = case(Shapes.of([field, *nuclei]))
    assert (partial.rgb.shape[:2], partial.truth.max()) == ((80, 100), 3)
    assert partial.truth[40, 20] > 0
    two = case(Shapes.of([shapely.box(0, 0, 20, 20), field, nuclei[0]], ["ROI", "ROI", ""]))
    assert ((two.rgb[..., 0] == 90).sum(), two.truth.max()) == (20 * 20 + 80 * 100, 1)
