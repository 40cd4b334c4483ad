import os
import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
PACKAGES = ["ssokse", "transforms", "pipeline_options", "beam_pipeline"]
BEAM = ">=2.79,<2.80"  # pipeline_options/runners/beam_private.py needs this one release.
# tf.Transform needs tfx-bsl, which has no build for a newer Python or for Linux on Arm.
HAS_TRANSFORM = (
    'python_version < "3.14" and (platform_system != "Linux" or platform_machine != "aarch64")'
)
TRAINING = [
    "tensorflow>=2.21,<2.23",
    f"tensorflow-transform>=1.21,<1.22; {HAS_TRANSFORM}",
]
# Workers never train. An extra can only add, so their image sets this to go without TensorFlow.
FOR_A_WORKER = bool(os.environ.get("SSOKSE_WORKER"))

setup(
    name="ssokse",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "ssokse/__init__.py").read_text())[0],
    description="Tag very large text corpora with many labels, from few labelled documents",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11,<3.15",  # TensorFlow has no build for 3.15.
    packages=find_packages(include=[*PACKAGES, *(f"{name}.*" for name in PACKAGES)]),
    package_data={"": ["py.typed", "*.html"]},
    entry_points={"console_scripts": ["ssokse = beam_pipeline.cli:script"]},
    install_requires=[
        f"apache-beam{BEAM}",
        'backports.zstd>=1.2,<2; python_version < "3.14"',
        "grpcio>=1.67,<2",
        "isal>=1.7,<2",
        "jinja2>=3.1,<4",
        "joblib>=1.4,<2",
        "llvmlite>=0.50,<0.51",
        "matplotlib>=3.9,<4",
        "msgspec>=0.19,<1",
        "numba>=0.68,<0.69",  # We use its intrinsics, which any release may change.
        "numpy>=2.2,<3",
        "openpyxl>=3.1,<4",
        "packaging>=24,<30",
        "pandas>=2.2,<4",  # Without it, Arrow cannot read a time in nanoseconds into Python.
        "protobuf>=5,<8",
        "pyarrow>=26,<27",
        "PyStemmer>=3.2,<3.3",  # Another release may stem a word otherwise than a model expects.
        "regex>=2026.1,<2029",
        "requests>=2.32,<3",
        "scikit-learn>=1.8,<2",
        "scipy>=1.15,<2",
        "selectolax>=1.0,<2",
        "stopwords>=1.0.2,<2",
        "threadpoolctl>=3.5,<4",
        "tqdm>=4.66,<5",
        "wheel>=0.45,<1",
        *([] if FOR_A_WORKER else TRAINING),
    ],
    extras_require={
        "train": TRAINING,
        "teacher": [
            "httpcore2!=2.19.0",  # It overflows on the long timeouts that mirrors of the hub need.
            "huggingface_hub>=2.9,<3",
            "onnx>=1.24,<2",
            "onnxruntime>=1.32,<2",
            "safetensors>=0.8,<1",
            "tokenizers>=1.0,<2",
        ],
        "gcp": [f"apache-beam[gcp]{BEAM}"],
        "aws": [f"apache-beam[aws]{BEAM}"],
        "test": [
            "build>=1.2,<2",
            "flask>=3,<4",
            "flask-cors>=5,<8",
            "gcp-storage-emulator>=2026.7,<2028",
            "hypothesis>=6.100,<7",
            "import-linter>=2.1,<3",
            "moto[s3]>=5,<6",
            "mypy>=2,<3",
            "pytest>=9,<10",
            "pytest-xdist>=3.6,<4",
            "pyyaml>=6,<7",
            "ruff>=0.17,<0.18",
            "setuptools>=70,<90",
        ],
        "benchmarks": ["fasttext==0.9.3", "omikuji>=0.5,<0.6", "orjson>=3.10,<4"],
    },
)
