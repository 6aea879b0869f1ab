# `traj-predictor nav2 --costmap` merges this into your Nav2 parameter file and keeps your own
# filters. Then start magni.launch.py with costmap:=true.
# docs/planners.md describes how each controller uses the cost.
#
# The filter logs a warning for every mask. To suppress it, pass this to Nav2's bringup_launch.py:
#   log_level:=local_costmap.local_costmap:=error
local_costmap:
  local_costmap:
    ros__parameters:
      # Nav2's default of 3 m is too small for avoidance. The costmap node's
      # costmap_resolution should be at most this resolution.
      width: 8
      height: 8
      resolution: 0.05
      update_frequency: 5.0
      # Keep any filters that you already have in this list.
      filters: ["prediction_filter"]
      prediction_filter:
        plugin: "nav2_costmap_2d::KeepoutFilter"
        enabled: true
        # Under a namespace, use the fully qualified name: /robot1/prediction_filter_info.
        filter_info_topic: "/prediction_filter_info"

# Only for DWB: by default it scores only the last pose of each trajectory.
# controller_server:
#   ros__parameters:
#     FollowPath:
#       BaseObstacle.sum_scores: true

# Only for Regulated Pure Pursuit, which leaves steering to the global planner. Its logger is
# global_costmap.global_costmap.
# global_costmap:
#   global_costmap:
#     ros__parameters:
#       filters: ["prediction_filter"]
#       prediction_filter:
#         plugin: "nav2_costmap_2d::KeepoutFilter"
#         enabled: true
#         filter_info_topic: "/prediction_filter_info"
