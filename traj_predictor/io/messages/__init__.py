"""Conversion between ROS messages, from rclpy or a bag, and observations and forecasts."""
