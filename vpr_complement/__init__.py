"""Visual place recognition that learns which techniques cover each other's failures."""

import os

__version__ = '0.2.0'

# These libraries read their settings once, as they load. The first two report usage to their
# makers unless told not to; the third would otherwise decode a small file into gigabytes.
os.environ.setdefault('ORT_DISABLE_TELEMETRY', '1')
os.environ.setdefault('HF_HUB_DISABLE_TELEMETRY', '1')
os.environ.setdefault('OPENCV_IO_MAX_IMAGE_PIXELS', str(2**27))
