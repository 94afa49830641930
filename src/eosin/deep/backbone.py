"""Networks of three libraries behind one face: pixels in, one vector per image out."""

import inspect
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch

from eosin.deep.blocks import find_parts

MOST_STAGES = 5
DEPTHS = (0.5, 0.75, 1)
"""Where a transformer is pooled for 'stages'. Earlier blocks mostly tell one stain from another."""


def _spaced(layers: Sequence[Any]) -> Sequence[Any]:
    if len(layers) <= MOST_STAGES:
        return layers
    return [layers[round(depth * len(layers)) - 1] for depth in DEPTHS]


class Backbone(torch.nn.Module):  # type: ignore[misc]
    """From (batch, row, column, RGB) levels to (batch, features). `body` gives the features."""

    def __init__(
        self, body: Any, layer: str, side: int, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__()
        self.body, self.layer, self.side = body, layer, side
        self.stage_ends: list[Any] = []
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("std", 255 * torch.tensor(std))

    def forward(self, rgb: Any) -> Any:
        # Permuting last leaves the channels last in memory, where convolutions are fastest.
        images = ((rgb.float() - self.mean) / self.std).permute(0, 3, 1, 2)
        # ONNX has no layouts, and the exporter would imitate this one with needless indexing.
        return self.describe(images.contiguous() if torch.compiler.is_exporting() else images)

    def describe(self, images: Any) -> Any:
        if self.layer != "stages":
            return self.body(images).flatten(1)
        if not self.stage_ends:
            # A stage ends with the last part to give a map of its size.
            maps = self._outputs(find_parts(self.body), images)
            ends = {x.shape[-1]: part for part, x in maps if x.ndim == 4 and x.shape[-1] > 1}
            self.stage_ends = [ends[side] for side in sorted(ends, reverse=True)[-MOST_STAGES:]]
        return torch.cat([x.mean((2, 3)) for _, x in self._outputs(self.stage_ends, images)], 1)

    def _outputs(self, parts: Sequence[Any], images: Any) -> list[tuple[Any, Any]]:
        found: list[tuple[Any, Any]] = []
        with ExitStack() as hooks:
            for part in parts:
                hooks.enter_context(
                    part.register_forward_hook(lambda p, _, x: found.append((p, x)))
                )
            self.body(images)
        return found


class Pyramid(Backbone):
    """Gives the map of each stage, finest first."""

    @property
    def widths(self) -> list[int]:
        return list(self.body.feature_info.channels())

    @property
    def strides(self) -> list[int]:
        return list(self.body.feature_info.reduction())

    def forward(self, rgb: Any) -> Any:
        if not torch.compiler.is_exporting():
            return super().forward(rgb)
        # With channels last, ONNX Runtime spends a tenth of its time on these two steps.
        planes = rgb.permute(0, 3, 1, 2).contiguous().float()
        return self.body((planes - self.mean[:, None, None]) * (1 / self.std)[:, None, None])

    def describe(self, images: Any) -> Any:
        return self.body(images)


class TimmBackbone(Backbone):
    def describe(self, images: Any) -> Any:
        body = self.body
        if self.layer == "stages":
            if not hasattr(body, "forward_intermediates"):
                return super().describe(images)
            maps = body.forward_intermediates(images, norm=True, intermediates_only=True)
            return torch.cat([stage.mean((2, 3)) for stage in _spaced(maps)], 1)
        if self.layer == "tokens":
            tokens = body.forward_features(images)
            return torch.cat([tokens[:, 0], tokens[:, body.num_prefix_tokens :].mean(1)], 1)
        output = body(images)
        return output[:, 0] if output.ndim == 3 else output.flatten(1)


class TransformersBackbone(Backbone):
    def __init__(self, body: Any, *settings: Any) -> None:
        super().__init__(body, *settings)
        self.arguments = {"output_hidden_states": self.layer == "stages"}
        if "interpolate_pos_encoding" in inspect.signature(body.forward).parameters:
            self.arguments["interpolate_pos_encoding"] = True
        self.prefix = 1 + getattr(body.config, "num_register_tokens", 0)

    def describe(self, images: Any) -> Any:
        output = self.body(images, **self.arguments)
        last = output.last_hidden_state
        if self.layer == "stages":
            return torch.cat([self._mean(state) for state in _spaced(output.hidden_states[1:])], 1)
        if last.ndim == 4:
            return self._mean(last)
        if self.layer == "tokens":
            return torch.cat([last[:, 0], last[:, self.prefix :].mean(1)], 1)
        if hasattr(self.body.config, "window_size"):  # Swin has no class token.
            return last.mean(1)
        # A transformer's own pooler is often untrained, so its class token is taken.
        return last[:, 0]

    def _mean(self, state: Any) -> Any:
        if state.ndim == 4:
            return state.mean((2, 3))
        # A few tokens are hundreds of times longer than the rest, and would be all of the mean.
        return torch.nn.functional.layer_norm(state[:, self.prefix :], state.shape[-1:]).mean(1)
