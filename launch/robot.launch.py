"""On a robot: ros2 launch vpr_complement robot.launch.py map:=MAP image:=TOPIC."""

from launch import LaunchDescription

from vpr_complement.ros.launch import actions


def generate_launch_description() -> LaunchDescription:
    """Start the graph."""
    return actions.description('robot')
