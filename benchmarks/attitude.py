"""The tilt and heading that the attitude filter finds for an IMU on a swinging arm."""

import sys
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from softbot_models.recordings.messages.attitude import AttitudeFilter

sys.path.insert(0, str(Path(__file__).parents[1] / "test/recordings/messages"))
from swinging_imu import swinging, tilt_errors


def errors(seed: int, rest: float, size: float) -> list[float]:
    """Return the wait in s, the tilt's RMS and largest error, and the heading's drift."""
    times, true, rates, forces = swinging(seed, 60, rest, size=size)
    attitude = AttitudeFilter()
    samples = zip(times.tolist(), rates.tolist(), forces.tolist(), strict=True)
    turns = [attitude.add(round(time * 1e9), rate, force) for time, rate, force in samples]
    given = np.flatnonzero([bool(turn) for turn in turns])
    found = Rotation.from_quat([turns[row] for row in given])
    tilt, world = tilt_errors(true[given], found), found * true[given].inv()
    drift = np.degrees(abs((world[-1] * world[0].inv()).as_rotvec()[2]))
    return [times[given[0]], np.sqrt(np.mean(tilt**2)), tilt.max(), drift]


if __name__ == "__main__":
    print("rest s, bend rad: wait s, tilt RMS and largest, heading in 60 s (degrees; worst of 5)")
    for rest, size in ((2, 0.2), (2, 0.8), (0, 0.2), (0, 0.8)):
        worst = np.max([errors(seed, rest, size) for seed in range(5)], axis=0)
        print(f"{rest}, {size}:", *(f"{value:.2f}" for value in worst))
