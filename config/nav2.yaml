# Parameters beside a localiser, which owns map -> odom. See docs/nav2.md.
# nav2.launch.py and ekf.launch.py read robot.yaml, then this file, and then params_file.
/**:
  ros__parameters:
    relocalize_when_lost: true
