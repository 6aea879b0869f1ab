std_msgs/Header header
ObstacleGMM[] obstacles
