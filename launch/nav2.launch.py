"""Beside AMCL: ros2 launch vpr_complement nav2.launch.py map:=MAP image:=TOPIC."""

from launch import LaunchDescription

from vpr_complement.ros.launch import actions


def generate_launch_description() -> LaunchDescription:
    """Start the graph, and Nav2's lifecycle manager for its technique nodes."""
    return actions.description('nav2')
