"""U-Nets and FCNs through train, predict and evaluate."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from marked import TINY, field, write_fields
from PIL import Image

import eosin
from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.deep.objects import mappers
from eosin.deep.objects.finder import Marked
from eosin.io.masks import paint, write_mask
from eosin.io.slide import open_slide
from eosin.metrics.segmentation import aji, dice
from eosin.model.catalog import make_step
from eosin.segment.objects import Objects
from eosin.workflows.segmenting import fitting, slide_outliner

PATIENT = r"patient(\d+)"


def train(folder, truth, settings=(), **options):
    data = write_fields(folder / "data", truth)
    return eosin.train(
        data, folder / "run", settings=TINY | dict(settings), patient=PATIENT, workers=1, **options
    )


@pytest.fixture(scope="module")
def instances(tmp_path_factory):
    folder = tmp_path_factory.mktemp("instances")
    test = write_fields(folder / "test", "instances", range(20, 24))
    return folder, train(folder, "instances", mpp=0.5, test=test)


@pytest.fixture(scope="module")
def points(tmp_path_factory):
    return train(tmp_path_factory.mktemp("points"), "points", mpp=0.5)


def test_touching_objects_and_their_types_are_learned(instances):
    folder, result = instances
    assert (result.model.recipe, result.model.classes) == ("unet-instances", ("1", "2"))
    assert (result.metrics["value"][["aji", "class_f1", "class_dice"]] > 0.75).all()
    held_out = pd.read_csv(folder / "run" / "validation.csv")
    assert len(held_out) == 2 and held_out["patient"].nunique() == 1
    assert len(result.summary["cross_validation"]["learning"]) == TINY["segmenter.epochs"]
    assert "F1 by class" in (folder / "run" / "report.html").read_text()


def test_a_model_predicts_without_torch(instances, tmp_path):
    rgb, mask, types = field(50)
    Image.fromarray(rgb).save(tmp_path / "new.png")
    program = "import sys; sys.modules['torch'] = None; from eosin.cli import main; main()"
    arguments = ["predict", instances[0] / "run", tmp_path / "new.png", "-o", tmp_path / "out"]
    subprocess.run([sys.executable, "-c", program, *arguments, "--mpp", "0.5"], check=True)
    assert aji(mask, np.array(Image.open(tmp_path / "out" / "new" / "mask.png"))) > 0.7
    shapes = eosin.read_annotations(tmp_path / "out" / "new" / "objects.geojson")
    x, y = shapes.centres.astype(int).T
    assert shapes.labels == list(map(str, types[y, x]))


@pytest.mark.parametrize(("mpp", "shift"), [(0.5, (0, 0)), (0.5, (0.4, 0.7)), (0.25, (0.8, 0.3))])
def test_tiles_leave_no_seams(instances, points, tmp_path, monkeypatch, mpp, shift):
    image = Image.fromarray(field(60, 720)[0])
    image.resize([round(720 * 0.5 / mpp)] * 2, Image.NEAREST).save(tmp_path / "large.png")
    monkeypatch.setattr(slide_outliner, "TILE", 200)
    monkeypatch.setattr(slide_outliner, "MARGINS_PER_TILE", 4)
    slide = open_slide(tmp_path / "large.png", mpp)
    for model in (instances[1].model, points.model):
        tiled = Shapes.join(list(slide_outliner.SlideOutliner(model, slide, None, 1, shift)))
        whole = eosin.outline(model, np.array(Image.open(slide.path)), mpp=mpp)
        assert len(tiled) == len(whole) > 200
        assert sorted(tiled.labels) == sorted(whole.labels)
        assert list(tiled.table) == list(whole.table)
        if whole.areas.any():
            blank = np.zeros((2, slide.height, slide.width), np.int32)
            assert aji(*map(paint, (tiled.geometry, whole.geometry), blank)) > 0.9


def test_windows_of_a_large_array_give_the_maps_of_the_whole(instances, monkeypatch):
    step, rgb = instances[1].model.role("segmenter")[0], field(61, 480)[0][:, :451]
    whole = step.find(rgb).mask()
    monkeypatch.setattr(mappers, "WINDOW", 256)
    assert aji(whole, step.find(rgb).mask()) > 0.99


def test_points_are_learned_with_their_names(points):
    assert (points.model.recipe, points.model.classes) == ("points", ("Purple", "red"))
    assert (points.metrics["value"][["f1", "class_f1"]] > 0.85).all()
    found = eosin.outline(
        pickle.loads(pickle.dumps(points.model)), field(7, touching=False)[0], mpp=0.5
    )
    assert len(found) == 4 and not found.areas.any()
    assert not len(eosin.outline(points.model, np.full((5, 3, 3), 230, np.uint8), mpp=0.5))


def test_classes_are_learned_from_images_with_no_scale(tmp_path):
    result = train(tmp_path, "classes")
    assert (result.model.recipe, result.model.classes) == ("unet", ("1", "2"))
    assert result.metrics["value"]["class_dice"] > 0.85
    rgb, mask, _ = field(70, touching=False)
    found = eosin.outline(tmp_path / "run", rgb)
    assert found.table["area_px2"].sum() == pytest.approx((mask > 0).sum(), rel=0.15)
    row = eosin.predict(tmp_path / "run", rgb, tmp_path / "out").iloc[0]
    assert (row["status"], row["objects"]) == ("ok", 4)
    doubled = rgb.repeat(2, 0).repeat(2, 1)
    row = eosin.predict(tmp_path / "run", doubled, mpp=0.5, model_mpp=1).iloc[0]
    assert 4 * row["area_um2_mean"] == pytest.approx((mask > 0).sum(), rel=0.15)


def test_an_fcn_learns_and_runs_on_a_device(tmp_path, torch, instances):
    from eosin.deep.accelerated import TorchGraph
    from eosin.runtime.inference import Network

    result = train(tmp_path, "binary", {"segmenter.epochs": 5}, recipe="fcn", mpp=0.5)
    rgb, mask, _ = field(80, touching=False)
    assert dice(mask, result.model.role("segmenter")[0].segment(rgb, 0.5)) > 0.7
    for model in (result.model, instances[1].model):
        graph = model.role("segmenter")[0].state["graph"]
        found = TorchGraph(graph, torch.device("cpu"), torch.float32)(torch.from_numpy(rgb[None]))
        expected = Network(graph)(rgb[None])
        assert np.linalg.norm(found.numpy() - expected) < 0.08 * np.linalg.norm(expected)


def test_a_trained_model_stands_in_for_the_built_in_nuclei(instances, cohort, tmp_path):
    run, rgb = instances[0] / "run", field(90)[0]
    recipe = eosin.load_recipe("morphology", {"segmenter": str(run), "tiling.mpp": 0.5})
    features = dict(zip(recipe.columns, recipe.extract([rgb])[0], strict=True))
    area = next(value for name, value in features.items() if "nucleus area" in name.lower())
    assert area == pytest.approx(eosin.outline(run, rgb, mpp=0.5).table["area_um2"].mean(), 1e-4)
    trained = eosin.train(cohort, tmp_path, recipe=recipe, mpp=0.5, folds=2).model
    assert np.array_equal(eosin.load(tmp_path).extract([rgb]), recipe.extract([rgb]), True)
    assert not trained.segments
    with pytest.raises(EosinError, match="only serves the features of 'morphology'"):
        eosin.load_recipe("default", {"segmenter": str(run)})


@pytest.fixture
def perfect(monkeypatch):
    """A 'network' that sees the drawn colours, so that the workflow is tested without training."""
    calls = []

    def learn(step, examples, watched, seed, workers):
        calls.append([{one.rgb.tobytes() for one in side} for side in (examples, watched)])
        return step.with_state(curves=np.zeros((1, 4)))

    monkeypatch.setattr(mappers.Mapper, "learn", learn)
    monkeypatch.setattr(mappers.Mapper, "look", lambda _, rgb: 120 - rgb[None, ..., 1].astype("f4"))
    return calls


def test_faults_in_the_truth_are_named_before_training(tmp_path, perfect, caplog, monkeypatch):
    data = write_fields(tmp_path, "binary", range(12))
    (data / "masks" / "patient0_0.png").unlink()
    write_mask(np.zeros((50, 50), int), data / "masks" / "patient1_2.png")
    write_mask(np.zeros((96, 96), int), data / "masks" / "patient2_4.png")
    learn, said = mappers.Mapper.learn, []
    monkeypatch.setattr(
        mappers.Mapper, "learn", lambda *a: (said.append(caplog.text), learn(*a))[1]
    )
    result = eosin.train(data, recipe="unet", patient=PATIENT)
    assert "patient0_0.png): it has no truth" in said[0]
    assert "masks/patient1_2.png is 50 by 50" in said[0]
    assert result.summary["failed"] == ["images/patient0_0.png", "images/patient1_2.png"]
    assert sum(map(len, perfect[0])) == 10


def test_folds_score_every_image_and_the_last_network_learns_them_all(tmp_path, perfect):
    result = eosin.train(write_fields(tmp_path, "binary"), recipe="unet", patient=PATIENT, folds=2)
    assert len(result.predictions) == 10
    assert (result.predictions.groupby("patient")["fold"].nunique() == 1).all()
    assert all(not learned & watched for learned, watched in perfect)
    assert [len(side) for side in perfect[-1]] == [10, 0]


def test_no_image_is_scored_with_thresholds_that_it_chose(tmp_path, perfect, monkeypatch):
    tuned, chosen_on = fitting._tuned, {}

    def marked(step, trials):
        step = replace(tuned(step, trials), sure=len(chosen_on) / 100)
        chosen_on[step.sure] = trials[0][1]
        return step

    monkeypatch.setattr(fitting, "_tuned", marked)
    recipe, cohort = (
        eosin.load_recipe("unet"),
        eosin.read_cohort(write_fields(tmp_path, "binary", range(20)), labelled=False),
    )
    fitter = fitting.make_fitter(recipe, fitting.Cases.find(cohort, None, None, 1))
    from eosin.workflows.common.splits import make_split

    held_out = fitter.validate(make_split(cohort, "image", None, 0), 0, False)[1]
    assert len(held_out) == 4
    for row, (_, model) in held_out.items():
        rows = chosen_on[model.role("segmenter")[0].sure]
        assert rows.sum() == 2 and not rows[row]


def test_networks_are_compared_on_the_same_folds(tmp_path, perfect):
    data = write_fields(tmp_path / "data", "binary")
    eosin.compare(
        data, tmp_path / "out", recipes=["unet", "nuclei"], mpp=0.5, folds=2, patient=PATIENT
    )
    table = pd.read_csv(tmp_path / "out" / "comparison.csv", index_col="recipe")
    assert table.loc["unet", "dice"] > 0.9 and len(perfect) == 2


def test_the_wrong_kind_of_truth_names_the_right_recipe(tmp_path):
    with pytest.raises(EosinError, match="Use --recipe points"):
        eosin.train(write_fields(tmp_path, "points"), recipe="unet")


def test_rare_objects_get_a_second_round_on_the_false_finds(monkeypatch):
    import shapely

    from eosin.deep.objects import mining
    from eosin.deep.objects.crops import Crops

    step = make_step("segmenter", "points", {"crop": 32, "epochs": 4})
    true, false = shapely.points([[20.5, 20.5]]), shapely.points([[400.5, 300.5]])
    crops = Crops(
        step, [Marked(np.zeros((500, 500, 3), "u1"), Objects("points", true, (500, 500)))]
    )
    found = Objects("points", np.append(true, false), (500, 500), None, np.array([0.9, 0.8]))
    rounds = []

    def make_task(used):
        rounds.append(used)
        return mining.Task(None, None, None, None, None, "")

    monkeypatch.setattr(mining.loop, "train", lambda _, plan, *rest: np.ones((plan.epochs, 4)))
    assert len(mining.train_with_mining(crops, make_task, lambda _: found, 0, 1)) == 4
    assert rounds[1].mistakes.tolist() == [[0, 400.5, 300.5]]
    rng = np.random.default_rng(0)
    places = np.array([rounds[1].cut(rng, False).matrix @ [400, 300, 1] for _ in range(200)])
    assert 0.2 < ((places >= 0) & (places < 32)).all(axis=1).mean() < 0.4


def test_a_saved_run_states_its_settings_as_json(instances):
    summary = json.loads((instances[0] / "run" / "metrics.json").read_text())
    (step,) = summary["steps"]["segmenter"]
    assert (step["finds"], step["unit"], step["mpp"]) == ("nucleus", "um", 0.5)


def test_evaluation_knows_the_training_patients(tmp_path, perfect):
    data = write_fields(tmp_path / "data", "binary")
    model = eosin.train(data, tmp_path / "run", recipe="unet", patient=PATIENT).model
    test = write_fields(tmp_path / "test", "binary", range(30, 34))
    assert (
        eosin.evaluate(tmp_path / "run", test, patient=PATIENT).summary["figure"] == "new patients"
    )
    assert eosin.evaluate(model, test, patient=PATIENT).summary["figure"] == "per image"
    again = eosin.evaluate(tmp_path / "run", test, patient=r"_3(\d)")
    assert again.summary["seen_in_training"] == 4


@pytest.mark.parametrize("level", [0, 100, 255])
def test_a_flat_image_has_no_objects(tmp_path, perfect, level):
    model = eosin.train(write_fields(tmp_path, "binary"), recipe="unet").model
    row = eosin.predict(model, np.full((64, 64, 3), level, np.uint8)).iloc[0]
    assert (row["status"], row["objects"]) == ("no_tissue", 0)


def test_a_class_that_the_model_lacks_is_named(points, tmp_path):
    (table,) = (write_fields(tmp_path, "points", [40]) / "points").iterdir()
    table.write_text("x,y,Cell_Type\n20,20,violet\n70,70,RED\n")
    warnings = eosin.evaluate(points.model, tmp_path, mpp=0.5).summary["warnings"]
    assert any("the model lacks (violet)" in warning for warning in warnings)


@pytest.mark.parametrize(("bias", "precision"), [(0.1, "int8"), (80, "float32")])
def test_int8_is_kept_only_if_it_finds_the_objects(monkeypatch, bias, precision):
    def look(step, rgb):
        return 120 - step.state["bias"] - rgb[None, ..., 1].astype("f4")

    monkeypatch.setattr(mappers.Mapper, "look", look)
    step = make_step("segmenter", "unet", {"diameter": 16})
    examples = [Marked(rgb, Objects.of_mask(mask)) for rgb, mask, _ in map(field, range(3))]
    kept = step.with_state(bias=0).or_faithful(step.with_state(bias=bias), examples, 1)
    assert (kept.precision, kept.state["bias"] > 0) == (precision, precision == "int8")


def test_a_region_larger_than_any_tile_is_one_scored_object(tmp_path, perfect, monkeypatch):
    data = write_fields(tmp_path / "data", "binary")
    model = eosin.train(data, recipe="unet", split="holdout", mpp=0.5).model
    rgb = np.full((900, 900, 3), 200, np.uint8)
    rgb[50:850, 100:700] = 60
    Image.fromarray(rgb).save(tmp_path / "large.png")
    monkeypatch.setattr(slide_outliner, "TILE", 200)
    outliner = slide_outliner.SlideOutliner(model, open_slide(tmp_path / "large.png", 0.5), None)
    (row,) = Shapes.join(list(outliner)).table.to_dict("records")
    assert row["area_um2"] == pytest.approx(400 * 300, rel=0.02) and row["score"] > 0.99


def test_a_cameras_frames_are_brought_to_one_size(tmp_path, perfect):
    data, settings = write_fields(tmp_path, "binary"), {"segmenter.unit": "frame"}
    model, rgb = eosin.train(data, recipe="unet", settings=settings).model, field(5, 96)[0]
    large = rgb.repeat(5, 0).repeat(5, 1)
    assert model.role("segmenter")[0].to_scale(large, None).shape == rgb.shape
    areas = [eosin.outline(model, image).table["area_px2"].sum() for image in (rgb, large)]
    assert areas[1] == pytest.approx(25 * areas[0], rel=0.02)
