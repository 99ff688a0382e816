"""On a robot: ros2 launch vpr_complement robot.launch.py map:=MAP image:=TOPIC."""

from launch import LaunchDescription

from vpr_complement.ros.launch import actions

PARAMETERS = [
    'map',
    'selection',
    'techniques',
    'run',
    'radius',
    'sleep',
    'use_sim_time',
    'autostart',
    'viewer',
]
TOPICS = {
    'image': 'camera topic, raw or compressed',
    'ground_truth': 'topic of true poses, if there is one',
    'odom': 'odometry topic, if there is one',
    'tf': "the robot's TF topic; /tf serves while it has had no publisher",
    'tf_static': "the robot's topic of static transforms",
}


def generate_launch_description() -> LaunchDescription:
    """Start the graph."""
    return actions.robot(PARAMETERS, TOPICS)
