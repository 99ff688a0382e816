"""What to do about large images that are lost on their way from a best-effort camera."""

import os
import sys
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

_PROFILE = Path('config', 'fastdds.xml')
_FAST_DDS_2 = ('humble', 'iron', 'jazzy')
"""The distributions whose Fast DDS reads the older name of the variable."""


def remedy_for_lost_images() -> str:
    """Say what to do. The publisher's buffer is too small, so no subscriber can mend this."""
    if 'fastrtps' not in get_rmw_implementation_identifier():
        return "make the camera's publisher reliable"
    prefix = 'FASTRTPS' if os.environ.get('ROS_DISTRO', 'jazzy') in _FAST_DDS_2 else 'FASTDDS'
    return (
        "Fast DDS loses best-effort images over 512 KiB: make the camera's publisher reliable, or "
        f'restart its driver after: export {prefix}_DEFAULT_PROFILES_FILE={_profile()}'
    )


def _profile() -> Path:
    """Find the package's profile, in a workspace or beside the source."""
    prefixes = filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep))
    folders = [Path(each, 'share', 'vpr_complement') for each in (*prefixes, sys.prefix)]
    files = (folder / _PROFILE for folder in (*folders, Path(__file__).parents[2]))
    return next((file for file in files if file.is_file()), _PROFILE)
