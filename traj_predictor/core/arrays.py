"""Array type aliases for annotations."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Quoted: `ros2 launch` imports this under Humble's NumPy 1.21, which cannot subscript scalar types.
Floats: TypeAlias = NDArray["np.floating[Any]"]
Ints: TypeAlias = NDArray["np.integer[Any]"]
Mask = NDArray[np.bool_]
Strings = NDArray[np.object_]
