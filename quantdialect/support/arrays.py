"""NumPy's types as annotations use them. This imports no xDSL, so that `params` may import it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
