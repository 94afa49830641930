"""Whether an image has the colours of H&E."""

import cv2

from eosin.core.arrays import Pixels
from eosin.stain.density import DENSITY

LEAST_PURPLE = 0.15


def is_plainly_stained(rgb: Pixels) -> bool:
    """Both dyes absorb green far more than blue. Pale H&E can fail this, so it proves nothing."""
    density = cv2.LUT(cv2.resize(rgb, (24, 24), interpolation=cv2.INTER_NEAREST), DENSITY)
    rows = density.reshape(-1, 3)
    darkness = rows[:, 0] + rows[:, 1] + rows[:, 2]
    red, green, blue = (darkness >= darkness.mean()) @ rows
    return bool(green - blue > LEAST_PURPLE * (red + green + blue))
