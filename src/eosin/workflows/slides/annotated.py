"""From annotated slides to a cohort of labelled tiles."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from eosin.core.arrays import Indices
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count, some
from eosin.core.shapes import Shapes
from eosin.core.tiles import BOX_COLUMNS, Tiles
from eosin.io.annotations import UNNAMED, disjoint_regions, find_annotations, read_annotations
from eosin.io.images import reason_of
from eosin.io.slide import Slide, open_slide
from eosin.io.tables import simplify
from eosin.model.model import Model
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import track
from eosin.workflows.slides.slide_features import tile_slide

OTHER = "other"
"""The class of the remaining tissue, where only one class is outlined."""
LEAST_COVER = 0.75
PROBES = 4
"""Cover is measured at this many points along each side of a tile."""
TILE_BUDGET, FEWEST_TILES, MOST_TILES = 40_000, 100, 2000


def read_regions(slide: Slide) -> Shapes:
    """The slide's labelled areas, none overlapping. With no annotation file there are none."""
    path = find_annotations(slide.path)
    if path is None:
        return Shapes.of()
    drawn = read_annotations(path, detections=False)
    if path.suffix.lower() == ".xml":
        drawn = drawn.moved(offset=(-slide.origin[0], -slide.origin[1]))
    # QuPath's 'Region*' only frames an area of work.
    regions = disjoint_regions(drawn.take(~np.isin(drawn.labels, ["", "Region*"])), path)
    whole = shapely.box(0, 0, slide.width, slide.height)
    if len(drawn) and not shapely.intersects(drawn.geometry, whole).any():
        raise EosinError(
            f"its annotations ({path.name}) lie outside its {slide.width:,} by {slide.height:,} "
            "pixels. Export them from this slide, at full resolution."
        )
    return regions


def is_ignored(label: str) -> bool:
    """QuPath marks with a star the classes that are not to be analysed."""
    return label.endswith("*")


def label_tiles(tiles: Tiles, regions: Shapes) -> pd.Series:
    """Each tile's label: '' if it touches no region, and missing if no one label covers it."""
    x, y, width, height = tiles.boxes.T
    boxes = shapely.box(x, y, x + width, y + height)
    shapely.prepare(regions.geometry)
    region, tile = shapely.STRtree(boxes).query(regions.geometry, "intersects")
    across, down = (axis.ravel() for axis in (np.indices((PROBES, PROBES)) + 0.5) / PROBES)
    inside = shapely.contains_xy(
        regions.geometry[region, None],
        x[tile, None] + across * width[tile, None],
        y[tile, None] + down * height[tile, None],
    )
    pairs = pd.DataFrame({"tile": tile, "label": np.array(regions.labels, object)[region]})
    cover = pairs.assign(cover=inside.mean(axis=1)).groupby(["tile", "label"])["cover"].sum()
    labels = pd.Series([""] * len(tiles), dtype=object)
    labels[np.unique(tile)] = None
    for row, label in cover.index[cover >= LEAST_COVER]:
        labels[row] = None if is_ignored(label) else label
    return labels


def clean_slides(cohort: Cohort) -> tuple[Cohort, set[str]]:
    """The slides whose annotations are known, and those among them that need none.

    A slide with no file may simply not have been annotated yet. It counts as free of lesions only
    if the cohort has two labels or folders, and its own holds no annotated slide.
    """
    paths, labels = cohort.table["path"], cohort.table["label"]
    kinds = labels.where(labels != "", [Path(path).parent.name for path in paths])
    annotated = np.array([find_annotations(path) is not None for path in cohort.paths])
    clean = ~kinds.isin(kinds[annotated]) & (kinds.nunique() == 2)
    reason = "it has no annotation file. If it has no lesion, give it a file with no regions."
    return cohort.without(dict.fromkeys(paths[~annotated & ~clean], reason)), set(paths[clean])


def tile_cohort(cohort: Cohort, model: Model, mpp: float | None, workers: int | None) -> Cohort:
    """One row per tile, sampled evenly from each class on each slide."""
    cohort, clean = clean_slides(cohort)
    most = int(np.clip(TILE_BUDGET // (2 * len(cohort)), FEWEST_TILES, MOST_TILES))

    def sample(name: str) -> tuple[pd.DataFrame, set[str]] | str:
        try:
            slide = open_slide(cohort.root / name, mpp)
            regions, tiles = read_regions(slide), tile_slide(model, slide)[1]
        except EosinError as error:
            return reason_of(error)
        table = tiles.to_frame().assign(slide=name, size=tiles.size, mpp=slide.mpp)
        table = table.assign(label=label_tiles(tiles, regions)).dropna()
        shuffled = table.sample(frac=1, random_state=0)
        drawn = {label for label in regions.labels if not is_ignored(label)}
        return shuffled.groupby("label").head(most).sort_index(), drawn

    names = list(cohort.table["path"])
    done = track(parallel_map(sample, names, workers), "Reading annotations", len(names))
    results = dict(zip(names, done, strict=True))
    outlined = {name: r[1] for name, r in results.items() if not isinstance(r, str)}
    results |= _doubtful(outlined, clean)
    cohort = cohort.without({name: r for name, r in results.items() if isinstance(r, str)})
    found = [result for result in results.values() if not isinstance(result, str)]
    if not found:
        reasons = " ".join(cohort.omissions(only_failed=True)[:3])
        raise EosinError(f"No slide in {cohort.root} can be used. {reasons}")
    spelling = _one_spelling(label for _, drawn in found for label in drawn)
    rest = _rest(set(spelling.values()), model.classes)
    tiles = pd.concat([table for table, _ in found], ignore_index=True)
    tiles["label"] = tiles["label"].map(spelling | {"": rest})
    tiles = tiles[tiles["label"] != ""]
    if not model.classes and (lost := sorted(set(spelling.values()) - set(tiles["label"]))):
        raise EosinError(
            f"No region of '{lost[0]}' in {cohort.root} covers three quarters of a tile of tissue. "
            f"Make the tiles smaller than {model.tiling.size} pixels, with --set tiling.size=N."
        )
    unused = sorted(set(cohort.table["path"]) - set(tiles["slide"]))
    cohort = cohort.without(dict.fromkeys(unused, "no region covers a tile of its tissue."))

    read = {path.resolve() for path in filter(None, map(find_annotations, cohort.paths))}
    unread = {
        n: why for n, why in cohort.left_out.items() if (cohort.root / n).resolve() not in read
    }
    slides = cohort.table.set_index("path").drop(columns=list(tiles), errors="ignore")
    table = tiles.join(slides, on="slide").reset_index(drop=True)
    table.insert(0, "path", _tile_names(table["slide"], table[BOX_COLUMNS].to_numpy()))
    notes = [
        f"Tiles take the label of the annotations that cover {LEAST_COVER:.0%} of them, on "
        f"{count(len(cohort), 'slide')}. At most {most:,} of each class are drawn from a slide.",
        f"Tissue outside the annotations is '{rest}', so every lesion must be outlined."
        if rest
        else "Tissue outside the annotations is not used.",
    ]
    if rest and (bare := [name for name in cohort.table["path"] if not outlined[name]]):
        notes.append(
            f"With no regions, so all '{rest}': {count(len(bare), 'slide')} ({some(bare)})."
        )
    return replace(cohort, table=table, unit="tile", left_out=unread, notes=(*cohort.notes, *notes))


def _doubtful(outlined: dict[str, set[str]], clean: set[str]) -> dict[str, str]:
    """Slides whose annotations look unfinished, each with the reason. They would teach errors."""
    reasons = {}
    has_classes = any(labels - {UNNAMED} for labels in outlined.values())
    for name, labels in outlined.items():
        if labels == {UNNAMED} and has_classes:
            reasons[name] = "its regions have no class, unlike other slides'. Classify them."
        elif not labels and clean and name not in clean:
            reasons[name] = (
                "it is with the slides that have lesions, but has no regions. Draw them."
            )
    return reasons


def _key(label: str) -> str:
    return simplify(label).replace("tumour", "tumor")


def _tile_names(slides: pd.Series, boxes: Indices) -> list[str]:
    return [f"{slide}@{x},{y}" for slide, (x, y, _, _) in zip(slides, boxes.tolist(), strict=True)]


def _one_spelling(labels: Iterable[str]) -> dict[str, str]:
    counts = Counter(sorted(labels))
    usual = {_key(label): label for label, _ in reversed(counts.most_common())}
    return {label: usual[_key(label)] for label in counts}


def _rest(outlined: set[str], classes: tuple[str, ...]) -> str:
    """The class of tissue outside the regions, or '' if the annotations do not imply one."""
    keys = {simplify(name) for name in outlined}
    others = [name for name in classes or (OTHER,) if simplify(name) not in keys]
    return others[0] if len(outlined) == 1 == len(others) else ""
