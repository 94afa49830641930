"""Any timm, Hugging Face or torchvision network as an encoder. torch is needed once, to export."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from eosin.core.arrays import Matrix, Pixels
from eosin.features.encoder import USUAL_SIDE, Encoder
from eosin.runtime.cache import file_digest
from eosin.runtime.extras import require_extra
from eosin.tiling.rule import Tiling

SMALLEST_SIDE = 32


@dataclass(frozen=True, kw_only=True)
class Pretrained(Encoder):
    architecture: str = ""
    """For a file of weights: the network that they fit, as 'timm/NAME' or 'torchvision/NAME'."""
    layer: Literal["pooled", "last", "tokens", "stages"] = "pooled"
    """'last' is the output of the last fully connected layer; 'pooled' is its input.

    'tokens' joins a transformer's class token to the mean of its patch tokens. 'stages' joins the
    means of a convolutional network's stages, or of three depths of a transformer.
    """
    size: int | Literal["auto"] | None = None
    """The side of the input, if not the network's own. 'auto' spares small images a resizing."""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    """With `mean`, of red, green and blue from 0 to 1, if not those that the network states."""
    mpp: float | None = None
    """The scale that the network was trained at. Images of known scale are brought to it."""
    variant: Literal["", "layer-scale", "swiglu", "registers"] = ""
    """What some repositories ask of the code that builds their transformer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.size, int):
            self.require(SMALLEST_SIDE <= self.size <= 2048, "size must be from 32 to 2,048")
        self.require(
            len(self.mean) == len(self.std) in (0, 3) and min(self.std, default=1) > 0,
            "mean and std must each be three numbers, and std above 0",
        )
        self.require(self.mpp is None or 0.05 <= self.mpp <= 50, "mpp must be from 0.05 to 50")

    def suited_to(self, sample: Sequence[Pixels]) -> Self:
        suited = super().suited_to(sample)
        if self.size != "auto":
            return suited
        scale = max(suited.scales) if isinstance(suited.scales, tuple) else 1
        side = scale * np.median([min(rgb.shape[:2]) for rgb in sample])
        return replace(suited, size=int(np.clip(side, SMALLEST_SIDE, USUAL_SIDE)))

    def graph_identity(self) -> object:
        local = Path(self.source)
        files = [local] if local.is_file() else sorted(local.glob("*.*"))
        content = [file_digest(path) for path in files if path.is_file()] or self.source
        return [
            content,
            self.architecture,
            self.layer,
            self.size,
            self.mean,
            self.std,
            self.variant,
        ]

    def build_graph(self) -> bytes:
        require_extra("deep", f"The encoder {self.source}")
        from eosin.deep.export import export
        from eosin.deep.networks import load_network
        from eosin.features.quantise import drawn_images

        backbone = load_network(self)
        return export(backbone, np.stack(drawn_images(backbone.side)[:3]), self.source)

    def extract(self, images: Sequence[Pixels], mpp: float | None) -> Matrix:
        own = Tiling(mpp=self.mpp)
        return super().extract([own.to_scale(rgb, mpp) for rgb in images], mpp)
