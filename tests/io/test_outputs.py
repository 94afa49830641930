import errno
import os
import resource
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from eosin import EosinError
from eosin.core.atomic import atomic, is_full, write_atomically
from eosin.io.companions import slide_stamp
from eosin.io.hdf5 import write_bag
from eosin.io.ledger import Entry, Ledger
from eosin.io.locks import exclusive, holding
from eosin.io.outputs import check_output, staged

NAMES = ("metrics.json", "model.eosin", "report.html")


def write(out, text):
    with staged(out) as folder:
        for name in NAMES:
            (folder / name).write_text(text)


def texts(out):
    return [path.read_text() for path in out.glob("[!.]*")]


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_stopped_at_any_step_a_run_is_never_a_mix_and_never_lost(tmp_path):
    def stopping(step):
        def stop_or_go(*arguments, **options):
            if next(steps) == moment:
                raise KeyboardInterrupt
            return step(*arguments, **options)

        return stop_or_go

    for moment in count():
        out, steps = tmp_path / str(moment), count()
        write(out, "old")
        try:
            with pytest.MonkeyPatch.context() as patch:
                for name in ("replace", "unlink", "rmdir"):
                    patch.setattr(Path, name, stopping(getattr(Path, name)))
                write(out, "new")
            break
        except KeyboardInterrupt:
            assert len(set(texts(out))) <= 1
        with pytest.raises(EosinError, match="already holds"):
            check_output(out, NAMES, False)
        assert texts(out) == ["new" if moment else "old"] * 3 and len(names_in(out)) == 3
    assert moment > 6


def test_a_full_disk_is_named_and_leaves_the_old_files(tmp_path):
    write(tmp_path, "old")
    with pytest.raises(OSError) as raised, staged(tmp_path) as folder, atomic(folder / NAMES[0]):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert raised.value.filename == str(tmp_path)
    assert texts(tmp_path) == ["old"] * 3 and len(names_in(tmp_path)) == 3


@pytest.mark.parametrize("room", [0, 3_000, 100_000, 410_000])
def test_hdf5_reports_a_full_disk_as_other_writers_do(tmp_path, room):
    batches = [(np.ones((100, 512), np.float32), np.zeros((100, 2), int))] * 2
    facts = {"patch_size_level0": 224, "mpp": 0.5}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError) as raised:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            write_bag(tmp_path / "a.h5", 512, batches, facts, False)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert is_full(raised.value) and "\n" not in str(raised.value)


def test_only_drafts_abandoned_long_ago_are_removed(tmp_path):
    names = [".partial-0123456789ab.npy", ".partial-mine", ".partial-ba9876543210"]
    for name in names:
        (tmp_path / name).touch()
    for name in names[:2]:
        os.utime(tmp_path / name, (0, 0))
    write_atomically(tmp_path / "a", "")
    assert names_in(tmp_path) == {"a", *names[1:]}


def test_a_folder_takes_one_run_at_a_time_and_a_killed_one_lets_go(tmp_path):
    @exclusive
    def verb(data, out=None):
        return data

    out = tmp_path / "deep" / "out"
    assert verb(1) == verb(1, out=out) == 1 and not any(tmp_path.iterdir())
    hold = (
        "import pathlib, sys; from eosin.io import locks, outputs\n"
        "with locks.holding(out := pathlib.Path(sys.argv[1])), outputs.staged(out):\n"
        "    print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, out], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(EosinError, match="Another run is writing in"):
            verb(1, out)
        other.kill()
    with holding(out), pytest.raises(EosinError, match="Another run"):
        verb(1, out)
    assert not any(out.iterdir())


def test_a_result_whose_draft_another_run_removed_is_not_vouched_for(tmp_path):
    ledger, entry = Ledger(tmp_path), Entry("a", "model", ["a.svs"])

    def whole(stage):
        for name in "12":
            write_atomically(stage / name, name)

    def overtaken(stage):
        write_atomically(stage / "1", "1")
        ledger.make(entry, whole)
        write_atomically(stage / "2", "2")

    with pytest.raises(EosinError, match="another run"):
        ledger.make(entry, overtaken)
    assert sorted(texts(tmp_path)) == ["1", "2"] and ledger.finished(entry) == {}


@pytest.mark.parametrize(("name", "part"), [("a.mrxs", "a/Data0000.dat"), ("a.vms", "a1.jpg")])
def test_a_slide_has_changed_if_one_of_its_files_has(tmp_path, name, part):
    write_atomically(tmp_path / name, "ImageFile=a1.jpg")
    write_atomically(tmp_path / part, "half")
    before = slide_stamp(tmp_path / name)
    write_atomically(tmp_path / part, "whole")
    assert slide_stamp(tmp_path / name) != before
