"""Kinds of TIFF that microscopes and converters write, and faults of the disk while reading."""

import numpy as np
import openslide
import pytest
import tifffile
from slide_files import damage_tiles, positions, write_tiff

import eosin
from eosin.io.readers.base import DamagedTile
from eosin.io.readers.vendor import VendorReader

SMALL, LARGE = positions(200, 100), positions(1100, 300)
TILED = {"tile": (256, 256)}
BOTH = pytest.mark.parametrize(
    ("rgb", "layout"), [(SMALL, {}), (LARGE, TILED)], ids=["image", "slide"]
)


def whole(path):
    slide = eosin.open_slide(path)
    return slide.read((0, 0, slide.width, slide.height))


def scale(mpp):
    return {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}


@BOTH
@pytest.mark.parametrize(
    "options",
    [
        {"bitspersample": 12},
        {"extratags": [(281, "H", 3, (4095,) * 3)]},
        {"ome": True, "metadata": {"SignificantBits": 12}},
    ],
    ids=["packed", "MaxSampleValue", "SignificantBits"],
)
def test_twelve_bits_are_as_bright_as_eight(tmp_path, rgb, layout, options):
    tifffile.imwrite(tmp_path / "a.tif", rgb.astype(np.uint16) << 4, **layout, **options)
    assert np.array_equal(whole(tmp_path / "a.tif"), rgb)


@BOTH
def test_pages_are_colours_only_if_they_are_channels(tmp_path, rgb, layout):
    def written(planes, axes):
        options = {"ome": True, "photometric": "minisblack", "metadata": {"axes": axes}}
        tifffile.imwrite(tmp_path / "a.tif", planes, **options, **layout)
        return tmp_path / "a.tif"

    planes = rgb.transpose(2, 0, 1)
    assert np.array_equal(whole(written(planes, "CYX")), rgb)
    assert np.array_equal(whole(written(planes, "ZYX")), rgb[..., [0, 0, 0]])
    with pytest.raises(eosin.EosinError, match="3 channels on 6 pages"):
        whole(written(np.stack([planes, planes]), "ZCYX"))


@pytest.mark.parametrize("compression", ["jpeg2000", "jpegxl"])
def test_a_small_tiff_may_use_any_compression_that_a_slide_may(tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", SMALL, compression=compression)
    assert np.array_equal(eosin.read_image(tmp_path / "a.tif"), SMALL)


@pytest.mark.parametrize("ome", [False, True])
def test_the_scale_is_the_scans_though_a_thumbnail_comes_first(tmp_path, ome):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as writer:
        for rgb, mpp, layout in [(SMALL, 4, {}), (LARGE, 0.5, TILED)]:
            tags = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"}
            writer.write(rgb, **({"metadata": scale(mpp)} if ome else tags), **layout)
    slide = eosin.open_slide(tmp_path / "a.tif")
    assert (slide.width, slide.mpp) == (1100, 0.5)


def test_a_second_scan_is_neither_dropped_nor_taken_for_a_level(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as writer:
        for rgb in (LARGE, LARGE[:, :800]):
            writer.write(rgb, subifds=1, metadata=scale(0.5), **TILED)
            writer.write(rgb[::2, ::2], subfiletype=1, **TILED)
    with pytest.raises(eosin.EosinError, match="holds 2 scans"):
        eosin.open_slide(tmp_path / "a.tif")
    assert eosin.open_slide(write_tiff(tmp_path / "b.tif", LARGE, levels=(1, 1.1))).downsamples == (
        1,
    )


def test_oblong_pixels_state_no_scale(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", SMALL, resolution=(2e4, 1e4), resolutionunit="CENTIMETER")
    assert eosin.open_slide(tmp_path / "a.tif").mpp is None


def test_an_unknown_compression_is_not_called_damage(tmp_path):
    with tifffile.TiffFile(write_tiff(tmp_path / "a.tif", LARGE), mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(32908)
    with pytest.raises(eosin.EosinError, match="compression, PIXARFILM, is unknown"):
        eosin.open_slide(tmp_path / "a.tif")


def test_a_file_cut_short_while_in_use_has_no_damaged_tiles(tmp_path):
    slide = eosin.open_slide(path := write_tiff(tmp_path / "a.tif", LARGE, compression=None))
    path.write_bytes(b"")
    with pytest.raises(OSError, match="cut short"):
        slide.read((600, 0, 10, 10))


def test_an_error_of_openslide_spoils_no_later_read_and_a_lost_file_is_not_damage(tmp_path):
    path = damage_tiles(write_tiff(tmp_path / "a.tif", LARGE), 1)
    reader = VendorReader(path)
    with pytest.raises(DamagedTile):
        reader.read(0, (300, 0, 10, 10))
    wanted = openslide.OpenSlide(path).read_region((600, 0), 0, (10, 10)).convert("RGB")
    assert np.array_equal(reader.read(0, (600, 0, 10, 10)), wanted)
    with pytest.raises(DamagedTile):
        reader.read(0, (300, 0, 10, 10))
    path.unlink()
    with pytest.raises(eosin.EosinError, match="unreadable while in use") as raised:
        reader.read(0, (900, 0, 10, 10))
    assert not isinstance(raised.value, DamagedTile)
