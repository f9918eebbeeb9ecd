"""Thin rclpy shells: parameters in, messages out. Nothing outside this folder imports ROS."""
