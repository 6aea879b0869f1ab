# For Jazzy and Lyrical: merge this into your Nav2 parameter file, or run `traj-predictor nav2`.
# Then start magni.launch.py with velocity_filter:=true. docs/nav2.md also covers Humble.
collision_monitor:
  ros__parameters:
    cmd_vel_in_topic: "cmd_vel_filtered"
