"""Traversals of the Oxford RobotCar data set."""
