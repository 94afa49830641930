"""torchvision's Faster R-CNN and Mask R-CNN on a timm encoder, shaped for a CPU."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign

from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError
from eosin.deep.backbone import Pyramid
from eosin.deep.export import export
from eosin.deep.networks import load_pyramid
from eosin.deep.objects import rcnn

SAMPLING = {
    "rpn_pre_nms_top_n_train": 1000,
    "rpn_post_nms_top_n_train": 200,
    "rpn_pre_nms_top_n_test": 1000,
    "rpn_post_nms_top_n_test": 200,
    "rpn_fg_iou_thresh": 0.6,
}
"""For each crop. torchvision's own numbers suit images ten times the size."""
LEARNED_BOXES, LEARNED_OBJECTS = 64, 24
"""Of a crop's proposals, and of those that lie on objects."""


class _Fused(nn.Module):  # type: ignore[misc]
    """A feature pyramid's way down (Lin et al. 2017), of which only the finest map is kept.

    Objects are brought to one size beforehand, so one map serves them all.
    """

    def __init__(self, encoder: Pyramid, width: int) -> None:
        super().__init__()
        self.encoder, self.out_channels = encoder, width
        self.first = encoder.strides.index(rcnn.CELL)
        self.sides = nn.ModuleList(nn.Conv2d(old, width, 1) for old in encoder.widths[self.first :])
        self.blend = Conv2dNormActivation(width, width)

    def forward(self, rgb: Any) -> Any:
        levels, strides = self.encoder(rgb)[self.first :], self.encoder.strides[self.first :]
        x = self.sides[-1](levels[-1])
        for at in reversed(range(len(levels) - 1)):
            x = functional.interpolate(x, None, strides[at + 1] / strides[at])
            x = x + self.sides[at](levels[at])
        return self.blend(x)


def _in_float32(module: Any, inputs: Any, output: Any) -> Any:
    """A hook. Boxes take the type of what corrects them, and 16 bits cannot hold a position."""
    if isinstance(output, torch.Tensor):
        return output.float()
    return type(output)(_in_float32(module, inputs, part) for part in output)


def _sample_evenly(labels: list[Any]) -> tuple[list[Any], list[Any]]:
    """The proposals to learn from, on objects and off them. Each class has the same chance.

    Drawn at random, as torchvision does, a rare small class would hardly be seen.
    """

    def some(is_wanted: Any, weights: Any, most: int) -> Any:
        order = (torch.rand_like(weights) / weights).masked_fill(~is_wanted, torch.inf).argsort()
        return is_wanted.index_fill(0, order[most:], False)

    def weights(own: Any) -> Any:
        return 1 / (own + 1).bincount()[own + 1]

    on = [some(own > 0, weights(own), LEARNED_OBJECTS) for own in labels]
    pairs = zip(labels, on, strict=True)
    return on, [some(own == 0, weights(own), LEARNED_BOXES - int(x.sum())) for own, x in pairs]


class Detector(nn.Module):  # type: ignore[misc]
    def __init__(self, step: rcnn.FasterRCNN) -> None:
        super().__init__()
        encoder = load_pyramid(step.source, not step.scratch, step.stride)
        if rcnn.CELL not in encoder.strides:
            raise EosinError(
                f"{step.source} has no map at an eighth of an image's size. Choose another "
                "network, such as timm/resnet34.tv_in1k."
            )
        self.step = step
        width, classes, hidden = step.width, 1 + max(1, len(step.classes)), 3 * step.width
        parts = SAMPLING | {
            "rpn_anchor_generator": AnchorGenerator((step.anchors,), (rcnn.RATIOS,)),
            "rpn_nms_thresh": rcnn.PROPOSAL_OVERLAP,
            "box_roi_pool": MultiScaleRoIAlign(["map"], rcnn.BOX_POOL, 1),
            "box_head": TwoMLPHead(width * rcnn.BOX_POOL**2, hidden),
            "box_predictor": FastRCNNPredictor(hidden, classes),
            "bbox_reg_weights": rcnn.CHANGE_WEIGHTS,
        }
        if step.gives == "masks":
            narrow = 2 * width // 3
            parts |= {
                "mask_roi_pool": MultiScaleRoIAlign(["map"], rcnn.MASK_POOL, 1),
                "mask_head": MaskRCNNHeads(width, [narrow] * 3, 1),
                "mask_predictor": MaskRCNNPredictor(narrow, narrow // 2, classes),
            }
        kind = detection.MaskRCNN if step.gives == "masks" else detection.FasterRCNN
        self.model = model = kind(_Fused(encoder, width), **parts)
        heads = model.roi_heads
        heads.fg_bg_sampler = _sample_evenly
        for part in (model.backbone, model.rpn.head, heads.box_predictor, heads.mask_predictor):
            if part is not None:
                part.register_forward_hook(_in_float32)

    def losses(self, rgb: Any, features: Any, targets: list[dict[str, Any]]) -> Any:
        stages = self.model.rpn, self.model.roi_heads
        # They give losses only in training mode, and have no layer that it changes.
        for stage in stages:
            stage.train()
        total = sum(self._heads(rgb, features, targets)[1].values())
        for stage in stages:
            stage.train(self.training)
        return total

    def detections(self, rgb: Any, features: Any) -> Any:
        """By torchvision alone. Its own resizing and normalising are left out."""
        return self._heads(rgb, features, None)[0]

    def _heads(self, rgb: Any, features: Any, targets: Any) -> tuple[Any, dict[str, Any]]:
        sizes, maps = [rgb.shape[1:3]] * len(rgb), {"map": features}
        proposals, first = self.model.rpn(ImageList(rgb.movedim(3, 1), sizes), maps, targets)
        found, second = self.model.roi_heads(maps, proposals, sizes, targets)
        return found, first | second

    def parts(self) -> dict[str, Any]:
        """What `look_with` runs, each from one tensor to one."""
        heads = self.model.roi_heads
        parts = {"trunk": _Trunk(self.model), "box_head": _BoxHead(heads)}
        return parts | ({"mask_head": _MaskHead(heads)} if heads.has_mask() else {})

    def graphs(self, images: Pixels) -> dict[str, bytes]:
        step, rng = self.step, np.random.default_rng(0)

        def graph(name: str, part: Any) -> bytes:
            if name == "trunk":
                return export(part, images, step.source, step.stride)
            side = rcnn.BOX_POOL if name == "box_head" else rcnn.MASK_POOL
            return export(part, rng.random((3, side, side, step.width), np.float32), step.name)

        return {name: graph(name, part) for name, part in self.parts().items()}


class _Trunk(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.backbone, self.head = model.backbone, model.rpn.head

    def forward(self, rgb: Any) -> Any:
        features = self.backbone(rgb)
        (logits,), (changes,) = self.head([features])
        return torch.cat([features, logits, changes], 1)


class _BoxHead(nn.Module):  # type: ignore[misc]
    """Gives (box, class) of a probability and four corrections."""

    def __init__(self, heads: Any) -> None:
        super().__init__()
        self.layers = nn.Sequential(heads.box_head, heads.box_predictor)

    def forward(self, pooled: Any) -> Any:
        logits, changes = self.layers(pooled.movedim(3, 1))
        return torch.cat([logits.softmax(1)[..., None], changes.unflatten(1, (-1, 4))], 2)[:, 1:]


class _MaskHead(nn.Module):  # type: ignore[misc]
    """Gives (box, class, row, column) of probabilities."""

    def __init__(self, heads: Any) -> None:
        super().__init__()
        self.layers = nn.Sequential(heads.mask_head, heads.mask_predictor)

    def forward(self, pooled: Any) -> Any:
        return self.layers(pooled.movedim(3, 1))[:, 1:].sigmoid()
