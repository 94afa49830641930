import numpy as np
import pytest

from eosin.io.images import read_scaled_image
from eosin.io.lossless import encode_png, encode_tiff


@pytest.mark.parametrize("encode", [encode_png, encode_tiff])
@pytest.mark.parametrize("mpp", [None, 0.2527])
@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (2, 3), (300, 401)])
def test_pixels_and_scale_come_back(tmp_path, encode, mpp, shape):
    rgb = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    (tmp_path / "image").write_bytes(encode(rgb, mpp))
    read, stated = read_scaled_image(tmp_path / "image")
    assert np.array_equal(read, rgb)
    assert stated == pytest.approx(mpp)
