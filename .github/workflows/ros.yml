# The recipe of docs/install.md on the official ROS images, and then the tests that need no data.
# Only here do the launch files, the viewer and TF run on a real distribution, and only here
# does the system test run, beside the distribution's Nav2 and robot_localization.
name: ROS 2

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  distribution:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        distribution: [humble, jazzy, kilted]
    container:
      image: ros:${{ matrix.distribution }}-ros-base
      # Each node takes 16 MiB of shared memory, and a container has 64 MiB by default.
      options: --shm-size 1g
    defaults:
      run:
        shell: bash
    env:
      DEBIAN_FRONTEND: noninteractive
    steps:
      - uses: actions/checkout@v7
        with:
          path: src/vpr_complement

      - name: Install
        run: |
          apt-get update
          rosdep update --rosdistro "$ROS_DISTRO"
          # shellcheck source=/dev/null
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          rosdep install --from-paths src --ignore-src -y
          python3 -m venv --system-site-packages /opt/vpr_venv
          source /opt/vpr_venv/bin/activate
          python -m pip install -c src/vpr_complement/constraints.txt ./src/vpr_complement
          python -m colcon build

      - name: Install Nav2 and robot_localization
        run: |
          apt-get install -y --no-install-recommends \
            "ros-$ROS_DISTRO-"{nav2-amcl,nav2-map-server,nav2-lifecycle-manager,robot-localization}

      - name: Check the installation
        run: |
          source /opt/vpr_venv/bin/activate
          source install/setup.bash
          /opt/vpr_venv/bin/vpr doctor | tee doctor.txt
          # Without one of these, its tests would be skipped.
          for part in 'truth from TF' viewer 'launch files'; do grep "^ok  *$part:" doctor.txt; done
          command -v ros2

      - name: Test
        run: |
          source /opt/vpr_venv/bin/activate
          source install/setup.bash
          python -m pip install -c src/vpr_complement/constraints.txt 'pytest>=7'
          cd src/vpr_complement
          # With CI set, the tests that need the public data sets would fail rather than skip.
          env -u CI python -m pytest -rs -m 'not networks and not browser and not tools' \
            --ignore test/system

      - name: System test
        run: |
          source /opt/vpr_venv/bin/activate
          source install/setup.bash
          cd src/vpr_complement
          # Without those programs this would collect no test, which pytest counts as a failure.
          python -m pytest -s test/system
