"""A recording through the predictor and the monitor, without ROS."""
