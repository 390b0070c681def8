"""What a farm camera does to a scene: exposure, infrared, haze, blur, noise and JPEG."""

import cv2
import numpy as np
from numpy.random import Generator

from herdsight_models.arrays import FloatArray, ImageArray


def simulate_camera(rng: Generator, scene: FloatArray) -> ImageArray:
    size = len(scene)
    infrared = rng.random() < 0.3
    scene = np.clip(scene * float(np.exp(rng.normal(0.1, 0.25))), 0, 1)
    if infrared:
        scene = cv2.transform(scene, np.full((3, 3), (0.6, 0.3, 0.1)))
    else:
        saturation = rng.uniform(0.5, 1.3)
        mixing = saturation * np.eye(3) + (1 - saturation) / 3
        scene = cv2.transform(scene, mixing * np.exp(rng.normal(0, 0.035, (3, 1))))
    if rng.random() < 0.4:
        haze = rng.uniform(0, 0.75) * rng.random()
        tint = rng.uniform(0.3, 0.8) * (np.ones(3) if infrared else rng.uniform(0.92, 1.08, 3))
        scene = cv2.transform(scene, np.column_stack([(1 - haze) * np.eye(3), haze * tint]))

    scene = cv2.GaussianBlur(scene, (0, 0), 0.45 + size * 0.009 * rng.random() ** 3)
    if rng.random() < 0.1:
        streak = max(2, round(size * rng.uniform(0.02, 0.06)))
        scene = cv2.blur(scene, (streak, 1) if rng.random() < 0.5 else (1, streak))
    if rng.random() < 0.35:  # the edge sharpening of cheap cameras
        amount = rng.uniform(0.3, 1.5)
        blurred = cv2.GaussianBlur(scene, (0, 0), size * 0.012)
        scene = cv2.addWeighted(scene, 1 + amount, blurred, -amount, 0)
    noise = rng.standard_normal((size, size), np.float32) * float(0.03 * rng.random() ** 2)
    image = (np.clip(scene + cv2.merge([noise] * 3), 0, 1) * 255).astype(np.uint8)
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 98))])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)
