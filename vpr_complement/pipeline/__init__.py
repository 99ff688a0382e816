"""The steps joined up: for one frame, and for a whole recording without ROS."""
