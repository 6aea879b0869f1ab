std_msgs/Header header
PersonClass[] classes
