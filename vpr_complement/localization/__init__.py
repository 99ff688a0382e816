"""Where the robot is: tracking, confidence and relocalization. It never sees truth."""
