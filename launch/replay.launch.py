"""Replay a recording: ros2 launch vpr_complement replay.launch.py map:=MAP source:=BAG run:=RUN."""

from launch import LaunchDescription

from vpr_complement.ros.launch import actions

PARAMETERS = [
    'map',
    'source',
    'run',
    'radius',
    'rate',
    'techniques',
    'selection',
    'autostart',
    'viewer',
]
READING = ['image_topic', 'truth_topic', 'base_frame', 'truth_frame', 'truth', 'camera_models']


def generate_launch_description() -> LaunchDescription:
    """Start the graph and the player. The nodes always take their time from the player's clock."""
    return actions.replay(PARAMETERS + READING)
