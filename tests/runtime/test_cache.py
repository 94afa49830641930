import sqlite3
from contextlib import closing

import pytest

from eosin.runtime.cache import Store, cached_bytes


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EOSIN_CACHE", str(tmp_path))


def test_a_damaged_file_is_made_again(tmp_path):
    cached_bytes("graph", lambda: b"first")
    assert cached_bytes("graph", lambda: b"second") == b"first"
    (tmp_path / "graph").write_bytes((tmp_path / "graph").read_bytes()[:-1])
    assert cached_bytes("graph", lambda: b"third") == b"third"


def test_a_damaged_entry_is_not_returned():
    with Store("features") as store:
        store.put({"a": b"one", "b": b"two"})
    with closing(sqlite3.connect(store.path)) as database, database:
        database.execute("UPDATE entries SET value = x'00' WHERE key = 'a'")
    with Store("features") as store:
        assert store.get(["a", "b", "c"]) == {"b": b"two"}


def test_of_two_runs_that_make_a_file_both_take_the_first():
    def slower():
        cached_bytes("verdict", lambda: b"first")
        return b"second"

    assert cached_bytes("verdict", slower) == b"first"


def test_a_full_or_damaged_cache_costs_only_time(tmp_path, caplog):
    with Store("full") as store:
        store._db.execute("PRAGMA max_page_count = 4")
        for key in "ab":
            store.put({key: bytes(1_000_000)})
        assert store.get(["a"]) == {}
    (tmp_path / "damaged.sqlite").write_text("not a database" * 100)
    with Store("damaged") as store:
        store.put({"a": b"one"})
        assert store.get(["a"]) == {}
    assert cached_bytes("damaged.sqlite/graph", lambda: b"made") == b"made"
    assert len(caplog.messages) == 3 and all("EOSIN_CACHE" in line for line in caplog.messages)
