# All people tracked at header.stamp, in header.frame_id.
std_msgs/Header header
TrackedPerson[] people
