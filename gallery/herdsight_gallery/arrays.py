"""Names for the arrays that pass between storage and matching."""

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.floating]
