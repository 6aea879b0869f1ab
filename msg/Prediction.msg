# traj_predictor/io/messages/wire.py serializes these fields in this order.

uint8 SOURCE_MODEL=0
uint8 SOURCE_FALLBACK=1  # predicted by the Kalman filter instead of the model
uint8 SOURCE_COASTING=2  # not currently detected; extrapolated from the last detection

string id
geometry_msgs/Point position  # metres, at the PredictionArray's header.stamp
float32 radius                # metres
string label
uint8 source

float32[] probabilities  # one per mode, descending, summing to 1
float32[] positions      # (mode, step, x y), metres
float32[] covariances    # (mode, step, xx xy yy), square metres

int32[] clusters  # one per mode; empty unless the model outputs them
string[] actions  # one per step; empty unless the model outputs them

string[] influencers  # ids of attended agents, by descending weight; may be empty
float32[] influence   # attention weight of each influencer

float32 existence_probability 1.0  # that this is a real person who is still present
int32[] mode_ids  # one per mode; equal ids mark the same hypothesis in consecutive messages

# The float32 rounding error of each element of `positions`, to be added in double precision.
# Empty while all paths are within 8,192 m of the origin, where that error is under 0.25 mm.
float32[] position_residuals
