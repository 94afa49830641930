"""Small slides for tests."""

import os
import resource
import signal

import numpy as np
import tifffile

from eosin.core.synthetic import draw_tissue
from eosin.io.images import resize
from eosin.runtime.progress import log, task

GLASS = 243
SIDE = 1280
TISSUE = np.s_[320:896, 256:960]


def positions(width, height):
    """Red rises across and green down, so a read from the wrong place has the wrong colour."""
    x, y = np.meshgrid(np.linspace(0, 255, width), np.linspace(0, 255, height))
    return np.dstack([x, y, np.full_like(x, 90)]).round().astype(np.uint8)


def glass(side=SIDE, colour=GLASS):
    noise = np.random.default_rng(0).normal(0, 1, (side, side, 1))
    return (np.broadcast_to(colour, 3) + noise).round().clip(0, 255).astype(np.uint8)


def mounted(kind="tumour", where=TISSUE, colour=GLASS):
    """Drawn tissue on glass."""
    rgb = glass(colour=colour)
    rgb[where] = np.tile(draw_tissue(kind, 320, 0, 1, pure=True), (4, 4, 1))[where]
    return rgb


def write_tiff(path, rgb, mpp=0.5, levels=(1, 4, 16), unit="CENTIMETER", **options):
    """A tiled JPEG pyramid. `options` go to tifffile."""
    per_unit = {"CENTIMETER": 1e4, "INCH": 25_400, "NONE": mpp}[unit] / mpp
    usual = {"tile": (256, 256), "compression": "jpeg", "photometric": "rgb", "metadata": None}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path, bigtiff=options.pop("bigtiff", False)) as writer:
        for step in levels:
            writer.write(
                resize(rgb, int(rgb.shape[1] / step), int(rgb.shape[0] / step)),
                resolution=(per_unit / step,) * 2,
                resolutionunit=unit,
                subfiletype=int(step > 1),
                **usual | options,
            )
    return path


def damage_tiles(path, *indices):
    """Fill some full-resolution tiles with zeros."""
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        for index in indices:
            file.seek(tiff.pages[0].dataoffsets[index])
            file.write(bytes(tiff.pages[0].databytecounts[index]))
    return path


def crash_on_b(job, out, workers):
    """A job's work, which another process can import."""
    (out / f"{job.name}.txt").touch()
    os.write(1, b"a library prints")
    log.warning("Working on %s", job.name)
    with task(job.name, 2) as advance:
        advance(1)
        if job.name == "b":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.raise_signal(signal.SIGSEGV)
    return {"status": "ok"}
