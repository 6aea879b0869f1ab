"""Point the CMake files of the ROS wheels at this Python's and this NumPy's headers.

The files contain the include paths of the build machine. Usage: fix_ros_wheels.py PREFIX
"""

import re
import sys
import sysconfig
from pathlib import Path

import numpy as np

INCLUDE_DIRECTORIES = {
    r"/opt/python/[^/]+/lib/python[\d.]+/site-packages/numpy/_?core/include": np.get_include(),
    r"/opt/python/[^/]+/include/python[\d.]+": sysconfig.get_path("include"),
}

for path in Path(sys.argv[1], "share").glob("*/cmake/*.cmake"):
    text = path.read_text()
    for pattern, directory in INCLUDE_DIRECTORIES.items():
        text = re.sub(pattern, directory, text)
    path.write_text(text)
