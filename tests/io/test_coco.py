import json

import numpy as np
import pytest
from PIL import Image

from eosin.core.errors import EosinError
from eosin.io import coco
from eosin.io.truth import read_case
from eosin.io.truth_files import find_truths

ELL = np.zeros((48, 64), bool)
ELL[5:40, 10:14] = ELL[30:40, 14:20] = True
PACKED = "U?S1=00000i0WO0000000000RQ2"
"""As pycocotools writes it."""
RUNS = np.diff([0, *(1 + np.flatnonzero(np.diff(ELL.T.ravel()))), ELL.size]).tolist()
BOX = {"bbox": [10, 5, 10, 35]}


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 48), "pink").save(path)
    return path


def write(path, objects):
    """`objects` has each file name's annotations."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = {
        "images": [
            {"id": at, "file_name": name, "width": 64, "height": 48}
            for at, name in enumerate(objects)
        ],
        "annotations": [
            {"image_id": at, "category_id": 7, **item}
            for at, items in enumerate(objects.values())
            for item in items
        ],
        "categories": [{"id": 0, "name": "cells"}, {"id": 7, "name": "mitosis"}],
    }
    path.write_text(json.dumps(content))
    return path


def case_of(folder, *items):
    image = picture(folder / "a.png")
    return read_case(image, write(folder / "all.json", {"a.png": items}), None)


@pytest.mark.parametrize(
    ("image", "file", "name"),
    [
        ("images/a.png", "annotations/instances.json", "a.png"),
        ("images/p1/a.png", "boxes/all.json", "p1\\a.png"),
        ("images/a.png", "result.json", "/another/computer/a.png"),
        ("train/a.png", "train/_annotations.coco.json", "a.png"),
        ("train2017/a.png", "annotations/instances_train2017.json", "a.png"),
        ("p1/a.png", "all.json", "p1/a.png"),
    ],
)
def test_usual_layouts(tmp_path, image, file, name):
    image, file = picture(tmp_path / image), write(tmp_path / file, {name: [BOX]})
    assert find_truths([image]) == [file]
    case = read_case(image, file, None)
    assert (case.form, case.truth.labels) == ("boxes", ["mitosis"])
    assert case.truth.boxes.tolist() == [[10, 5, 20, 40]]


def test_an_image_with_no_objects_is_an_example_and_one_not_listed_is_not(tmp_path):
    images = [picture(tmp_path / f"{name}.png") for name in "abc"]
    file = write(tmp_path / "all.json", {"a.png": [BOX], "b.png": []})
    coco._parse.cache_clear()
    assert find_truths(images) == [file, file, None]
    assert [read_case(image, file, None).is_empty for image in images[:2]] == [False, True]
    assert coco._parse.cache_info().misses == 1


def test_images_of_one_name_are_never_confused(tmp_path):
    one, other = (picture(tmp_path / "images" / name / "a.png") for name in ("train", "val"))
    first = write(tmp_path / "annotations/instances_train.json", {"train/a.png": [BOX]})
    assert find_truths([one, other]) == [first, None]
    write(first, {"a.png": [BOX]})
    with pytest.raises(EosinError, match="which could be"):
        find_truths([one, other])
    second = write(tmp_path / "annotations/instances_val.json", {"a.png": []})
    assert find_truths([one, other]) == [first, second]


@pytest.mark.parametrize(
    "segmentation",
    [
        {"size": [48, 64], "counts": PACKED},
        {"size": [48, 64], "counts": RUNS},
        [[10, 5, 14, 5, 14, 40, 10, 40], [14, 30, 20, 30, 20, 40, 14, 40]],
    ],
)
def test_outlines(tmp_path, segmentation):
    case = case_of(tmp_path, BOX | {"segmentation": segmentation})
    assert (case.form, list(case.classes)) == ("masks", ["mitosis"])
    assert (case.truth == ELL).all()


def test_a_crowd_is_hidden_but_not_the_objects_marked_in_it(tmp_path):
    crowd = {"iscrowd": 1, "segmentation": {"size": [48, 64], "counts": RUNS}}
    case = case_of(tmp_path, crowd, {"bbox": [10, 5, 8, 8]})
    hidden = ELL.copy()
    hidden[5:13] = False
    assert len(case.truth) == 1
    assert ((case.rgb == 255).all(axis=2) == hidden).all()


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"bbox": [1, 2, -3, 4]}, "is not left, top, width and height"),
        ({"bbox": [100, 2, 3, 4]}, "lie outside"),
        ({}, "'bbox' is missing"),
        ({"segmentation": {"size": [48, 64], "counts": [5, 10**12]}}, "does not cover"),
        ({"segmentation": {"size": [48, 64], "counts": "o" * 99}}, "not in COCO's code"),
    ],
)
def test_bad_objects_are_named(tmp_path, item, message):
    with pytest.raises(EosinError, match=message) as error:
        case_of(tmp_path, item)
    assert "all.json" in str(error.value)


def test_a_wrong_size_and_a_cut_file_are_named(tmp_path):
    image, file = tmp_path / "a.png", write(tmp_path / "all.json", {"a.png": [BOX]})
    Image.new("RGB", (32, 24)).save(image)
    with pytest.raises(EosinError, match="says 64 by 48"):
        read_case(image, file, None)
    file.write_text(file.read_text()[:-30])
    with pytest.raises(EosinError, match="cannot be read as COCO"):
        find_truths([image])
