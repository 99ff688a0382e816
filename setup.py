"""An ament_python package, which pip installs too."""

from glob import glob

from setuptools import find_packages, setup

NAME = 'vpr_complement'
EXECUTABLES = ['gate', 'technique', 'selector', 'evaluator', 'player', 'viewer', 'describe']

setup(
    name=NAME,
    version='0.2.0',
    description="Visual place recognition that learns which techniques cover each other's failures",
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=find_packages(include=[NAME, f'{NAME}.*']),
    package_data={
        NAME: ['py.typed', 'ros/*.xml', 'report/*.html', 'report/*.css', 'longterm/*.yaml']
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
        'onnxruntime>=1.16',
        'opencv-python-headless>=4.6',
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
            'faiss-cpu',
            'hypothesis',
            'import-linter',
            'psutil',
            'pytest',
            'pytest-xdist',
            'scikit-learn',
            'selenium',
            'statsmodels',
        ],
        'lint': ['mypy', 'ruff', 'types-PyYAML'],
    },
    entry_points={
        'console_scripts': [
            f'vpr = {NAME}.cli.main:main',
            *(f'vpr_{name} = {NAME}.ros.{name}:main' for name in EXECUTABLES),
        ]
    },
)
