string id
geometry_msgs/Point position  # metres
string label                  # empty if unknown
string action                 # empty if unknown
