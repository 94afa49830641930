"""Networks that give maps of an image's own size, on any timm encoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from eosin.deep.backbone import Pyramid

WIDTHS = {2: 32, 4: 64, 8: 96, 16: 128}
"""The decoder's channels, by stride. Fine levels cost the most, and need the fewest."""
FCN_STRIDE = 8
PRIOR = -2.0
"""The first logit of being an object. From 0, the first steps only learn that most is not."""


def _convolution(inputs: int, outputs: int, kernel: int) -> Any:
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):  # type: ignore[misc]
    """Ronneberger et al. 2015, shaped for a CPU.

    Skips are added, not joined, and the last layer writes each block of pixels from one position,
    so nothing is convolved at full size.
    """

    def __init__(self, encoder: Pyramid, maps: int) -> None:
        super().__init__()
        self.encoder = encoder
        widths = [WIDTHS.get(stride, max(WIDTHS.values())) for stride in encoder.strides[:-1]]
        below = [*widths[1:], encoder.widths[-1]]

        def narrowing(inputs: Sequence[int]) -> Any:
            pairs = zip(inputs, widths, strict=True)
            return nn.ModuleList(nn.Conv2d(old, new, 1) for old, new in pairs)

        self.skips, self.rises = narrowing(encoder.widths[:-1]), narrowing(below)
        self.blocks = nn.ModuleList(_convolution(width, width, 3) for width in widths)
        block = encoder.strides[0] ** 2
        self.head = nn.Conv2d(widths[0], maps * block, 3, padding=1)
        with torch.no_grad():  # Pixels of a block start alike, or they would form a chessboard.
            self.head.weight.copy_(self.head.weight[::block].repeat_interleave(block, 0))
            self.head.bias.zero_()[:block] = PRIOR

    def forward(self, rgb: Any) -> Any:
        *levels, x = self.encoder(rgb)
        strides = self.encoder.strides
        for at in reversed(range(len(levels))):
            x = functional.interpolate(self.rises[at](x), None, strides[at + 1] / strides[at])
            x = self.blocks[at](x + self.skips[at](levels[at]))
        return functional.pixel_shuffle(self.head(x), strides[0])


class FCN(nn.Module):  # type: ignore[misc]
    """FCN-8s (Long et al. 2015): the coarse levels are scored, enlarged and summed."""

    def __init__(self, encoder: Pyramid, maps: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.levels = [at for at, stride in enumerate(encoder.strides) if stride >= FCN_STRIDE]
        self.scores = nn.ModuleList(nn.Conv2d(encoder.widths[at], maps, 1) for at in self.levels)
        for layer in self.scores:
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.scores[0].bias.data[0] = PRIOR

    def forward(self, rgb: Any) -> Any:
        features, strides, total = self.encoder(rgb), self.encoder.strides, 0
        for at, score in reversed(list(zip(self.levels, self.scores, strict=True))):
            factor = strides[at] / (strides[at - 1] if at > self.levels[0] else 1)
            total = functional.interpolate(total + score(features[at]), None, factor, "bilinear")
        return total
