std_msgs/Header header
ObstacleMsg[] obstacles
