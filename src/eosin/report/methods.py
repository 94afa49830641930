"""The methods paragraph, written from the settings that were really used."""

from collections.abc import Mapping, Sequence
from typing import Any

from eosin.core.errors import count
from eosin.metrics.intervals import RESAMPLES

Step = Mapping[str, Any]
TUNED_MACHINES = ("bayesian-svm", "least-squares-svm")
OPTIMISERS = {"sgd": "SGD with momentum", "rmsprop": "RMSProp", "adam": "Adam", "adamw": "AdamW"}
ROLE_SENTENCES = {
    "colour": "Colours were normalised by {}.",
    "enhance": "Images were enhanced by {}.",
    "segmenter": "Objects were found by {}.",
    "features": "Images were described by {}.",
    "pooling": "Each slide's tiles were pooled by {}.",
    "select": "Features were reduced by {}.",
    "imbalance": "Imbalance was met by {}.",
    "classifier": "The classifier was {}.",
}


def methods(summary: Mapping[str, Any]) -> str:
    trained = summary.get("cross_validation", summary)
    steps = summary["steps"]
    sentences = [f"We used Eosin {summary['eosin']} with the recipe '{summary['recipe']}'."]
    if "folds" in trained:
        sentences.append(f"The cohort was {_size(trained)}.")
    for role, used in steps.items():
        sentences += _role(role, used, summary["copies"])
    if "folds" in trained:
        sentences.append(_protocol(trained))
    if summary["split"] == "test":
        sentences.append(
            f"The trained model was scored once on a separate set of {_size(summary)}."
        )
    unit = "patients" if summary["patients"] else "images, with duplicates drawn together"
    sentences.append(
        f"Intervals are 95% expanded percentile intervals of {RESAMPLES:,} resamples of {unit}."
    )
    return " ".join(sentences)


def _size(figures: Mapping[str, Any]) -> str:
    kind = f"synthetic {figures['unit']}" if figures["synthetic"] else figures["unit"]
    images, patients = (figures.get("cohort", figures)[key] for key in ("images", "patients"))
    whose = f" from {count(patients, 'patient')}" if patients else ""
    return f"{count(images, kind)} in {count(len(figures['classes']), 'class')}{whose}"


def named_steps(steps: Sequence[Step]) -> str:
    def one(step: Step) -> str:
        options = [
            f"{key} {', '.join(map(str, value)) if isinstance(value, list | tuple) else value}"
            for key, value in step.items()
            if key not in ("name", "summary") and value not in (None, "", (), [])
        ]
        return str(step["name"]) + (f" ({'; '.join(options)})" if options else "")

    return " and ".join(map(one, steps))


def _role(role: str, steps: Sequence[Step], copies: int) -> list[str]:
    first = steps[0]
    if role == "tiling" and first["mpp"]:
        return [f"Images were analysed at {first['mpp']:.3g} µm per pixel."]
    if role == "augment":
        return [f"For fitting only, each image gave {copies} more by {named_steps(steps)}."]
    if role == "encoder":
        return [_encoder(step) for step in steps]
    if role == "scale" and first["method"] == "standard":
        return ["Features were standardised."]
    if role == "imbalance" and [step["name"] for step in steps] == ["class-weights"]:
        return ["Classes were weighted equally."]
    if role == "classifier" and first["name"] in TUNED_MACHINES and first["trials"]:
        kind = "a least-squares" if first["loss"] == "squared" else "an"
        return [
            f"The classifier was {kind} RBF support vector machine, whose C and gamma were chosen "
            f"by Bayesian optimisation (a Gaussian process with expected improvement, "
            f"{first['trials']} trials, {first['inner_folds']} inner folds, at most "
            f"{first['tuning_rows']:,} images, by {first['objective'].replace('-', ' ')}). Above "
            f"{first['exact_rows']:,} images, its kernel is approximated by Nyström's method.",
            *["Its margins were mixed with a linear discriminant's."] * bool(first["discriminant"]),
        ]
    if role == "calibration":
        return ["Scores became probabilities through a softmax fitted on inner folds."]
    if role == "decision" and first["sensitivity"]:
        target = f"{first['sensitivity']:.0%} sensitivity for '{first['positive']}'"
        return [f"The threshold was chosen on inner folds to reach {target}."]
    return [ROLE_SENTENCES[role].format(named_steps(steps))] if role in ROLE_SENTENCES else []


def _encoder(step: Step) -> str:
    if step["scales"] == "whole":
        shown = "on the whole image resized to its input"
    else:
        scales = ", ".join(f"{scale:g}" for scale in step["scales"])
        shown = f"averaged over the whole image at {scales} times its size"
    stages = f", stages {', '.join(map(str, step['stages']))}" if "stages" in step else ""
    stages += f", layer '{step['layer']}'" if "layer" in step else ""
    if "epochs" in step:
        return _training_sentences(step, shown)
    if step.get("views", 1) > 1:
        shown += f" and over {step['views']} flips and turns"
    if len(step.get("stages", ())) > 1 and 4 in step["stages"]:
        stages += ", the last at half weight"
    kind = "The square roots of activations" if step["root"] else "Activations"
    network = f"{step['source']}, {step['precision']}{stages}"
    return f"{kind} of a frozen network ({network}), {shown}, served as features."


def _protocol(trained: Mapping[str, Any]) -> str:
    if trained["split"] == "holdout":
        how = "The images were split 70/15/15 by class, and the figures are from the last part"
    else:
        how = f"We used {len(trained['folds'])}-fold cross-validation by {trained['split']}"
    return (
        f"{how} (seed {trained['seed']}). Every step that learns, tuning and calibration included, "
        "was fitted on the training side alone. The final model was fitted on all the images."
    )


def _training_sentences(step: Step, shown: str) -> str:
    """How the encoder with these options was trained. `shown` says how it sees an image."""
    blocks = step["blocks"]
    part = {"all": "whole", 0: "in its last layer only"}.get(blocks)
    how = "trained from scratch" if step["scratch"] else "fine-tuned"
    loss = f"focal loss (gamma {step['focal']:g})" if step["focal"] else "cross-entropy"
    changes = [
        *(["flips and turns"] if step["flips"] else []),
        *([f"crops to {step['crop']:g} of the side"] if step["crop"] < 1 else []),
        *([f"stain jitter of {step['jitter']:g}"] if step["jitter"] else []),
    ]
    stopping = "; the epoch with the lowest loss on them was kept" if step["patience"] else ""
    outputs = "class scores" if step["output"] == "scores" else f"activations at '{step['layer']}'"
    return (
        f"The network {step['source']} was {how}, {part or 'in its last ' + count(blocks, 'block')}"
        f", on {step['size']} px tiles for {'up to ' * bool(step['patience'])}"
        f"{count(step['epochs'], 'epoch')} ({OPTIMISERS[step['optimiser']]}, learning rate "
        f"{step['rate']:g}, {step['schedule']} schedule, batch {step['batch']}, "
        f"{'class-weighted ' * step['balance']}{loss}), with "
        f"{', '.join(changes) or 'no augmentation'}. About {step['spare']:.0%} of the training "
        "images, grouped as in the folds, were kept from it, and only these were scored in inner "
        f"folds{stopping}. Its {outputs} ({step['precision']}), {shown}, went to the classifier."
    )
