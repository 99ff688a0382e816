"""Replay a recording: ros2 launch vpr_complement replay.launch.py map:=MAP source:=BAG run:=RUN."""

from launch import LaunchDescription

from vpr_complement.ros.launch import actions


def generate_launch_description() -> LaunchDescription:
    """Start the graph and the player. The nodes always take their time from the player's clock."""
    return actions.description('replay')
