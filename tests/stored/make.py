"""Add this version's stored files, from drawn images and untrained networks.

    PYTHONPATH=tests python tests/stored/make.py NAME...

Each NAME is a key of `RECIPES`, 'run' or 'catalog'. The files go in a folder named for the version
of Eosin that is installed. Nothing is ever replaced: a stored file that fails is a fault in Eosin.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import volume_files
from safetensors.numpy import save_file
from stored.answers import IMAGES, MPP, answers

import eosin
from eosin.core.synthetic import KINDS, draw_tissue
from eosin.model import catalog

WORK = Path("/tmp/eosin-stored")
"""A run records where its images were, so this must say nothing of whoever made it."""
SIDE, PATIENTS = 64, 6

RESNET = {"encoder": "resnet18", "encoder.source": "untrained.safetensors"}
TRANSFORMER = {"encoder": "pretrained", "encoder.source": "./untrained-transformer"}
FLOAT = {"encoder.precision": "float32"}
TUNED = {"encoder.source": "./untrained-resnet", "encoder.batch": 8, "encoder.epochs": 2}


def handcrafted(features="statistics", classifier="softmax", **roles):
    """Settings in which `a__b` stands for `a.b`."""
    settings = {"encoder": "none", "features": features, "classifier": classifier} | roles
    return "default", {key.replace("__", "."): value for key, value in settings.items()}


def counted(classifier, **roles):
    """For classifiers that jump at a threshold: counts of pixels are the same on any processor."""
    return handcrafted("histogram", classifier, features__bins=4, **roles)


def pooled(pooling):
    return "mil", RESNET | FLOAT | {"pooling": pooling, "tiling.size": SIDE // 2}


def network(recipe, **options):
    small = {"source": "./untrained-timm", "scratch": True, "precision": "float32", "crop": 64}
    quick = {"epochs": 8, "rate": 0.01, "jitter": 0.05}
    return recipe, {f"segmenter.{key}": value for key, value in (small | quick | options).items()}


RECIPES = {
    "default-int8": ("default", RESNET | {"encoder.precision": "int8"}),
    "two-classes": handcrafted(
        classifier="bayesian-svm", decision={"positive": "tumour", "sensitivity": 0.9}
    ),
    "svm-discriminant": handcrafted(classifier="bayesian-svm", classifier__discriminant=0.5),
    "svm-landmarks": handcrafted(
        classifier="bayesian-svm", classifier__exact_rows=20, classifier__landmarks=16
    ),
    "least-squares-svm": handcrafted("haralick+haralick-colour+run-length", "least-squares-svm"),
    "linear-svm": handcrafted("lbp+completed-lbp+pftas", "bayesian-linear-svm", select="pca"),
    "sigmoid-svm": handcrafted("hog+gabor+wavelets", "sigmoid-svm", select="correlation+anova"),
    "mlp": handcrafted("laws+tamura+fractal+hu-moments", "mlp", imbalance="oversample"),
    "lpq": handcrafted("lpq", "lda", select="mrmr+rfe", imbalance="undersample"),
    "words": handcrafted("orb-words+sift-words", **{"features__sift-words__words": 8}),
    "qda": handcrafted(classifier="qda", select="ica", select__keep=5, imbalance="smote"),
    "naive-bayes": handcrafted(classifier="naive-bayes", select="genetic", select__keep=16),
    "swarm": handcrafted(select="particle-swarm+lda"),
    "knn": counted("knn", scale="none"),
    "random-forest": counted("random-forest", classifier__trees=10),
    "adaboost": counted("adaboost", classifier__trees=10),
    "xgboost": counted("xgboost", classifier__trees=5),
    "voting": counted("voting"),
    "bagging": counted("bagging"),
    "two-step": counted("two-step", classifier__malignant="tumour"),
    **{
        method: handcrafted("histogram", colour=method, colour__target="learned", features__bins=4)
        for method in ("macenko", "vahadane", "reinhard", "quantile", "khan", "hsd")
    },
    "enhanced": handcrafted(
        "haralick",
        colour="deconvolution",
        enhance="clahe+unsharp+wiener",
        augment="flip+translate+scale+rotate+zoom+crop+shear+brightness-contrast+stain-jitter",
    ),
    "morphology": ("morphology", {}),
    **{f"mil-{pooling}": pooled(pooling) for pooling in ("attention", "mean", "max", "vote")},
    "transformer": ("default", TRANSFORMER | FLOAT | {"encoder.layer": "tokens"}),
    "finetune": ("finetune", TUNED | FLOAT),
    "nuclei": ("nuclei", {}),
    "pixel-classifier": ("pixel-classifier", {}),
    **{name: network(name) for name in ("unet", "fcn", "unet-instances", "points")},
    **{name: network(name, width=16, batch=4) for name in ("faster-rcnn", "mask-rcnn")},
    "unet3d": ("unet3d", volume_files.TINY | {"segmenter.width": 4}),
}
DATA = {
    "two-classes": ["two-classes"],
    "outlined": ["nuclei", "pixel-classifier", "fcn"],
    "typed": ["unet-instances", "faster-rcnn", "mask-rcnn"],
    "regions": ["unet"],
    "dotted": ["points"],
    "scans": ["unet3d"],
}
"""The recipes that each folder trains. The rest take the cohort."""


def write_png(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), rgb[..., ::-1] if rgb.ndim == 3 else rgb)


def draw_field(seed, side=128, pitch=32):
    """Nuclei of two colours on stroma, with their instance mask and each pixel's type."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((side, side), np.uint8)
    for number, cell in enumerate(np.ndindex(side // pitch, side // pitch), 1):
        centre = (np.add(cell, 0.5) * pitch + rng.uniform(-4, 4, 2)).astype(int).tolist()
        axes = rng.integers([8, 6], [11, 9]).tolist()
        cv2.ellipse(mask, centre, axes, rng.uniform(0, 180), 0, 360, number, -1)
    types = np.append(0, rng.integers(1, 3, mask.max())).astype(np.uint8)[mask]
    rgb = np.array([(228, 165, 205), (85, 50, 135), (140, 90, 170)], np.uint8)[types]
    rgb = cv2.GaussianBlur(rgb, (0, 0), 0.8) + rng.normal(0, 3, rgb.shape)
    return rgb.clip(0, 255).astype(np.uint8), mask, types


def draw_images():
    """The images are stored too, since another OpenCV may draw them differently."""
    for patient, number in np.ndindex(PATIENTS, 2 * len(KINDS)):
        kind = KINDS[number % len(KINDS)]
        rgb = draw_tissue(kind, SIDE, number, patient + 1)
        write_png(IMAGES / f"cohort/patient-{patient + 1}/{kind}/{number}.png", rgb)
    for number in range(2 * len(KINDS)):
        rgb = draw_tissue(KINDS[number % len(KINDS)], SIDE, 10 + number, number + 1)
        write_png(IMAGES / f"new/{number}.png", rgb)
    write_png(IMAGES / "field.png", draw_field(99)[0])
    volume_files.write_nifti(volume_files.draw_scan(99)[0], IMAGES / "scan.nii.gz")


def write_untrained_resnet(path):
    rng, weights = np.random.default_rng(0), {}

    def layer(convolution, norm, inputs, outputs, side):
        kernel = rng.normal(0, np.sqrt(2 / inputs) / side, (outputs, inputs, side, side))
        weights[f"{convolution}.weight"] = kernel.astype(np.float32)
        for part, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = np.full(outputs, value, np.float32)

    layer("conv1", "bn1", 3, 64, 3)
    for stage, (inputs, outputs) in enumerate([(64, 2), (2, 4), (4, 8), (8, 16)], 1):
        block = f"layer{stage}.0"
        layer(f"{block}.conv1", f"{block}.bn1", inputs, outputs, 3)
        layer(f"{block}.conv2", f"{block}.bn2", outputs, outputs, 3)
        layer(f"{block}.downsample.0", f"{block}.downsample.1", inputs, outputs, 1)
    save_file(weights, path)


def lay_out_data():
    shutil.copytree(IMAGES / "cohort", "cohort")
    shutil.copytree("cohort", "two-classes", ignore=shutil.ignore_patterns("stroma"))
    for seed in range(6):
        rgb, mask, types = draw_field(seed)
        pictures = {f"{name}/images": rgb for name in ("outlined", "typed", "regions", "dotted")}
        pictures |= dict.fromkeys(["outlined/masks", "typed/masks"], mask)
        pictures |= dict.fromkeys(["typed/types", "regions/masks"], types)
        for folder, picture in pictures.items():
            write_png(Path(f"{folder}/{seed}.png"), picture)
        y, x = np.transpose([np.argwhere(mask == n).mean(0) for n in np.unique(mask)[1:]]) + 0.5
        labels = np.array(["", "dark", "pale"])[types[y.astype(int), x.astype(int)]]
        Path("dotted/points").mkdir(exist_ok=True)
        points = pd.DataFrame({"x": x, "y": y, "label": labels})
        points.to_csv(f"dotted/points/{seed}.csv", index=False)
    volume_files.draw_scans(Path("scans"), range(10))


def lay_out_networks():
    """Narrow ones, since a model file holds its weights."""
    import torch
    import transformers

    from eosin.deep.objects import unet

    unet.WIDTHS.update(dict.fromkeys(unet.WIDTHS, 16))
    narrow = {"channels": [8, 16, 8, 16], "stem_width": 8}
    config = {"architecture": "test_resnet", "model_args": narrow, "pretrained_cfg": {}}
    Path("untrained-timm").mkdir()
    Path("untrained-timm/config.json").write_text(json.dumps(config))
    write_untrained_resnet("untrained.safetensors")
    torch.manual_seed(0)
    networks = {
        "untrained-transformer": transformers.Dinov2Config(
            hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=56, patch_size=8
        ),
        "untrained-resnet": transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic"
        ),
    }
    for folder, config in networks.items():
        transformers.AutoModel.from_config(config).save_pretrained(folder)
        transformers.BitImageProcessor(crop_size=56).save_pretrained(folder)


def make(name, folder):
    if name == "catalog":
        steps = [(row.role, catalog.make_step(row.role, row.name)) for row in catalog.rows()]
        rows = [json.dumps([role, step.name, step.options]) for role, step in steps]
        (folder / "catalog.jsonl").write_text("\n".join(rows) + "\n")
        return
    if name == "run":
        eosin.train("cohort", "run", settings=RESNET | FLOAT, mpp=MPP, folds=3, workers=1)
        run = shutil.copytree("run", folder / "run")
        near = eosin.similar("run", IMAGES / "new/2.png", 5, mpp=MPP)
        near.to_csv(folder / "similar.csv", index=False, float_format="%.6g")
        model = eosin.load(run)
    else:
        recipe = eosin.load_recipe(*RECIPES[name])
        data = next((key for key, names in DATA.items() if name in names), "cohort")
        # With no number of folds, a segmenter's network is trained once.
        options = {} if data == "scans" else {"mpp": MPP, "folds": None if recipe.segments else 2}
        trained = eosin.train(data, recipe=recipe, workers=1, **options).model
        eosin.save(trained, folder / f"{name}.eosin")
        model = eosin.load(folder / f"{name}.eosin")
    answers(model).to_csv(folder / f"{name}.csv", index=False, float_format="%.6g")


if __name__ == "__main__":
    stored = Path(__file__).resolve().parent / eosin.__version__
    stored.mkdir(exist_ok=True)
    if not IMAGES.exists():
        draw_images()
    WORK.mkdir()
    try:
        with contextlib.chdir(WORK):
            lay_out_data()
            lay_out_networks()
            for name in sys.argv[1:]:
                if not any(stored.glob(f"{name}.*")):
                    make(name, stored)
    finally:
        shutil.rmtree(WORK)
