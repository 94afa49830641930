"""Augmentation of a whole batch, on the device, with no step that waits for it."""

from typing import Any

import torch

from eosin.stain.density import HE, unmixing

HUE_SHARE = 1 / 3
"""How far a stain's colour moves, relative to how far its amount does."""


def flip_and_turn(*batches: Any) -> list[Any]:
    """One of the square's 8 symmetries for each example, the same in every batch given.

    Batches are (example, row, column, ...), such as images and their masks.
    """
    choices = torch.rand(3, len(batches[0]), device=batches[0].device) < 0.5
    turned = []
    for batch in batches:
        down, across, swap = choices.view(3, -1, *[1] * (batch.ndim - 1))
        batch = torch.where(down, batch.flip(1), batch)
        batch = torch.where(across, batch.flip(2), batch)
        turned.append(torch.where(swap, batch.transpose(1, 2), batch))
    return turned


class StainJitter(torch.nn.Module):  # type: ignore[misc]
    """Each image as another laboratory would stain it. White stays white."""

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength
        self.register_buffer("stains", torch.tensor(HE).float(), persistent=False)
        self.register_buffer("unmix", torch.tensor(unmixing(HE)).float().T, persistent=False)

    def forward(self, rgb: Any) -> Any:
        """From (image, row, column, RGB) levels to the same in float32."""
        if not self.strength:
            return rgb.float()
        draws = self.strength * (2 * torch.rand(len(rgb), 2, 4, device=rgb.device) - 1)
        stains = (self.stains + HUE_SHARE * draws[..., :3]).clamp(min=0) * (1 + draws[..., 3:])
        density = -torch.log((rgb.float().flatten(1, 2) + 1) / 256)
        # Only the change is a product, so mixed precision rounds nothing else.
        density = density + density @ (self.unmix @ (stains - self.stains))
        return (256 * torch.exp(-density) - 1).clamp(0, 255).view(rgb.shape)


class ColourJitter(StainJitter):
    """Also as another camera or scanner would see it: contrast, brightness and white balance."""

    def forward(self, rgb: Any) -> Any:
        rgb = super().forward(rgb)
        draws = self.strength * (2 * torch.rand(len(rgb), 1, 1, 5, device=rgb.device) - 1)
        contrast, light = 1 + draws[..., :1], 1 + draws[..., 1:2] / 2 + draws[..., 2:] / 6
        middle = rgb[:, ::8, ::8].mean((1, 2, 3), keepdim=True)
        return torch.addcmul(middle * (1 - contrast) * light, rgb, contrast * light).clamp_(0, 255)
