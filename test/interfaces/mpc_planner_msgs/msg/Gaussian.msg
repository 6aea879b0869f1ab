nav_msgs/Path mean
float64[] major_semiaxis
float64[] minor_semiaxis
