"""A detector of bright rectangles, with whatever weaknesses a test gives it."""

import cv2
import numpy as np


def draw_blobs(*boxes):
    image = np.zeros((200, 300, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    return image


class BlobDetector:
    """`kind` names a blob by its width and height. Under `smallest` of the view, it is missed."""

    names = dict(enumerate(["person", "dog", "cow", "truck"]))
    animal_ids = (2,)
    default_min_score = min_score = max_iou = 0.7

    def __init__(self, kind=lambda *_: "cow", smallest=0):
        self.run_count, self._kind, self._smallest = 0, kind, smallest

    def with_scale(self, scale):
        return self

    def propose_boxes(self, image):
        self.run_count += 1
        stats = cv2.connectedComponentsWithStats(np.uint8(image[..., 0] > 128))[2][1:]
        stats = stats[stats[:, 4] > self._smallest**2 * image[..., 0].size]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        kinds = [list(self.names.values()).index(self._kind(*sides)) for sides in stats[:, 2:4]]
        return boxes / np.tile(image.shape[1::-1], 2), 0.9 * np.eye(4)[kinds]
