int32 id
geometry_msgs/Pose pose
Gaussian[] gaussians
float64[] probabilities
