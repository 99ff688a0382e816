"""Nav2's localisation and ours in one launch, as a robot's own launch file has them."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node


def nav2_node(package, executable, **parameters):
    parameters['use_sim_time'] = True
    return Node(
        package=package,
        executable=executable,
        name=executable,
        parameters=[parameters],
        output='screen',
    )


def generate_launch_description():
    ours = Path(get_package_share_directory('vpr_complement')) / 'launch' / 'nav2.launch.py'
    return LaunchDescription(
        [
            nav2_node('nav2_map_server', 'map_server', yaml_filename=LaunchConfiguration('map')),
            # Everything else is at AMCL's defaults.
            nav2_node('nav2_amcl', 'amcl', base_frame_id='base_link'),
            nav2_node(
                'nav2_lifecycle_manager',
                'lifecycle_manager',
                autostart=True,
                node_names=['map_server', 'amcl'],
                # A bond runs on the wall clock, which a busy machine cannot keep to.
                bond_timeout=0.0,
            ),
            IncludeLaunchDescription(PythonLaunchDescriptionSource(str(ours))),
        ]
    )
