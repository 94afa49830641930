"""The same jobs in other libraries: `PYTHON peers.py JOB INPUT OUT`.

A job imports its library and returns the work, so that the work can be timed alone. Each follows
its library's tutorial. Where weights change no timing they are random, which spares a download.
"""

import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from stopwatch import clocked

TILE, MPP = 224, 0.5


def images_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def read(path):
    return np.array(Image.open(path).convert("RGB"))


def timm_encoder(pretrained):
    import timm
    import torch

    def encode(paths):
        network = timm.create_model("resnet18.tv_in1k", pretrained, num_classes=0).eval()
        mean, spread = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
        parts = []
        for start in range(0, len(paths), 64):
            batch = torch.tensor(np.stack([*map(read, paths[start : start + 64])]))
            with torch.inference_mode():
                parts.append(network(((batch / 255 - mean) / spread).permute(0, 3, 1, 2)))
        return torch.cat(parts).numpy()

    return encode


def timm_embed(folder, out):
    encode = timm_encoder(pretrained=False)
    return lambda: np.save(out / "features.npy", encode(images_in(folder)))


def bayes_search(folds):
    from sklearn.svm import SVC
    from skopt import BayesSearchCV

    space = {"C": (0.1, 300.0, "log-uniform"), "gamma": (1e-5, 3e-3, "log-uniform")}
    return BayesSearchCV(SVC(), space, n_iter=20, cv=folds, n_jobs=-1, random_state=0)


def timm_train(folder, _):
    """Features in eager mode, then BayesSearchCV in five folds by patient and once on all."""
    from sklearn.model_selection import GroupKFold
    from sklearn.preprocessing import StandardScaler

    encode, search = timm_encoder(pretrained=True), bayes_search(GroupKFold(3))

    def work():
        paths = images_in(folder)
        values, labels = encode(paths), np.array([path.parent.name for path in paths])
        patients = np.array([re.findall(r"(?:HE-|patient)(\d+)", str(path))[-1] for path in paths])

        def fit(rows):
            scaled = StandardScaler().fit(values[rows]).transform(values)
            search.fit(scaled[rows], labels[rows], groups=patients[rows])
            return scaled

        right = 0
        for rows, held in GroupKFold(5).split(values, labels, patients):
            scaled = fit(rows)
            right += (search.predict(scaled[held]) == labels[held]).sum()
        fit(slice(None))
        return f"{right / len(labels):.1%}"

    return work


def skopt_svm(path, _):
    (values, labels), search = np.load(path).values(), bayes_search(3)

    def work():
        start = time.perf_counter()
        search.fit(values[:2000], labels[:2000])
        return f"{time.perf_counter() - start:.2f} {search.score(values[2000:], labels[2000:]):.1%}"

    return work


def torchstain_normalize(folder, out):
    from torchstain import normalizers

    normalizer = normalizers.MacenkoNormalizer("numpy")

    def work():
        for path in images_in(folder):
            rgb = normalizer.normalize(read(path), stains=False)[0]
            Image.fromarray(rgb).save(out / f"{path.stem}.png", compress_level=1)

    return work


def tiatoolbox_embed(slide, out):
    import zarr
    from tiatoolbox.models.architecture.vanilla import CNNBackbone
    from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor
    from tiatoolbox.models.engine.io_config import IOPatchPredictorConfig

    def work():
        config = IOPatchPredictorConfig(
            input_resolutions=[{"units": "mpp", "resolution": MPP}],
            patch_input_shape=[TILE, TILE],
            stride_shape=[TILE, TILE],
        )
        engine = DeepFeatureExtractor(CNNBackbone("resnet18"), batch_size=32, verbose=False)
        saved = engine.run(
            [slide],
            patch_mode=False,
            ioconfig=config,
            save_dir=out / "saved",
            output_type="zarr",
            wsireader_kwargs={"mpp": MPP},
        )
        return zarr.open(str(next(iter(saved.values()))), mode="r")["coordinates"].shape[0]

    return work


def lazyslide_embed(slide, out):
    import lazyslide as zs
    import timm  # noqa: F401  (LazySlide would import it inside the timed part.)
    from wsidata import open_wsi

    def work():
        wsi = open_wsi(slide, store=str(out / "slide.zarr"))
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, TILE, mpp=MPP)
        zs.tl.feature_extraction(wsi, "resnet18", load_kws={"pretrained": False}, pbar=False)
        np.save(out / "features.npy", wsi["resnet18_tiles"].X)
        return len(wsi["tiles"])

    return work


def histomicstk_steps():
    """The steps and defaults of its NucleiDetection command; shape and intensity features only."""
    from histomicstk.features import compute_intensity_features, compute_morphometry_features
    from histomicstk.preprocessing.color_deconvolution import color_deconvolution, stain_color_map
    from histomicstk.preprocessing.color_normalization import reinhard
    from histomicstk.segmentation.nuclear import detect_nuclei_kofahi
    from skimage.measure import regionprops

    warnings.simplefilter("ignore")  # It calls names that scikit-image has deprecated.
    vectors = np.array([stain_color_map[name] for name in ("hematoxylin", "eosin", "null")]).T
    latest = {}

    def segment(rgb):
        even = reinhard(
            rgb, [8.63234435, -0.11501964, 0.03868433], [0.57506023, 0.10403329, 0.01364062]
        )
        latest["stains"] = color_deconvolution(even, vectors).Stains.astype(float)
        haematoxylin = latest["stains"][..., 0]
        return detect_nuclei_kofahi(haematoxylin, haematoxylin < 60, 6, 20, 80, 10).astype(int)

    def measure(labels, _):
        stains, wanted = latest["stains"], ["Intensity.Mean", "Intensity.Std"]
        regions = regionprops(labels, intensity_image=stains[..., 0])
        for stain in range(2):
            compute_intensity_features(
                labels, stains[..., stain], rprops=regions, feature_list=wanted
            )
        return compute_morphometry_features(labels, rprops=regions)

    return segment, measure


def histomicstk_nuclei(folder, out):
    segment, measure = histomicstk_steps()

    def work():
        for path in images_in(folder):
            labels = segment(rgb := read(path))
            Image.fromarray(labels.astype(np.uint16)).save(out / f"{path.stem}.png")
            measure(labels, rgb).to_csv(out / f"{path.stem}.csv")

    return work


if __name__ == "__main__":
    job, source, folder = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    print(clocked(globals()[job](Path(source), Path(folder))))
