# Parameters for robot.launch.py beside AMCL, which goes on owning map -> odom. See docs/nav2.md.
/**:
  ros__parameters:
    sleep: true
    relocalize_when_lost: true

# Only if Nav2's lifecycle manager is to start the technique nodes, launched with autostart:=false.
lifecycle_manager_vpr:
  ros__parameters:
    autostart: true
    node_names: [hog, relief, gem_pyramid, dino_vlad]
    # These nodes keep no bond.
    bond_timeout: 0.0
