"""What a stored model answers on the stored images. `make.py` records it, and the tests compare."""

from pathlib import Path

import pandas as pd
import shapely

import eosin

IMAGES = Path(__file__).parent / "images"
MPP = 0.5


def answers(model):
    if model.recipe == "unet3d":
        return eosin.predict(model, IMAGES / "scan.nii.gz", workers=1).filter(like="_mm3")
    if model.segments:
        found = eosin.outline(model, IMAGES / "field.png", mpp=MPP, workers=1)
        centres = shapely.centroid(found.geometry)
        columns = {"x": shapely.get_x(centres), "y": shapely.get_y(centres)}
        return pd.DataFrame(
            {"label": found.table["label"], **columns, "area": shapely.area(found.geometry)}
        )
    table = eosin.predict(model, sorted((IMAGES / "new").glob("*.png")), mpp=MPP, workers=1)
    return table.filter(regex="^(status|predicted|p_.*)$")
