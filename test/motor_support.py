"""A small arm whose two motors, commanded in degrees, each wind two opposite tendons."""

from softbot_models.rod import Arm

SCALE = 2e-4  # m a degree


def pulley_data():
    """Return the plain data of its arm file."""
    tendon = {"offset": 0.01, "max_tension": 40, "stiffness": 2000, "pull_offset": 0.001}
    section = {"length": 0.3, "radius": 7e-4, "youngs_modulus": 6e10, "shear_modulus": 2.3e10}
    return {
        "format_version": 3,
        "drive": "displacement",
        "gravity": [0, 0, 9.81],
        "damping": 5e-4,
        "sections": [{**section, "mass": 0.02}],
        "markers": [{"arc_length": 0.15}, {"arc_length": 0.3}],
        "motors": [
            {"range": [-50, 50], "lag": 0.1, "delay": 0.025, "max_rate": 200, "backlash": 2},
            {"range": [-30, 40], "lag": 0.05},
        ],
        "tendons": [
            {**tendon, "motor": motor, "angle_deg": angle, "pull_scale": sign * SCALE}
            for motor, angle, sign in ((1, 0, 1), (2, 90, 1), (1, 180, -1), (2, 270, -1))
        ],
    }


PULLEY_ARM = Arm.from_dict(pulley_data())
