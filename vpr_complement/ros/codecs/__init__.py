"""Our records as ROS messages, and back."""
