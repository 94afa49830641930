"""The cache folder. Everything in it can be made again, and is named by what it was made from."""

import hashlib
import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import platformdirs

from eosin.core.atomic import write_atomically
from eosin.core.steps import Step
from eosin.runtime.progress import log

DIGEST_BYTES = 32


def cache_folder() -> Path:
    return Path(os.environ.get("EOSIN_CACHE") or platformdirs.user_cache_dir("eosin")).expanduser()


def fingerprint(*parts: object) -> str:
    """A digest of JSON values, bytes, arrays and steps, however they are nested."""

    def plain(value: object) -> object:
        if isinstance(value, Step):
            return [type(value).__qualname__, value.options, dict(value.state)]
        if isinstance(value, np.ndarray):
            return [value.dtype.str, value.shape, value.tobytes()]
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        raise TypeError(f"cannot fingerprint a {type(value).__name__}")

    return hashlib.sha256(json.dumps(parts, default=plain, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached_bytes(name: str, make: Callable[[], bytes]) -> bytes:
    """The cache's file `name`, made first if it is missing or damaged."""
    path = cache_folder() / name
    if (stored := _read_checked(path)) is not None:
        return stored
    content = make()
    # Two runs may reach different verdicts from a timing. Both take the first.
    if (stored := _read_checked(path)) is not None:
        return stored
    try:
        write_atomically(path, hashlib.sha256(content).digest() + content)
    except OSError as error:
        _do_without(cache_folder(), error.strerror or str(error))
    return content


def _read_checked(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == stored[:DIGEST_BYTES] else None


@cache  # Once for each cause.
def _do_without(path: Path, cause: str) -> None:
    log.warning(
        "The cache at %s cannot be used (%s), so some work will be repeated. Delete it, or set "
        "EOSIN_CACHE to a writable folder with free space.",
        path,
        cause,
    )


class Store:
    """Bytes by key, shared between threads and between runs. If it fails, it is only empty."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        with self._attempt():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path, timeout=120, check_same_thread=False)
            # Each entry has a checksum, so there is no need to wait for the disk.
            self._db.executescript(
                "PRAGMA page_size = 32768; PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB, crc INT)"
            )
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._close()

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The entries that are present and whole."""
        query = "SELECT key, value, crc FROM entries WHERE key IN (SELECT value FROM json_each(?))"
        rows = []
        with self._attempt():
            if self._db:
                rows = self._db.execute(query, [json.dumps(list(keys))]).fetchall()
        return {
            key: value
            for key, value, crc in rows
            if isinstance(value, bytes) and zlib.crc32(value) == crc
        }

    def put(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, value, zlib.crc32(value)) for key, value in entries.items()]
        with self._attempt():
            if self._db:
                with self._db:
                    self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    @contextmanager
    def _attempt(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (OSError, sqlite3.Error) as error:
                _do_without(self.path, str(error))
                self._close()

    def _close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None
