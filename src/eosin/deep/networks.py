"""Loading networks, each with the preprocessing that it was trained with."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import timm
import torch

from eosin.core.errors import EosinError, did_you_mean
from eosin.deep.backbone import Backbone, Pyramid, TimmBackbone, TransformersBackbone
from eosin.runtime.hub import hub_file, stored_first, unavailable

if TYPE_CHECKING:
    from eosin.deep.encoder import Pretrained

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
TIMM_VARIANTS: dict[str, dict[str, Any]] = {
    "layer-scale": {"init_values": 1e-5},
    "swiglu": {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU},
}
UNUSED_WEIGHTS = ("pooler", "mask_token", "num_batches_tracked")


def brief(error: BaseException) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def load_network(step: "Pretrained", pretrained: bool = True) -> Backbone:
    """The network that a step names. Weights are random only if `pretrained` is false."""
    with _explained(step.source):
        backbone = stored_first(lambda: _load(step, pretrained), step.source)
    backbone.eval()
    try:
        with torch.no_grad():
            backbone.width = backbone(torch.zeros(1, backbone.side, backbone.side, 3)).shape[1]
    except Exception as error:  # Each network has its own way to refuse.
        raise EosinError(
            f"{step.source} cannot give its '{step.layer}' layer for tiles of {backbone.side} px "
            f"({brief(error)}). Try encoder.size=224 or encoder.layer=pooled."
        ) from error
    return backbone


def load_pyramid(source: str, pretrained: bool, stride: int) -> Pyramid:
    """A timm network's stages, down to the one of this stride."""
    with _explained(source):
        name = _timm_address(source)
        try:
            strides = timm.create_model(name, features_only=True).feature_info.reduction()
        except RuntimeError:  # It has no feature maps.
            strides = []
        stages = [at for at, own in enumerate(strides) if own <= stride]
        if len(set(strides[: len(stages)])) < max(2, len(stages)):
            raise EosinError(
                f"{source} does not give maps of several sizes. Choose a convolutional network, "
                "such as timm/resnet34.tv_in1k."
            )
        body = stored_first(
            lambda: timm.create_model(name, pretrained, features_only=True, out_indices=stages),
            source,
        )
    data = timm.data.resolve_model_data_config(body)
    return Pyramid(body, "stages", 0, data["mean"], data["std"])


def _load(step: "Pretrained", pretrained: bool) -> Backbone:
    source, local = step.source, Path(step.source)
    if local.is_file():
        return _from_file(step, pretrained)
    if not local.is_dir() and source.startswith("torchvision/"):
        return _from_torchvision(step, source, "DEFAULT" if pretrained else None)
    name = _timm_address(source)
    if ":" in name:
        config = local / "config.json" if local.is_dir() else hub_file(source, "config.json")
        if "model_type" in json.loads(config.read_bytes()):
            return _from_transformers(step, pretrained)
    return _from_timm(step, _timm_network(step, name, pretrained))


def _timm_address(source: str) -> str:
    """What timm calls a folder, a network of its own, or a repository."""
    if Path(source).is_dir():
        return f"local-dir:{source}"
    if Path(source).is_absolute() or source.count("/") != 1:
        raise EosinError(
            f"The encoder '{source}' is not a file, a folder or an OWNER/NAME on Hugging Face. "
            "Check the path, or write it as timm/resnet50."
        )
    return _timm_name(source) if source.startswith("timm/") else f"hf-hub:{source}"


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Three libraries, and the network beneath them.
        if isinstance(error, EosinError):
            raise
        if Path(source).is_dir():
            raise EosinError(
                f"{source} does not hold a timm or transformers image model ({brief(error)}). "
                "It needs the config.json and weights of the model's repository."
            ) from error
        raise unavailable(source, error) from error


def _settings(
    step: "Pretrained", side: int, mean: Any, std: Any, patch: Any = 1
) -> tuple[Any, ...]:
    """A backbone's layer, side, mean and deviation. A side is a whole number of patches."""
    if isinstance(step.size, int):
        patch = patch if isinstance(patch, int) else patch[0]
        side = patch * max(1, round(step.size / patch))
    return step.layer, side, step.mean or mean, step.std or std


def _from_file(step: "Pretrained", pretrained: bool) -> Backbone:
    if not step.architecture:
        raise EosinError(
            f"{step.source} does not say which network it is for. Add, for example, "
            "--set encoder.architecture=timm/resnet50."
        )
    try:
        weights = timm.models.load_state_dict(step.source) if pretrained else None
        if step.architecture.startswith("torchvision/"):
            return _from_torchvision(step, step.architecture, weights)
        network = _timm_network(step, _timm_name(step.architecture), False)
        if weights is not None and step.layer != "last":
            head = network.pretrained_cfg["classifier"]
            heads = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
            weights = {key: value for key, value in weights.items() if not key.startswith(heads)}
        if weights is not None:
            network.load_state_dict(weights)
    except EosinError:
        raise
    except Exception as error:  # torch raises many kinds for a file that is not what it expects.
        raise EosinError(
            f"{step.source} does not hold weights for {step.architecture} ({brief(error)}). "
            "Check both names."
        ) from error
    return _from_timm(step, network)


def _timm_name(source: str) -> str:
    name = source.removeprefix("timm/")
    if not timm.is_model(name):
        raise EosinError(f"timm has no network '{name}'. {did_you_mean(name, timm.list_models())}")
    return name


def _timm_network(step: "Pretrained", name: str, pretrained: bool) -> Any:
    head = {} if step.layer == "last" else {"num_classes": 0}
    return timm.create_model(name, pretrained, **head, **TIMM_VARIANTS.get(step.variant, {}))


def _from_timm(step: "Pretrained", network: Any) -> Backbone:
    data = timm.data.resolve_model_data_config(network)
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", 1)
    settings = _settings(step, data["input_size"][-1], data["mean"], data["std"], patch)
    backbone = TimmBackbone(network, *settings)
    if hasattr(network, "set_input_size") and backbone.side != data["input_size"][-1]:
        network.set_input_size(img_size=(backbone.side, backbone.side))
    return backbone


def _from_torchvision(step: "Pretrained", name: str, weights: Any) -> Backbone:
    """`weights` is 'DEFAULT', a dictionary of them, or None for random ones."""
    from torchvision.models import get_model

    name = name.removeprefix("torchvision/")
    step.require(step.layer != "tokens", "torchvision's networks give no 'tokens' layer")
    if weights == "DEFAULT":
        network = get_model(name, weights=weights)
    elif name in ("googlenet", "inception_v3"):  # As torchvision builds them for its own weights.
        network = get_model(name, aux_logits=False, transform_input=True, init_weights=False)
    else:
        network = get_model(name)
    if isinstance(weights, dict):
        network.load_state_dict({k: v for k, v in weights.items() if k[:3].lower() != "aux"})
    if hasattr(network, "AuxLogits"):
        network.aux_logits, network.AuxLogits = False, None
    if step.layer != "last":
        linear = [key for key, part in network.named_modules() if isinstance(part, torch.nn.Linear)]
        if linear:
            network.set_submodule(linear[-1], torch.nn.Identity())
        else:  # SqueezeNet classifies with a convolution.
            network.classifier = torch.nn.AdaptiveAvgPool2d(1)
    return Backbone(network, *_settings(step, 299 if name == "inception_v3" else 224, *IMAGENET))


def _from_transformers(step: "Pretrained", pretrained: bool) -> Backbone:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    step.require(step.layer != "last", "a transformers model has no 'last' layer")
    # A repository's own code is never run. Hibou's only adds registers, which the library now has.
    if step.variant == "registers":
        config = transformers.Dinov2WithRegistersConfig.from_pretrained(step.source)
        config = transformers.Dinov2WithRegistersConfig(
            **{k: v for k, v in config.to_dict().items() if k not in ("auto_map", "model_type")}
        )
    else:
        config = transformers.AutoConfig.from_pretrained(step.source, trust_remote_code=False)
    safely = {"config": config, "trust_remote_code": False, "dtype": torch.float32}
    if pretrained:
        network, loading = transformers.AutoModel.from_pretrained(
            step.source, output_loading_info=True, **safely
        )
        missing = [k for k in loading["missing_keys"] if not any(u in k for u in UNUSED_WEIGHTS)]
        if missing:
            raise EosinError(
                f"{step.source} has no weights for {min(missing)}, which would be left random. "
                "Check encoder.variant, or choose another encoder."
            )
    else:
        network = transformers.AutoModel.from_config(**safely)
    body = getattr(network, "vision_model", network)
    own: tuple[Any, ...] = (0, (), ())
    if not (step.mean and step.size):
        processor = transformers.AutoImageProcessor.from_pretrained(
            step.source, trust_remote_code=False
        ).to_dict()
        sizes = processor.get("crop_size") or processor["size"]
        side = sizes.get("height") or sizes["shortest_edge"]
        own = (side, processor["image_mean"], processor["image_std"])
    patch = getattr(body.config, "patch_size", 1)
    return TransformersBackbone(body, *_settings(step, *own, patch))  # type: ignore[call-arg]
