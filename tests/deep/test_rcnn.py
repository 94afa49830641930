import json
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

import eosin
from eosin.core.errors import EosinError
from eosin.deep.objects import boxes, rcnn
from eosin.deep.objects.finder import LEAST_SCORE, Marked
from eosin.model.catalog import make_step
from eosin.segment.objects import Objects
from eosin.workflows.segmenting import objects, slide_outliner

TINY = {"source": "timm/test_resnet", "scratch": True, "width": 24, "crop": 64, "batch": 4}
TINY |= {"rate": 0.01, "jitter": 0.05, "epochs": 4}
COLOURS = {"blue": (60, 30, 130), "red": (200, 60, 70)}


def draw(seed, shape=(84, 84)):
    """Ovals of two colours on pink."""
    rng, mask, names = np.random.default_rng(seed), np.zeros(shape, np.int32), []
    rgb = rng.normal((235, 180, 215), 4, (*shape, 3)).astype(np.uint8)
    for y, x in np.argwhere(rng.random(np.array(shape) // 42) < 0.7):
        centre, radii = rng.integers(-4, 5, 2) + 42 * np.array([x, y]) + 21, rng.integers(11, 16, 2)
        names.append(str(rng.choice(list(COLOURS))))
        for array, value in ((rgb, COLOURS[names[-1]]), (mask, len(names))):
            cv2.ellipse(array, centre.tolist(), radii.tolist(), 0, 0, 360, value, -1)
    return Marked(rgb, Objects.of_mask(mask, np.array(names, object)))


def write_cohort(folder, number=20):
    """As Roboflow saves it: the images, and one COCO file of their boxes."""
    folder.mkdir()
    images, annotations = [], []
    for at in range(number):
        rgb, truth = draw(at)
        Image.fromarray(rgb).save(folder / f"{at}.png")
        images.append({"id": at, "file_name": f"{at}.png"})
        for (x, y, u, v), name in zip(truth.shapes().boxes.tolist(), truth.classes, strict=True):
            annotations.append({"image_id": at, "category_id": name, "bbox": [x, y, u - x, v - y]})
    content = {"images": images, "annotations": annotations}
    (folder / "_annotations.coco.json").write_text(json.dumps(content))
    return folder


def sized(name, examples, **options):
    step = make_step("segmenter", name, TINY | {"unit": "px", "classes": list(COLOURS)} | options)
    return step.suited(1, np.concatenate([one.truth.diameters() for one in examples]))


@pytest.fixture(scope="module", autouse=True)
def _few_crops_are_watched(torch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("eosin.deep.objects.rcnn_training.WATCHED_CROPS", 4)
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boxes")
    settings = {f"segmenter.{key}": value for key, value in TINY.items()}
    recipe = eosin.load_recipe("faster-rcnn", settings | {"segmenter.precision": "int8"})
    eosin.train(write_cohort(folder / "data"), folder / "run", recipe=recipe, mpp=0.5, workers=1)
    return folder / "run"


def test_faster_rcnn_learns_boxes_and_classes_from_coco(trained):
    metrics = json.loads((trained / "metrics.json").read_text())["metrics"]
    assert metrics["map"]["value"] > 0.8
    assert metrics["f1"]["value"] > 0.8


def test_it_predicts_without_torch(trained, cli, tmp_path):
    for name in ("torch", "torchvision"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not installed')")
    rgb, truth = draw(100, (130, 210))
    Image.fromarray(rgb).save(tmp_path / "a.png")
    out, env = tmp_path / "out", {"PYTHONPATH": str(tmp_path)}
    cli("predict", trained, tmp_path / "a.png", "-o", out, "--mpp", 0.5, env=env)
    row = pd.read_csv(out / "predictions.csv").iloc[0]
    assert [row.count_blue, row.count_red] == [(truth.classes == name).sum() for name in COLOURS]


def test_neither_windows_nor_tiles_change_the_boxes(trained, tmp_path, monkeypatch):
    model, rgb = eosin.load(trained / "model.eosin"), draw(101, (420, 600)).rgb
    Image.fromarray(rgb).save(tmp_path / "a.png")

    def found():
        shapes = eosin.outline(model, tmp_path / "a.png", mpp=0.5, workers=1)
        return shapes.boxes[np.lexsort(shapes.centres.T // 42)]

    whole = found()
    assert len(whole) > 80
    monkeypatch.setattr(rcnn, "WINDOW", 400)
    np.testing.assert_allclose(found(), whole, atol=0.5)
    monkeypatch.setattr(slide_outliner, "TILE", 200)
    monkeypatch.setattr(slide_outliner, "MARGINS_PER_TILE", 4)
    monkeypatch.setattr(objects, "WHOLE_PIXELS", 200**2)
    np.testing.assert_allclose(found(), whole, atol=0.5)


def test_mask_rcnn_learns_and_its_graphs_give_what_torchvision_does(torch, monkeypatch):
    from torchvision.models.detection.roi_heads import paste_masks_in_image
    from torchvision.ops import nms

    from eosin.deep.objects import rcnn_training

    examples, networks = [draw(seed) for seed in range(8)], []
    train = rcnn_training.train_rcnn
    monkeypatch.setattr(
        rcnn_training, "train_rcnn", lambda *given: networks.append(train(*given)) or networks[0]
    )
    step = sized("mask-rcnn", examples, precision="float32").learn(examples, [], 0, 1)
    rgb, truth = draw(100, (128, 176))
    found = step.find(rgb)
    assert step.merit(truth, found)[0] > 0.7

    network, batch = networks[0][0], torch.from_numpy(rgb[None])
    network.model.rpn.score_thresh = rcnn.LEAST_PROPOSAL
    network.model.roi_heads.score_thresh = step.threshold
    with torch.no_grad():
        (expected,) = network.detections(batch, network.model.backbone(batch))
    kept = nms(expected["boxes"], expected["scores"], rcnn.SAME_OBJECT)
    expected = {key: values[kept] for key, values in expected.items()}
    own = rcnn.FasterRCNN(**step.options).decide(replace(step.look(rgb), outliner=None))
    np.testing.assert_allclose(own.scores, expected["scores"], atol=1e-3)
    np.testing.assert_allclose(shapely.bounds(own.places), expected["boxes"], atol=0.01)
    assert list(own.classes) == [step.classes[label - 1] for label in expected["labels"]]
    masks = paste_masks_in_image(expected["masks"], expected["boxes"], rgb.shape[:2])[:, 0] > 0.5
    for number, score in enumerate(found.scores, 1):
        mask, theirs = found.mask() == number, masks[own.scores.tolist().index(score)].numpy()
        assert (mask & theirs).sum() > 0.8 * (mask | theirs).sum()
    assert len(step.find(np.full((20, 9, 3), (235, 180, 215), np.uint8))) == 0


def test_rare_objects_get_a_second_round_on_the_false_finds(monkeypatch):
    from eosin.deep.objects import mining, rcnn_training

    rgb, truth = draw(2, (42, 42))
    wide = np.full((256, 256, 3), (235, 180, 215), np.uint8)
    wide[:42, :42] = wide[200:242, 150:192] = rgb  # The second is not marked.
    marked = Objects("boxes", truth.as_form("boxes").places, (256, 256), truth.classes)
    examples, rounds = [Marked(wide, marked)], []
    monkeypatch.setattr(mining.loop, "train", lambda *_: np.zeros((1, 4)))
    monkeypatch.setattr(mining, "Crops", lambda *given: rounds.append(given[2]) or real(*given))
    real = rcnn_training.Crops
    rcnn_training.train_rcnn(
        sized("faster-rcnn", examples, threshold=LEAST_SCORE), examples, [], 0, 1
    )
    (mistakes,) = rounds
    assert len(mistakes)
    assert not shapely.contains_xy(marked.places[0], *mistakes[:, 1:].T).any()


@pytest.mark.parametrize("form", ["boxes", "masks"])
def test_crops_keep_boxes_on_their_objects(form):
    from eosin.deep.objects.crops import Crops
    from eosin.deep.objects.rcnn_training import Targets

    rgb, truth = draw(3, (126, 168))
    examples = [Marked(rgb, truth.as_form(form))]
    step, rng = sized("faster-rcnn", examples, crop=96), np.random.default_rng(0)
    crops, targets, whole = Crops(step, examples), Targets(step, examples[0].truth), 0
    for _ in range(20):
        cut = crops.cut(rng, True, turn=form == "masks")
        mask = cv2.warpAffine(truth.mask(), cut.matrix, (96, 96), flags=cv2.INTER_NEAREST)
        for *box, label, number in targets.within(cut)[0].tolist():
            if min(box) > 0 and max(box) < 96:
                y, x = np.nonzero(mask == number)
                assert box == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=1.5)
                assert step.classes[int(label) - 1] == truth.classes[int(number) - 1]
                whole += 1
    assert whole > 10


@pytest.mark.parametrize("seed", range(4))
def test_suppression_and_pooling_are_torchvision_s(torch, seed):
    from torchvision.ops import batched_nms, roi_align

    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 40, (300, 2))
    places = np.hstack([corners, corners + 2 ** rng.uniform(-1, 5, (300, 2))]).astype(np.float32)
    scores, groups = rng.random(300, np.float32), rng.integers(0, 2, 300)
    for overlap in (0.1, 0.4, 0.7):
        expected = batched_nms(*map(torch.tensor, (places, scores, groups)), overlap)
        assert boxes.suppress(places, scores, groups, overlap).tolist() == expected.tolist()
    features = rng.random((72, 75, 3), np.float32)
    expected = roi_align(
        torch.tensor(features).movedim(2, 0)[None], [torch.tensor(places)], 7, 1, 1
    )
    np.testing.assert_allclose(boxes.pool(features, places, 7), expected.movedim(1, 3), atol=1e-4)


def test_scale_and_anchors_follow_the_objects():
    step = rcnn.FasterRCNN(unit="px")
    even, mixed = (step.suited(1, np.repeat([small, 100, 200], [10, 80, 10])) for small in (90, 16))
    assert (even.mpp, mixed.mpp) == (2, 1)
    assert (mixed.anchors[0], mixed.anchors[-1]) == (14, 177)
    with pytest.raises(EosinError, match="an anchor must be"):
        rcnn.FasterRCNN(anchors=(0.0,))
