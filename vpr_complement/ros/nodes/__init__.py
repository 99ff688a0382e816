"""The nodes. Each is a thin shell around classes that know nothing of ROS."""
