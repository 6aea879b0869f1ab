"""The library and the command, without ROS. colcon builds the rest from CMakeLists.txt."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

MANIFEST = ElementTree.parse(Path(__file__).with_name("package.xml"))

GPU = ["torch>=2.1"]
TRAIN = [
    "torch>=2.9,<2.17",  # The export imports the private torch._higher_order_ops.scan.
    "onnx>=1.18",
    "onnxscript>=0.7.2",
    "scikit-image>=0.19",
    "scikit-learn>=1.1",
    "tslearn>=0.6",
]
DASK = ["dask[distributed]>=2024.1"]
DEV = [
    *TRAIN,
    *DASK,
    "build>=1.0",
    "hypothesis>=6.100",
    "import-linter>=2.5",
    "mcap>=1.1",
    "mypy>=2.5",
    "numba>=0.68",  # Otherwise the latest NumPy selects a pre-release that breaks tslearn.
    "pandas-stubs",
    "playwright>=1.40",
    "pytest>=8",
    "pytest-xdist>=3",
    "ruff>=0.17",
    "scipy-stubs",
    "types-PyYAML",
]
# A ROS distribution's SciPy and cv_bridge are binary-incompatible with later NumPy versions.
ROBOT = [
    'numpy<1.25; python_version == "3.10"',  # Humble
    'numpy<2; python_version == "3.12"',  # Jazzy
]

setup(
    name=MANIFEST.findtext("name"),
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10,<3.15",  # ONNX Runtime and rclpy have no build for 3.15.
    packages=find_packages(include=["traj_predictor", "traj_predictor.*"]),
    package_data={
        "traj_predictor": [
            "py.typed",
            "evaluation/report/page/*",
            "io/datasets/sources.csv",
            "io/bags/msg/*.msg",
            "models/shipped/*.model",
        ]
    },
    install_requires=[
        "click>=8.2",
        "filelock>=3.10",
        "loky>=3.4",
        "lz4>=4.0",
        "matplotlib>=3.5",
        "numpy>=1.22",
        "onnxruntime>=1.18",
        "pandas>=2.0",
        "pillow>=9.1",
        "pooch>=1.7",
        "pyyaml>=5.4.1",
        "rich>=14.3",  # Earlier versions print a blank line for a disabled progress bar.
        "rosbags>=0.11.9,<0.12",
        "scipy>=1.8",
        "zstandard>=0.19",
    ],
    extras_require={"gpu": GPU, "train": TRAIN, "dask": DASK, "dev": DEV, "robot": ROBOT},
    entry_points={"console_scripts": ["traj-predictor = traj_predictor.cli.main:main"]},
)
