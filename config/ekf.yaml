# robot_localization as the owner of map -> odom, with our pose as its global measurement.
# Use this in place of AMCL, not beside it. See docs/nav2.md.
ekf_filter_node_map:
  ros__parameters:
    frequency: 30.0
    two_d_mode: true
    map_frame: map
    odom_frame: odom
    base_link_frame: base_link
    world_frame: map

    # Order: x, y, z, roll, pitch, yaw, their velocities, and three accelerations.
    odom0: odom
    odom0_config: [false, false, false, false, false, false,
                   true, true, false, false, false, true,
                   false, false, false]

    pose0: pose
    pose0_config: [true, true, false, false, false, true,
                   false, false, false, false, false, false,
                   false, false, false]
    pose0_differential: false

    # A pose carries its image's stamp, so it arrives after newer odometry.
    smooth_lagged_data: true
    history_length: 3.0
