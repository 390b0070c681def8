"""Photographed cows and other objects, cut out along masks from SAM 2.1."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch.nn import functional

from herdsight_models.arrays import FloatArray, ImageArray
from herdsight_models.synthetic.sprites import LYING, SPRITE_SIZE, STANDING, UNKNOWN_POSTURE, Sprite

SEGMENTER = "facebook/sam2.1-hiera-tiny"
_MIN_SIDE, _MIN_MASK_SCORE, _MIN_FILL = 36, 0.8, 0.3
_INPUT_SIZE = 1024


class Segmenter:
    def __init__(self, device: torch.device) -> None:
        from transformers import Sam2Model

        self._model, self._device = Sam2Model.from_pretrained(SEGMENTER).to(device).eval(), device
        self._mean, self._std = torch.tensor(
            [(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], device=device
        )[..., None, None]

    @torch.no_grad()
    def cut_sprites(self, image: ImageArray, labels: FloatArray) -> list[Sprite]:
        """`labels` has rows of normalized x1, y1, x2, y2 and posture. Poor masks are dropped."""
        boxes = (labels[:, :4] * np.tile(image.shape[1::-1], 2)).round().astype(int)
        is_large = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _MIN_SIDE
        if not is_large.any():
            return []
        labels, boxes = labels[is_large], boxes[is_large]
        pixels = torch.tensor(image, device=self._device).permute(2, 0, 1)[None] / 255
        pixels = functional.interpolate(pixels, _INPUT_SIZE, mode="bilinear")
        with torch.autocast("cuda", torch.bfloat16, enabled=self._device.type == "cuda"):
            output = self._model(
                pixel_values=(pixels - self._mean) / self._std,
                input_boxes=pixels.new_tensor(labels[None, :, :4] * _INPUT_SIZE),
                multimask_output=False,
            )
        logits = output.pred_masks[0].float()
        masks = functional.interpolate(logits, image.shape[:2], mode="bilinear")[:, 0].sigmoid()
        scores = output.iou_scores.flatten().tolist()
        sprites = (
            _crop_sprite(image, mask, box, int(label[4]))
            for mask, box, label, score in zip(
                masks.cpu().numpy(), boxes, labels, scores, strict=True
            )
            if score >= _MIN_MASK_SCORE
        )
        return [sprite for sprite in sprites if sprite.pixels[6].mean() >= 255 * _MIN_FILL]


def _crop_sprite(image: ImageArray, mask: FloatArray, box: Sequence[int], posture: int) -> Sprite:
    x1, y1, x2, y2 = box
    rgba = np.dstack([image[y1:y2, x1:x2], (255 * mask[y1:y2, x1:x2]).astype(np.uint8)])
    pixels = np.zeros((7, SPRITE_SIZE, SPRITE_SIZE), np.uint8)
    pixels[[0, 1, 2, 6]] = cv2.resize(rgba, pixels.shape[1:]).transpose(2, 0, 1)
    is_truncated = y2 >= len(image) - 2
    if posture == UNKNOWN_POSTURE and not is_truncated:
        posture = _infer_posture(pixels[6] > 127, (x2 - x1) / (y2 - y1))
    return Sprite(pixels, (x2 - x1) / (y2 - y1), posture)


def _infer_posture(mask: np.ndarray, aspect: float) -> int:
    """A standing cow's lowest quarter is legs and air. A lying cow's is mostly cow."""
    lowest_fill = mask[-len(mask) // 4 :].mean()
    if lowest_fill < 0.28:
        return STANDING
    return LYING if lowest_fill > 0.6 and aspect > 1.4 else UNKNOWN_POSTURE
