# traj_predictor/io/messages/wire.py serializes these fields in this order.

uint8 STATUS_OK=0
uint8 STATUS_NO_INPUT=1      # input timed out; people may be present even if the list is empty
uint8 STATUS_NO_TRANSFORM=2  # tracks arrive, but cannot be transformed to the fixed frame
uint8 STATUS_DEGRADED=3      # the model cannot run; all predictions come from the Kalman filter

std_msgs/Header header  # the observation's stamp, and the fixed frame
uint8 status

builtin_interfaces/Duration time_step  # step i is at header.stamp + (i + 1) * time_step
uint16 steps
Prediction[] predictions
