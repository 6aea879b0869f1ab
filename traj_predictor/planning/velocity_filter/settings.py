"""Settings of the velocity filter."""

from dataclasses import dataclass

from traj_predictor.core.settings import setting
from traj_predictor.planning.costmap import RobotSettings


@dataclass(frozen=True)
class VelocityFilterSettings(RobotSettings):
    risk_weight: float = setting(
        5.0, "Seconds of delay that equal one expected contact.", minimum=0, maximum=10_000
    )
    risk_discount_time: float = setting(
        1.2, "Time constant, in seconds, that discounts later risk.", minimum=0.1, maximum=100
    )
    standing_risk_weight: float = setting(
        0.2, "Weight of a contact while standing, relative to moving.", minimum=0, maximum=1
    )
    contact_margin: float = setting(
        0.1, "Metres added to robot_radius when rating the risk.", minimum=0, maximum=5
    )
    contact_model: str = setting(
        "standing", "The risk function's contact model.", choices=("standing", "passing")
    )
    max_deceleration: float = setting(
        1.5, "Limit on the filter's braking, in m/s².", minimum=0.05, maximum=100
    )
    max_acceleration: float = setting(
        1.5, "Limit on the return to the commanded speed, in m/s².", minimum=0.05, maximum=100
    )
    max_angular_acceleration: float = setting(
        3.2, "Limit on the filter's yaw rate changes, in rad/s².", minimum=0.05, maximum=100
    )
    fallback_speed: float = setting(
        0.2, "Speed limit, in m/s, without a valid forecast or robot pose.", minimum=0, maximum=10
    )
    progress_radius: float = setting(
        0.5,
        "The progress checker's required_movement_radius. 0 lets the filter wait indefinitely.",
        minimum=0,
        maximum=10,
    )
    progress_timeout: float = setting(
        10.0, "The progress checker's movement_time_allowance.", minimum=1, maximum=3600
    )
