"""One look at every image of a cohort: its copies, size, colour and defects."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISREG
from typing import Any, Self, TypeAlias

import cv2
import numpy as np
import pandas as pd

import eosin
from eosin.core.arrays import Indices, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.features.copies.glance import GLANCE, Glances, glance
from eosin.features.copies.grouping import PAIR_COLUMNS, find_copies
from eosin.features.copies.sketch import Sketch, sketch
from eosin.io.images import reason_of
from eosin.io.slide import is_slide, open_slide
from eosin.runtime.cache import Store
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import track
from eosin.stain.defects import NO_TISSUE, TOO_SMALL
from eosin.tiling.focus import BLURRED, quality_flags
from eosin.workflows.common.sources import Source, chunks, pixel_digest, read_source

Flags: TypeAlias = Sequence[str]

COLUMNS = ("width", "height", "blank", "blurred", "failure")
BLANK = frozenset({NO_TISSUE, TOO_SMALL})
COLOUR_SAMPLE = (64, 64)
STORE = "surveys"
MOST_HASHED_BYTES = 50_000_000
"""Reading a slide whole would cost more than its thumbnail, so its path and time stand for it."""


@dataclass(frozen=True, eq=False)
class Survey:
    """One row per source."""

    sources: list[Source]
    groups: Indices
    """Copies share a number. Blank and unreadable images have no copies."""
    pairs: pd.DataFrame
    """`first, second, similarity, overlap`: enough verified pairs of rows to join each group."""
    table: pd.DataFrame
    """`width, height, blank, blurred`, and `failure`: why it could not be read, or ''."""
    colours: Matrix
    """The mean and the spread of red, green and blue."""
    glances: Glances
    """Zero for blank and unreadable images."""

    def take(self, rows: Indices) -> Self:
        renumber = pd.Index(rows).get_indexer
        pairs = self.pairs.assign(
            **{end: renumber(pd.Index(self.pairs[end])) for end in ("first", "second")}
        )
        return type(self)(
            [self.sources[row] for row in rows],
            self.groups[rows],
            pairs[(pairs["first"] >= 0) & (pairs["second"] >= 0)],
            self.table.iloc[rows].reset_index(drop=True),
            self.colours[rows],
            self.glances[rows],
        )

    def picture(self, row: int) -> Pixels:
        return read_whole(self.sources[row])[0]


@dataclass(frozen=True, eq=False)
class _Look:
    row: tuple[int, int, bool, bool, str]
    colour: Sequence[float] = (0,) * 6
    glance: Glances = field(default_factory=lambda: np.zeros(GLANCE, np.int8))
    digest: str = ""
    sketches: list[Sketch] = field(default_factory=list)


class Surveyor:
    """Makes a survey, from the cache if these very files were surveyed before.

    A pass that decodes the files anyway can show them to `observe`, which halves the cost.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = list(sources)
        self._looks: dict[Path, _Look] = {}
        self._key = _identify(self.sources)
        self._known = None
        if self._key:
            with Store(STORE) as store:
                self._known = store.get([self._key]).get(self._key)

    def observe(self, source: Source, rgb: Pixels, digest: str, flags: Flags | None) -> None:
        """`rgb` is as stored. `flags` are its defects, if they were sought at that scale."""
        if self._known is None and isinstance(source, Path):
            self._looks[source] = _look(rgb, (rgb.shape[1], rgb.shape[0]), digest, flags)

    def finish(self, workers: int | None = None) -> Survey:
        """Read whatever was not observed, and find the copies."""
        if self._known is not None:
            return _unpack(self._known, self.sources)
        size = len(self.sources)
        parts = chunks(self.sources, workers)
        done = parallel_map(lambda chunk: [*map(self._look_at, chunk)], parts, workers)
        looks = list(track((look for chunk in done for look in chunk), "Auditing", size))
        self._looks.clear()
        sketches, digests = [look.sketches for look in looks], [look.digest for look in looks]
        result = Survey(
            self.sources,
            *find_copies(sketches, digests, workers),
            pd.DataFrame([look.row for look in looks], columns=COLUMNS),
            np.array([look.colour for look in looks]),
            np.array([look.glance for look in looks]),
        )
        if self._key:
            with Store(STORE) as store:
                store.put({self._key: _pack(result)})
        return result

    def _look_at(self, source: Source) -> _Look:
        if isinstance(source, Path) and source in self._looks:
            return self._looks[source]
        try:
            rgb, size = read_whole(source)
        except EosinError as error:
            return _Look((0, 0, False, False, reason_of(error)))
        # A thumbnail says nothing about focus, and a biopsy may cover very little of it.
        is_thumbnail = size != rgb.shape[1::-1] and np.ptp(rgb[..., 1]) > 0
        return _look(rgb, size, pixel_digest(rgb), () if is_thumbnail else None)


def survey(sources: Sequence[Source], workers: int | None = None) -> Survey:
    """Read each source once, a slide by its thumbnail. An unreadable one is noted, not raised."""
    return Surveyor(sources).finish(workers)


def read_whole(source: Source) -> tuple[Pixels, tuple[int, int]]:
    """An image's pixels or a slide's thumbnail, and its own width and height."""
    if isinstance(source, Path) and is_slide(source):
        slide = open_slide(source)
        return slide.thumbnail(), (slide.width, slide.height)
    rgb = read_source(source, None)[0]
    return rgb, (rgb.shape[1], rgb.shape[0])


def _look(rgb: Pixels, size: tuple[int, int], digest: str, flags: Flags | None) -> _Look:
    few = cv2.resize(rgb, COLOUR_SAMPLE, interpolation=cv2.INTER_NEAREST)
    colour = np.ravel(cv2.meanStdDev(few)).tolist()
    if flags is None:
        flags = quality_flags(rgb)
    if not BLANK.isdisjoint(flags):
        return _Look((*size, True, False, ""), colour)
    return _Look((*size, False, BLURRED in flags, ""), colour, glance(rgb), digest, sketch(rgb))


def _identify(sources: list[Source]) -> str:
    """A digest of these files' contents, or '' if one is no readable file."""
    digest = hashlib.sha256(eosin.__version__.encode())
    for source in sources:
        if not isinstance(source, Path):
            return ""
        try:
            status = source.stat()
            digest.update(repr((source.name, status.st_size)).encode())
            if S_ISREG(status.st_mode) and status.st_size < MOST_HASHED_BYTES:
                digest.update(source.read_bytes())
            else:
                digest.update(repr((source.resolve(), status.st_ctime_ns)).encode())
        except OSError:
            return ""
    return digest.hexdigest()


def _pack(survey: Survey) -> bytes:
    arrays: dict[str, Any] = {name: np.array(survey.table[name].tolist()) for name in COLUMNS}
    arrays |= {name: survey.pairs[name].to_numpy() for name in PAIR_COLUMNS}
    buffer = io.BytesIO()
    np.savez(buffer, groups=survey.groups, colours=survey.colours, glances=survey.glances, **arrays)
    return buffer.getvalue()


def _unpack(content: bytes, sources: list[Source]) -> Survey:
    saved = np.load(io.BytesIO(content))
    pairs, table = (pd.DataFrame({n: saved[n] for n in names}) for names in (PAIR_COLUMNS, COLUMNS))
    return Survey(sources, saved["groups"], pairs, table, saved["colours"], saved["glances"])
