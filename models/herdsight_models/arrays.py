"""Names for the arrays that pass between stages."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
ImageArray = NDArray[np.uint8]  # height x width x RGB, upright; no stage ever holds BGR
Box = tuple[float, float, float, float]  # x1, y1, x2, y2 in pixels
