"""With robot_localization: ros2 launch vpr_complement ekf.launch.py map:=MAP image:=TOPIC."""

from launch import LaunchDescription

from vpr_complement.ros.launch import actions


def generate_launch_description() -> LaunchDescription:
    """Start the graph, and an EKF that owns the transform from map to odom."""
    return actions.description('ekf')
