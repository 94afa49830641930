"""Maps that a perfect network would draw give the objects back."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from marked import field, write_fields

import eosin
from eosin.io.masks import write_mask
from eosin.io.truth import Case, read_case
from eosin.metrics.segmentation import aji
from eosin.model.catalog import make_step
from eosin.segment.objects import Objects
from eosin.tiling.windows import apply_in_windows
from eosin.workflows.segmenting.choosing import choose_recipe
from eosin.workflows.segmenting.inventory import Stock, masks_hold_classes, sized_for


def logits(planes):
    shares = (np.moveaxis(planes, 2, 0) / 255).clip(0.01, 0.99).astype(np.float32)
    return np.ascontiguousarray(np.log(shares / (1 - shares)))


@given(st.integers(0, 1000))
def test_touching_objects_come_back_apart(seed):
    mask, step = field(seed)[1], make_step("segmenter", "unet-instances", {"diameter": 16})
    found = step.decide(logits(step.targets(Objects.of_mask(mask))[0])[:2])
    assert len(found) == mask.max() and aji(mask, found.mask()) > 0.9


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 3))))
def test_points_come_back_where_they_were(cells):
    centres, step = 12 * np.reshape(sorted(cells), (-1, 2)) + 0.5, make_step("segmenter", "points")
    truth = Objects("points", shapely.points(centres), (37, 49))
    found = step.decide(logits(step.targets(truth)[0])[:1])
    assert sorted(found.shapes().centres.tolist()) == centres.tolist()


@given(st.lists(st.integers(1, 70), min_size=2, max_size=3), st.sampled_from([1, 4, 8]))
def test_windows_cover_any_array_once_and_start_on_strides(shape, stride):
    array = np.moveaxis(np.indices(shape), 0, -1)

    def network(batch):
        assert not (batch[(0,) * (len(shape) + 1)] % stride).any()
        assert not (np.array(batch.shape[1:-1]) % stride).any()
        return np.moveaxis(batch, -1, 1)

    assert np.array_equal(apply_in_windows(network, array, 32, 5, stride), np.indices(shape))


def test_classes_and_scores_follow_the_objects_that_survive_resizing():
    mask = np.zeros((40, 40), np.int32)
    mask[0, 0], mask[10:30, 10:30] = 1, 2
    small = Objects.of_mask(mask, np.array(["speck", "gland"]), np.array([0.1, 0.9])).resized(
        (8, 8)
    )
    assert (len(small), list(small.classes), list(small.scores)) == (1, ["gland"], [0.9])
    assert small.as_form("boxes").shapes().boxes.tolist() == [[2, 2, 6, 6]]


@pytest.mark.parametrize(
    ("truth", "recipe"),
    [("instances", "unet-instances"), ("classes", "unet"), ("points", "points")],
)
def test_the_default_recipe_follows_the_labels(tmp_path, truth, recipe):
    assert choose_recipe(write_fields(tmp_path, truth), None) == recipe


def test_images_in_class_folders_are_classified_even_if_they_have_masks(tmp_path):
    for name in ("benign", "malignant"):
        (tmp_path / name).mkdir()
        for suffix in ("", "_mask"):
            write_mask(field(0)[1], tmp_path / name / f"a{suffix}.png")
    assert choose_recipe(tmp_path, None) == "default"
    assert choose_recipe(tmp_path / "benign", None) == "unet-instances"


@pytest.mark.parametrize("by_colour", [True, False])
def test_one_piece_of_each_value_is_a_class_only_if_it_looks_like_one(by_colour):
    rng, stocks = np.random.default_rng(0), []
    mask = np.repeat([[0, 1, 0, 2]], 4, 0).astype(np.int32)
    for _ in range(12):
        shades = [60, 160] if by_colour else rng.permutation([60, 160])
        rgb = (np.array([230, *shades])[mask, None] + rng.integers(9, size=3)).astype(np.uint8)
        stocks.append(Stock.of(0, Case(rgb, 1, mask, "masks", values=np.array(["1", "2"]))))
    assert masks_hold_classes(stocks) is by_colour


def test_types_and_colours_name_each_object(tmp_path):
    from PIL import Image

    rgb, mask, types = field(3)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    write_mask(mask, tmp_path / "mask.png")
    painted = np.array([(0, 0, 0), (255, 0, 0), (0, 128, 255)], np.uint8)[types]
    Image.fromarray(painted).save(tmp_path / "types.png")
    case = read_case(tmp_path / "a.png", tmp_path / "mask.png", None, types=tmp_path / "types.png")
    expected = [("", "#ff0000", "#0080ff")[types[mask == n][0]] for n in range(1, mask.max() + 1)]
    assert list(case.classes) == expected


def test_boxes_outside_their_image_are_named(tmp_path):
    data = write_fields(tmp_path, "points", [0])
    inside = "".join(f"{n},1,{n + 5},9\n" for n in range(20))
    boxes = f"xmin,ymin,xmax,ymax\n{inside}200,1,210,9\n90,1,120,9\n"
    (data / "points" / "patient0_0.csv").write_text(boxes)
    warnings = eosin.evaluate("nuclei", data, mpp=0.5).summary["warnings"]
    assert "patient0_0.csv has 1 object outside its image, left out." in warnings
    assert "patient0_0.csv has 1 rectangle partly outside its image, cut to fit." in warnings


@pytest.mark.parametrize(
    ("mpp", "side", "diameter", "working"),
    [(0.25, 1000, 24, 0.25), (0.5, 800, 240, 2), (0.5, 9000, 4000, 2), (None, 512, 400, 4)],
)
def test_the_working_scale_suits_the_objects_and_keeps_the_texture(mpp, side, diameter, working):
    step = make_step("segmenter", "unet", {"unit": "um" if mpp else "px"})
    sized = sized_for(step, [Stock(mpp, (side, side), np.array([diameter]), [], [], None)])
    assert sized.mpp == working and sized.crop % sized.stride == 0


def test_a_sliver_joins_its_region_and_a_class_of_small_objects_stays():
    classes = np.zeros((60, 60), int)
    classes[5:45, 5:45], classes[5, 10:12], classes[50:56, 50:56] = 1, 2, 2
    seen = np.stack([classes > 0, classes == 1, classes == 2]).astype(np.float32) * 8 - 4
    options = {"classes": ["big", "small"], "diameter": 45, "smallest": 7}
    found = make_step("segmenter", "unet", options).decide(seen)
    assert list(found.classes) == ["big", "small"]
    assert np.bincount(found.mask().ravel())[1:].tolist() == [1600, 36]


@pytest.mark.parametrize(("most", "are_classes"), [(4, False), (14, False), (1, True)])
def test_objects_coloured_from_one_palette_are_not_classes(most, are_classes):
    rng, stocks = np.random.default_rng(0), []
    palette = [f"#{colour:06x}" for colour in rng.integers(2**24, size=14)]
    for number in rng.integers(1, most + 1, 20):
        values = palette[:number] if most > 1 else [rng.choice(palette[:2])]
        stocks.append(Stock(1, (9, 9), np.ones(number), [], values, rng.normal(size=(number, 3))))
    assert masks_hold_classes(stocks) is are_classes


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "x,y\n0.2,0.5\n0.9,0.1\n", "all from 0 to 1"),
        (
            "a.xml",
            "<annotation><size><width>48</width><height>48</height></size></annotation>",
            "was drawn on one of 48 by 48",
        ),
    ],
)
def test_marks_at_another_scale_are_refused(tmp_path, name, text, message):
    write_mask(field(0)[1], tmp_path / "a.png")
    (tmp_path / name).write_text(text)
    with pytest.raises(eosin.EosinError, match=message):
        read_case(tmp_path / "a.png", tmp_path / name, None)
