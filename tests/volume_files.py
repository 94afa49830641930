"""Small drawn scans: a bright ball (class 1) and a dark one (class 2) in grey noise."""

import numpy as np
import pydicom
import SimpleITK as sitk

TINY = {
    "segmenter.width": 8,
    "segmenter.patch": 16,
    "segmenter.patches": 80,
    "segmenter.batch": 2,
    "segmenter.epochs": 5,
    "segmenter.rate": 0.01,
}
EXTENT = np.array([24.0, 27.0, 32.0])
RADII = (5.5, 4.5)


def draw_scan(seed, spacing=(1.0, 1.5, 2.0), ct=False):
    """A volume and its mask, as ITK images. One seed is one anatomy at any spacing."""
    rng = np.random.default_rng(seed)
    centres = np.array([[7, 8, 9], [17, 19, 22]])[rng.permutation(2)] + rng.uniform(-1, 1, (2, 3))
    size = np.rint(EXTENT / spacing).astype(int)
    points = (np.indices(size).T + 0.5) * spacing
    mask = np.zeros(size[::-1], np.uint8)
    for label, (centre, radius) in enumerate(zip(centres, RADII, strict=True), 1):
        mask[np.linalg.norm(points - centre, axis=-1) < radius] = label
    voxels = np.array([200, 300, 100])[mask] + rng.normal(0, 10, mask.shape)
    if ct:
        voxels = np.where(points[..., 0] < 1, -1000, voxels - 200)
    else:
        voxels *= rng.uniform(0.5, 5)
    images = [sitk.GetImageFromArray(array) for array in (voxels.astype(np.int16), mask)]
    for image in images:
        image.SetSpacing(spacing)
        image.SetOrigin((np.array(spacing) / 2 + (-40, 10, 5)).tolist())
    return images


def write_nifti(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path))
    return path


def draw_scans(folder, seeds, ct=False):
    """`images/p<seed>.nii.gz`, with `masks/` beside it."""
    for seed in seeds:
        for part, image in zip(("images", "masks"), draw_scan(seed, ct=ct), strict=True):
            write_nifti(image, folder / part / f"p{seed}.nii.gz")
    return folder


def write_series(image, folder, patient="", series="1.2.3", modality="MR"):
    """Written without ITK, with rescaled values, and with names and numbers out of order."""
    folder.mkdir(parents=True, exist_ok=True)
    voxels = sitk.GetArrayFromImage(image)
    for at, number in enumerate(np.random.default_rng(0).permutation(len(voxels)).tolist()):
        data = pydicom.Dataset()
        data.SOPClassUID, data.Modality = pydicom.uid.CTImageStorage, modality
        data.PatientID, data.SeriesInstanceUID, data.InstanceNumber = patient, series, number
        data.set_pixel_data((voxels[at] + 1024).astype(np.uint16), "MONOCHROME2", 16)
        data.RescaleIntercept, data.RescaleSlope = -1024, 1
        data.PixelSpacing = list(image.GetSpacing()[1::-1])
        data.ImagePositionPatient = list(image.TransformIndexToPhysicalPoint((0, 0, at)))
        data.ImageOrientationPatient = (
            np.reshape(image.GetDirection(), (3, 3)).T.ravel()[:6].tolist()
        )
        data.save_as(folder / f"{series}.{number}.dcm", enforce_file_format=True)
    return folder
