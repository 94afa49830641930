"""Every example of the manual runs on tiny drawn data, or if it says `parsed`, is parsed."""

import ast
import inspect
import re
import shutil
import tomllib

import pytest
import typer
from docs.inputs import lay_out
from docs.pages import PAGES, ROOT, examples

import eosin
from eosin.cli import app
from eosin.workflows.comparison.grid import list_candidates, read_grid
from eosin.workflows.comparison.studies import load_study

COMMANDS = typer.main.get_command(app)
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
OTHER_PROGRAMS = ("python", "python3", "source", "dask", "ssh")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return lay_out(tmp_path_factory.mktemp("inputs"))


def parse_eosin(name, *arguments):
    given = COMMANDS.commands[name].make_context(name, list(arguments)).params
    recipe, settings = given.get("recipe"), given.get("settings") or ()
    if recipe == "default" and any(setting.startswith("segmenter.") for setting in settings):
        recipe = "unet-instances"  # What the masks of `outlined` would choose.
    if given.get("study"):
        study = load_study(given["study"])
        list_candidates(study.recipes, study.grid)
    elif name == "compare":
        list_candidates(given["recipes"] or ["default"], read_grid(settings))
    elif recipe and not recipe.endswith(".eosin"):
        eosin.load_recipe(recipe, settings)


def parse_command(program, *arguments):
    if program == "eosin":
        parse_eosin(*arguments)
    elif program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
    elif program == "pip":
        for names in re.findall(r"\[(.*?)\]", " ".join(arguments)):
            assert set(names.split(",")) <= set(EXTRAS)
    else:
        assert program in OTHER_PROGRAMS


def parse_python(text):
    """Each call of `eosin.NAME` must fit its signature."""
    for call in ast.walk(ast.parse(text)):
        if isinstance(call, ast.Call) and re.fullmatch(r"eosin\.\w+", ast.unparse(call.func)):
            signature = inspect.signature(getattr(eosin, call.func.attr))
            signature.bind(*call.args, **{keyword.arg: None for keyword in call.keywords})


def try_example(example, names, folder):
    match example.language, example.is_run:
        case "sh", True:
            for program, *arguments in example.commands:
                assert program == "eosin"
                assert not COMMANDS.main(arguments, standalone_mode=False), arguments
        case "sh", False:
            for command in example.commands:
                parse_command(*command)
        case "python", True:
            exec(example.text, names)
        case "python", False:
            parse_python(example.text)
        case "toml", _:  # Its first line names the file.
            (folder / example.text.split()[1]).write_text(example.text)
        case other:
            assert other == ("text", True), "Give the block a language."


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: str(page.relative_to(ROOT))
)
def test_examples(page, inputs, run, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    if not any(re.search(r"-o run\s", e.text) for e in examples(page) if e.is_run):
        shutil.copytree(run, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    # The viewer opens its folder and its port, and then does not wait for Ctrl-C.
    monkeypatch.setattr("eosin.viewer.server._run", lambda *_: None)
    monkeypatch.setattr("webbrowser.open", lambda _: None)
    names = {}
    for example in examples(page):
        try_example(example, names, tmp_path)
