import pytest
from hypothesis import given
from hypothesis import strategies as st

import eosin
from eosin.model.model import ROLES
from eosin.model.recipe import built_in


@pytest.mark.parametrize("name", built_in())
def test_every_shipped_recipe_loads(name):
    assert eosin.load_recipe(name).recipe == name


def test_a_file_and_settings_combine(tmp_path):
    (tmp_path / "mine.toml").write_text('encoder = "resnet18"\nfeatures = ["lbp", "haralick"]\n')
    model = eosin.load_recipe(tmp_path / "mine.toml", ["classifier.trials=7", "imbalance=none"])
    assert [step.name for step in model.extractors] == ["resnet18", "lbp", "haralick"]
    assert model.head.classifier.trials == 7
    assert model.role("imbalance") == ()


@pytest.mark.parametrize(
    ("recipe", "setting", "message"),
    [
        ("defualt", "copies=1", "Did you mean 'default'"),
        ("default", "clasifier=knn", "Did you mean 'classifier'"),
        ("default", "classifier=bayesian-svn", "Did you mean 'bayesian-svm'"),
        ("default", "classifier.trails=3", "Did you mean 'trials'"),
        ("default", "classifier.trials=many", "Give a whole number"),
        ("default", "classifier.trials=-1", "from 0 to 1000"),
        ("default", "classifier", "has no value"),
        ("default", "encoder=none", "nothing describes the images"),
        ("nuclei", "features=lbp", "Set one kind to none"),
        ("morphology", "segmenter=nuclei", "Set one kind to none"),
    ],
)
def test_a_mistake_is_named_with_its_fix(recipe, setting, message):
    with pytest.raises(eosin.EosinError, match=message):
        eosin.load_recipe(recipe, [setting])


anything = st.recursive(
    st.text(max_size=300) | st.integers() | st.floats() | st.booleans() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["name", "C", ""]), inner),
    max_leaves=4,
)


@given(st.sampled_from([*ROLES, "copies", "classifier.C", "encoder.scales", "."]), anything)
def test_any_setting_is_taken_or_refused_plainly(key, value):
    try:
        assert eosin.load_recipe("default", {key: value}).extractors
    except eosin.EosinError as error:
        assert str(error).startswith("Recipe default: ")


@pytest.mark.parametrize("name", ["x" * 5000, "a\0b", ""])
def test_a_name_that_is_no_path_is_refused_plainly(name):
    with pytest.raises(eosin.EosinError, match="not a known"):
        eosin.load_recipe("default", {"classifier": name})


@pytest.mark.parametrize("name", built_in())
def test_naming_the_steps_that_a_recipe_has_changes_nothing(name):
    settings = eosin.load_recipe(name).settings()
    again = {role: [step["name"] for step in steps] for role, steps in settings.items()}
    assert eosin.load_recipe(name, again).settings() == settings


def test_a_table_starts_a_step_afresh():
    plain = eosin.load_recipe("default", ['classifier={ name = "bayesian-svm" }'])
    assert plain.head.classifier.discriminant == 0


def test_a_folder_is_not_taken_for_the_shipped_recipe_of_its_name(tmp_path):
    (run := tmp_path / "nuclei").mkdir()
    with pytest.raises(eosin.EosinError, match="There is no recipe"):
        eosin.load_recipe(run)
    (run / "model.eosin").touch()
    for model in (run, run / "model.eosin"):
        with pytest.raises(eosin.EosinError, match="is a trained model"):
            eosin.load_recipe(model, ["segmenter.threshold=0.4"])
