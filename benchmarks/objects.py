"""Time and memory of `eosin predict` on slides, and the effect of moving the tile grid.

Usage: python benchmarks/objects.py SLIDE... [--recipe nuclei] [--workers 2] [--shifts]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from stopwatch import eosin_command, measure

SHIFTS = ((0, 0), (0.5, 0.5), (0.31, 0.77), (0.83, 0.12))


def cost(slide: Path, recipe: str, workers: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        spent = measure(*eosin_command("predict", recipe, slide, "-o", out, f"--workers={workers}"))
        row = pd.read_csv(Path(out, "predictions.csv")).iloc[0]
        written = sum(path.stat().st_size for path in Path(out).rglob("*"))
    print(
        f"{slide.name}: {row.tissue_mm2:.1f} mm², {row.objects:,} objects, {spent.cpu:.0f} CPU s "
        f"({spent.cpu / row.tissue_mm2:.2f} per mm²), peak {spent.megabytes:.0f} MB, "
        f"wrote {written / 1e6:.0f} MB",
        flush=True,
    )


def shifts(path: Path, recipe: str, workers: int) -> None:
    import eosin
    from eosin.tiling.tissue import find_tissue
    from eosin.workflows.segmenting.slide_outliner import SlideOutliner

    model, slide = eosin.load_recipe(recipe), eosin.open_slide(path)
    tissue = find_tissue(slide)
    counts = [sum(map(len, SlideOutliner(model, slide, tissue, workers, by))) for by in SHIFTS]
    print(f"{path.name}: {counts}, a range of {(max(counts) - min(counts)) / min(counts):.3%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", nargs="+", type=Path)
    parser.add_argument("--recipe", default="nuclei")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--shifts", action="store_true", help="Count under four grids instead.")
    asked = parser.parse_args()
    for one in asked.slides:
        (shifts if asked.shifts else cost)(one, asked.recipe, asked.workers)
