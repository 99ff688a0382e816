"""The nodes, their messages, and the graph that they form. Only this package imports ROS."""
