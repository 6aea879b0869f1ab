# Default parameters of magni.launch.py. The file passed as params_file overrides this one, and
# launch arguments override both. Commands read the same files through --config.
/**:
  ros__parameters:
    model: general
    fixed_frame: odom
    # `general` accepts the THÖR-MAGNI roles as labels. These radii include the carried object.
    label_profiles:
      - "Visitors-Alone: radius=0.3"
      - "Visitors-Alone HRI: radius=0.3"
      - "Visitors-Group: radius=0.3"
      - "Carrier-Bucket: radius=0.35"
      - "Carrier-Box: radius=0.4"
      - "Carrier-Storage Bin HRI: radius=0.5"
      - "Carrier-Large Object: radius=0.5"
