"""Use an installed Eosin as a user would: the main job, a slide, the viewer, and each extra.

Run it with the environment's own Python, and name the extras that it has. It works in a
temporary folder, far from the source.
"""

import csv
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np

import eosin
from eosin.runtime.extras import EXTRAS, has_extra
from eosin.workflows.demo import draw_cohort, draw_slide

COMMAND = Path(sys.executable).with_name("eosin")
ROOT = Path(__file__).resolve().parents[1]
STORED = ROOT / "tests/stored"


def run(folder: Path, line: str, status: int = 0) -> str:
    done = subprocess.run([COMMAND, *line.split()], cwd=folder, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == status and "Traceback" not in output, f"eosin {line}\n{output}"
    return output


def check_main_job(folder: Path) -> None:
    draw_cohort(folder / "cohort", range(1, 7), 3, side=96)
    draw_slide(folder / "slide.tif", 1536, 1024)
    run(folder, "doctor")
    run(folder, "train cohort -o run --mpp 0.5 --folds 3")
    accuracy = json.loads((folder / "run/metrics.json").read_text())["metrics"]["accuracy"]
    assert accuracy["value"] > 0.6, accuracy
    run(folder, "predict run/model.eosin slide.tif -o out")
    with (folder / "out/slide/tiles.csv").open() as tiles:
        assert {"normal", "stroma"} <= {tile["predicted"] for tile in csv.DictReader(tiles)}
    for name in ("run/report.html", "out/slide/heatmap.png", "out/slide/regions.geojson"):
        assert (folder / name).stat().st_size, name


def check_viewer(folder: Path) -> None:
    command = [COMMAND, "view", "out", "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            link = next(line.strip() for line in viewer.stdout if line.startswith("http"))

            def get(path: str) -> bytes:
                return build_opener(ProxyHandler({})).open(link + path, timeout=60).read()

            files = re.findall(r'(?:src|href)="([\w/.]+)"', get("").decode())
            assert files and all(map(get, files))
            assert json.loads(get("api/cases"))["total"] == 1
            assert get("api/cases/0/tiles/0/1/1").startswith(b"\xff\xd8")
        finally:
            viewer.terminate()  # A job in the background ignores Ctrl-C.


def check_extras(folder: Path, extras: list[str]) -> None:
    assert {name for name in EXTRAS if has_extra(name)} == set(extras)
    finetune = "train cohort -o tuned --recipe finetune --set encoder.epochs=1 --split holdout"
    if "deep" in extras:
        run(folder, finetune)
    else:
        assert "[deep]" in run(folder, finetune, status=2)
    if "cluster" in extras:
        from distributed import LocalCluster

        with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
            found = eosin.predict(
                folder / "run",
                folder / "slide.tif",
                folder / "clustered",
                scheduler=cluster.scheduler_address,
            )
        assert list(found["status"]) == ["ok"]
    if "search" in extras:
        from eosin.workflows.retrieval.index import Lists, build_lists

        vectors = np.eye(16, dtype=np.float32)
        index = Lists(build_lists(vectors, [vectors], 2))
        assert list(index.nearest(vectors[3:4], 1, np.ones(16, bool), 16)) == [3]
    shutil.copy(STORED / "0.2.0/unet3d.eosin", folder)
    shutil.copy(STORED / "images/scan.nii.gz", folder)
    outline_scan = "predict unet3d.eosin scan.nii.gz -o scanned"
    if "volumes" in extras:
        run(folder, outline_scan)
    else:
        assert "[volumes]" in run(folder, outline_scan, status=2)


if __name__ == "__main__":
    assert ROOT / "src" not in Path(eosin.__file__).resolve().parents, (
        "This is the checkout's Eosin."
    )
    with tempfile.TemporaryDirectory() as temporary:
        check_main_job(Path(temporary))
        check_viewer(Path(temporary))
        check_extras(Path(temporary), sys.argv[1:])
    print(f"Eosin {eosin.__version__} works on Python {sys.version.split()[0]}.")
