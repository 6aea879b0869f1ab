"""rclpy utilities: spinning, parameters, lifecycle and subscriptions."""
