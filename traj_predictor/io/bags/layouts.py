"""Built-in message layouts, for bags that store no definitions, such as Humble's .db3."""

_HEADER = "std_msgs/Header header"

_NAV2_OBSTACLE = "unique_identifier_msgs/UUID uuid; float32 score; geometry_msgs/Point position"
_NAV2_VECTORS = "geometry_msgs/Vector3 velocity; geometry_msgs/Vector3 size"
_NAV2_COVARIANCES = "float64[9] position_covariance; float64[9] velocity_covariance"


def _make_zed_definitions(keypoint_count: int) -> dict[str, str]:
    return {
        "ObjectsStamped": f"{_HEADER}; Object[] objects",
        "Object": "string label; int16 label_id; string sublabel; float32 confidence;"
        "float32[3] position; float32[6] position_covariance; float32[3] velocity;"
        "bool tracking_available; int8 tracking_state; int8 action_state;"
        "BoundingBox2Di bounding_box_2d; BoundingBox3D bounding_box_3d; float32[3] dimensions_3d;"
        "bool skeleton_available; int8 body_format; BoundingBox2Df head_bounding_box_2d;"
        "BoundingBox3D head_bounding_box_3d; float32[3] head_position; Skeleton2D skeleton_2d;"
        "Skeleton3D skeleton_3d",
        "BoundingBox2Di": "Keypoint2Di[4] corners",
        "BoundingBox2Df": "Keypoint2Df[4] corners",
        "BoundingBox3D": "Keypoint3D[8] corners",
        "Keypoint2Di": "uint32[2] kp",
        "Keypoint2Df": "float32[2] kp",
        "Keypoint3D": "float32[3] kp",
        "Skeleton2D": f"Keypoint2Df[{keypoint_count}] keypoints",
        "Skeleton3D": f"Keypoint3D[{keypoint_count}] keypoints",
    }


# The current layouts, by package and type. Semicolons separate the fields.
BUILTIN_DEFINITIONS = {
    "vision_msgs": {
        "Detection3DArray": f"{_HEADER}; Detection3D[] detections",
        "Detection2DArray": f"{_HEADER}; Detection2D[] detections",
        "Detection3D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox3D bbox;"
        "string id",
        "Detection2D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox2D bbox;"
        "string id",
        "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis;"
        "geometry_msgs/PoseWithCovariance pose",
        "ObjectHypothesis": "string class_id; float64 score",
        "BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
        "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
        "Pose2D": "Point2D position; float64 theta",
        "Point2D": "float64 x; float64 y",
    },
    "people_msgs": {
        "People": f"{_HEADER}; Person[] people",
        "Person": "string name; geometry_msgs/Point position; geometry_msgs/Point velocity;"
        "float64 reliability; string[] tagnames; string[] tags",
        "PositionMeasurementArray": f"{_HEADER}; PositionMeasurement[] people;"
        "float32[] cooccurrence",
        "PositionMeasurement": f"{_HEADER}; string name; string object_id;"
        "geometry_msgs/Point pos; float64 reliability; float64[9] covariance; byte initialization",
    },
    "autoware_perception_msgs": {
        "TrackedObjects": f"{_HEADER}; TrackedObject[] objects",
        "TrackedObject": "unique_identifier_msgs/UUID object_id; float32 existence_probability;"
        "ObjectClassification[] classification; TrackedObjectKinematics kinematics; Shape shape",
        "ObjectClassification": "uint8 label; float32 probability",
        "TrackedObjectKinematics": "geometry_msgs/PoseWithCovariance pose_with_covariance;"
        "geometry_msgs/TwistWithCovariance twist_with_covariance;"
        "geometry_msgs/AccelWithCovariance acceleration_with_covariance;"
        "uint8 orientation_availability; bool is_stationary",
        "DetectedObjects": f"{_HEADER}; DetectedObject[] objects",
        "DetectedObject": "float32 existence_probability; ObjectClassification[] classification;"
        "DetectedObjectKinematics kinematics; Shape shape",
        "DetectedObjectKinematics": "geometry_msgs/PoseWithCovariance pose_with_covariance;"
        "bool has_position_covariance; uint8 orientation_availability;"
        "geometry_msgs/TwistWithCovariance twist_with_covariance; bool has_twist;"
        "bool has_twist_covariance",
        "PredictedObjects": f"{_HEADER}; PredictedObject[] objects",
        "PredictedObject": "unique_identifier_msgs/UUID object_id; float32 existence_probability;"
        "ObjectClassification[] classification; PredictedObjectKinematics kinematics; Shape shape",
        "PredictedObjectKinematics": "geometry_msgs/PoseWithCovariance"
        " initial_pose_with_covariance;"
        "geometry_msgs/TwistWithCovariance initial_twist_with_covariance;"
        "geometry_msgs/AccelWithCovariance initial_acceleration_with_covariance;"
        "PredictedPath[] predicted_paths",
        "PredictedPath": "geometry_msgs/Pose[] path; builtin_interfaces/Duration time_step;"
        "float32 confidence",
        "Shape": "uint8 type; geometry_msgs/Polygon footprint; geometry_msgs/Vector3 dimensions",
    },
    "nav2_dynamic_msgs": {
        "ObstacleArray": f"{_HEADER}; Obstacle[] obstacles",
        "Obstacle": f"{_NAV2_OBSTACLE}; geometry_msgs/Quaternion orientation; {_NAV2_VECTORS};"
        f"{_NAV2_COVARIANCES}",
    },
    "mocap4r2_msgs": {
        "RigidBodies": f"{_HEADER}; uint32 frame_number; RigidBody[] rigidbodies",
        "RigidBody": "string rigid_body_name; Marker[] markers; geometry_msgs/Pose pose",
        "Marker": "int8 id_type; int32 marker_index; string marker_name;"
        "geometry_msgs/Point translation",
    },
    "leg_detector_msgs": {
        "PersonArray": f"{_HEADER}; Person[] people",
        "Person": "geometry_msgs/Pose pose; uint32 id",
    },
    "zed_msgs": _make_zed_definitions(70),
    "zed_interfaces": _make_zed_definitions(70),
    "depthai_ros_msgs": {
        "SpatialDetectionArray": f"{_HEADER}; SpatialDetection[] detections",
        "SpatialDetection": "vision_msgs/ObjectHypothesis[] results;"
        "vision_msgs/BoundingBox2D bbox; geometry_msgs/Point position; bool is_tracking;"
        "string tracking_id",
        "TrackDetection2DArray": f"{_HEADER}; TrackDetection2D[] detections",
        "TrackDetection2D": "vision_msgs/ObjectHypothesisWithPose[] results;"
        "vision_msgs/BoundingBox2D bbox; bool is_tracking; string tracking_id;"
        "int32 tracking_age; int32 tracking_status",
    },
    "social_nav_msgs": {
        "Pedestrians": f"{_HEADER}; Pedestrian[] pedestrians",
        "Pedestrian": "string identifier; geometry_msgs/Pose2D pose; nav_2d_msgs/Twist2D velocity",
        "PedestriansWithCovariance": f"{_HEADER}; PedestrianWithCovariance[] pedestrians",
        "PedestrianWithCovariance": "Pedestrian pedestrian; float32[4] covariance",
    },
    "nav_2d_msgs": {"Twist2D": "float64 x; float64 y; float64 theta"},
    "derived_object_msgs": {
        "ObjectArray": f"{_HEADER}; Object[] objects",
        "Object": f"{_HEADER}; uint32 id; uint8 detection_level; bool object_classified;"
        "geometry_msgs/Pose pose; geometry_msgs/Twist twist; geometry_msgs/Accel accel;"
        "geometry_msgs/Polygon polygon; shape_msgs/SolidPrimitive shape; uint8 classification;"
        "uint8 classification_certainty; uint32 classification_age",
    },
    "cohan_msgs": {
        "TrackedAgents": f"{_HEADER}; TrackedAgent[] agents",
        "TrackedAgent": "uint64 track_id; int8 state; int8 type; string name;"
        "TrackedSegment[] segments",
        "TrackedSegment": "int8 type; geometry_msgs/PoseWithCovariance pose;"
        "geometry_msgs/TwistWithCovariance twist; geometry_msgs/AccelWithCovariance accel",
    },
    "hri_msgs": {"IdsList": f"{_HEADER}; string[] ids"},
}

# Earlier versions of a package, newest first. Each overrides the current layouts that it lists.
EARLIER_DEFINITIONS = {
    "traj_predictor": [
        {  # 0.1.0
            "TrackedPersonArray": "std_msgs/Header header; TrackedPerson[] people",
            "TrackedPerson": "string id; geometry_msgs/Point position; string label;string action",
            "PersonClassArray": "std_msgs/Header header; PersonClass[] classes",
            "PersonClass": "string id; string label; float32 label_confidence;"
            "string action; float32 action_confidence",
            "PredictionArray": "std_msgs/Header header; uint8 status;"
            "builtin_interfaces/Duration time_step; uint16 steps; Prediction[] predictions",
            "Prediction": "string id; geometry_msgs/Point position; float32 radius;"
            "string label; uint8 source; float32[] probabilities; float32[] positions;"
            "float32[] covariances; int32[] clusters; string[] actions; string[] influencers;"
            "float32[] influence",
        }
    ],
    "nav2_dynamic_msgs": [
        {"Obstacle": f"{_NAV2_OBSTACLE}; {_NAV2_VECTORS}; {_NAV2_COVARIANCES}"},
        {
            "Obstacle": f"{_NAV2_OBSTACLE}; {_NAV2_VECTORS};"
            "geometry_msgs/Vector3 position_covariance; geometry_msgs/Vector3 velocity_covariance"
        },
        {"Obstacle": f"{_NAV2_OBSTACLE}; {_NAV2_VECTORS}"},
    ],
    "zed_interfaces": [_make_zed_definitions(34)],
}
