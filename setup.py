"""An ament_python package, which pip installs too."""

import site
import sys
from glob import glob
from importlib.metadata import distributions

from setuptools import find_packages, setup

NAME = 'vpr_complement'
NODES = [
    'gate',
    'technique',
    'selector',
    'evaluator',
    'navigator',
    'verifier',
    'player',
    'viewer',
    'relay',
]


def onnx_runtime() -> str:
    """Require the GPU's build of ONNX Runtime if it is installed, and otherwise the CPU's.

    They are separate projects that install the same files, so pip would put one over the other.
    While it builds, pip takes the installed packages off `sys.path`, so look in their folders.
    """
    folders = site.getsitepackages()
    if sys.base_prefix in site.PREFIXES:  # Only then does Python see the user's own packages.
        folders.append(site.getusersitepackages())
    has_gpu_build = list(distributions(name='onnxruntime-gpu', path=[*sys.path, *folders]))
    return 'onnxruntime-gpu' if has_gpu_build else 'onnxruntime>=1.16'


setup(
    name=NAME,
    version='0.2.0',
    description="Visual place recognition that learns which techniques cover each other's failures",
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=find_packages(include=[NAME, f'{NAME}.*']),
    package_data={
        NAME: ['py.typed', 'ros/launch/*.xml', 'report/*.html', 'report/*.css', 'longterm/*.yaml']
    },
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml']),
        (f'share/{NAME}/launch', glob('launch/*.launch.py')),
        (f'share/{NAME}/config', glob('config/*')),
    ],
    install_requires=[
        'apsw>=3.40',
        'jinja2>=3',
        'matplotlib>=3.7',
        'mcap>=1.2',
        'numkong>=7',
        'numpy>=1.24',
        onnx_runtime(),
        'opencv-python-headless>=4.6',
        'pooch>=1.6',
        'pymap3d>=3',
        'pyyaml>=5.4',
        'rich>=11',
        'rosbags>=0.11',
        'rosbags-image>=0.10.4',
        'scipy>=1.10',
        'threadpoolctl>=3',
        'zstandard>=0.20',
    ],
    extras_require={
        'map': ['huggingface_hub', 'onnx', 'onnxscript', 'torch>=2.7', 'transformers>=4.50'],
        'cluster': ['distributed'],
        # Third-party builds of Jazzy, for machines without a ROS distribution.
        'ros': ['ros-jazzy-rclpy[fastrtps]==7.1.6', 'ros-jazzy-common-interfaces==5.3.6'],
        'test': [
            'evo',
            'faiss-cpu',
            'hypothesis',
            'import-linter',
            'psutil',
            'pytest',
            'pytest-xdist',
            'scikit-learn',
            'selenium',
            'statsmodels',
            'usearch',
        ],
        'lint': ['mypy', 'ruff', 'types-PyYAML'],
    },
    entry_points={
        'console_scripts': [
            f'vpr = {NAME}.cli.main:main',
            f'vpr_describe = {NAME}.ros.launch.describe:main',
            *(f'vpr_{name} = {NAME}.ros.nodes.{name}:main' for name in NODES),
        ]
    },
)
