"""What all commands have in common."""

import inspect
import signal
import subprocess
import sys
from contextlib import nullcontext

import pytest
import typer

import eosin
from eosin.cli import app

APPLIED_BY_THE_COMMAND = {("predict", "settings"), ("evaluate", "settings")}


@pytest.mark.parametrize(
    "verb", ["train", "evaluate", "compare", "audit", "predict", "embed", "normalize"]
)
def test_each_option_is_a_keyword_of_the_verb_with_the_same_default(verb):
    keywords = inspect.signature(getattr(eosin, verb)).parameters
    for option in typer.main.get_command(app).commands[verb].params:
        if not option.required and (verb, option.name) not in APPLIED_BY_THE_COMMAND:
            default = keywords[option.name].default
            assert option.default == (None if default == () else default), option.name


@pytest.mark.skipif(sys.platform == "win32", reason="It has no such signals.")
def test_a_stopped_command_says_so_and_leaves_nothing(cohort, tmp_path):
    command = [sys.executable, "-m", "eosin", "train", cohort, "-o", tmp_path / "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)  # A shell's background job ignores SIGINT.
        said = process.communicate()[1].decode()
    assert process.returncode == 130
    assert "Stopped before the end" in said and "Traceback" not in said
    assert not (tmp_path / "run").exists()


def test_running_out_of_memory_is_not_taken_for_some_failed_inputs(monkeypatch, capsys):
    def exhaust(**_):
        raise MemoryError

    monkeypatch.setattr(eosin.cli, "app", exhaust)
    monkeypatch.setattr(eosin.cli, "showing_progress", nullcontext)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit, match="2"):
        eosin.cli.main()
    assert "--workers" in capsys.readouterr().err
