"""The monitor's two forces beside the simulated peak, in random impacts.

The monitor gets what it would get live: the model's prediction from the inputs. Of its samples
from the holding of the inputs to the first contact, the lowest counts.
"""

import argparse
import sys
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from common import show
from scipy.spatial.transform import Rotation
from support import MOTOR_ARM

from softbot_models.backbone import load_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.files import shipped
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.recordings.samples import PLATE, TWIST
from softbot_models.rod import Rod, Simulator, equilibrium, load_arm
from softbot_models.rod.elements import Plate
from softbot_models.rod.impact import simulate_impact

KINDS = ("swing", "grazing", "axial", "release", "carrier")
STEP = 0.01
FINER = {"shapes": 14, "tolerance": 0.01}
REFERENCE, TWO_SECTIONS = load_arm(), load_arm(shipped("config/two_sections.yaml"))


def koopman(arm):
    return load_model().with_payload(arm.payload)


def coarse_rod(arm):
    capture = Capture.ideal(arm.even_arc_lengths(1))
    return rod_model(arm, capture, arm.input_range, 1e-6 * np.eye(3), {}, STEP, shapes=3)


#: Each arm, with the kind of model that the monitor runs for it.
ARMS = {
    "reference": (REFERENCE, koopman),
    "payload": (replace(REFERENCE, payload=0.01), koopman),
    "rubbing": (replace(REFERENCE, friction=0.1, payload=0.01), coarse_rod),
    "motors": (TWO_SECTIONS, coarse_rod),
    "motors-rough": (replace(TWO_SECTIONS, friction=0.3, payload=0.03), coarse_rod),
    "motors-tapered": (MOTOR_ARM, coarse_rod),
}


class Strike(NamedTuple):
    """The inputs (rows, tendons) that lead to an impact, and its start."""

    script: np.ndarray
    state: np.ndarray
    plate: Plate
    carrier_speed: float
    drive_force: float


class Result(NamedTuple):
    """The forces of one impact in N, and the CPU time of its simulation in s."""

    arm: str
    kind: str
    bound: float
    series: float
    peak: float
    finer_peak: float
    seconds: float


def unit(vector):
    return vector / np.linalg.norm(vector)


def move(start, goal, rows, ramp):
    shares = np.minimum(np.arange(rows) / ramp, 1)
    return start + np.outer((1 - np.cos(np.pi * shares)) / 2, goal - start)


def draw_script(kind, arm, rng):
    """Return a move of 2 to 100 % of the way between two random poses, and the move's goal."""
    if arm.motor_driven:
        poses = excitation(arm, 20, seed=rng.integers(2**31)).inputs
        before, start, other = rng.choice(poses[200:-200], 3)
    else:
        before, start, other = rng.uniform(*arm.input_range, (3, len(arm.tendons)))
    goal = start + (other - start) * 10 ** rng.uniform(-1.7, 0)
    rows, ramp = (2, 1) if kind == "release" else (rng.integers(5, 70), rng.uniform(1, 60))
    script = move(start, goal, rows, ramp)
    if arm.friction:  # an earlier move and a pause leave energy that friction holds back
        script = np.vstack([move(before, start, 200, 100), script])
    return script, goal


def draw(kind, rod, rng):
    """Return an impact of this kind; None if it would miss, or strike near the base."""
    script, goal = draw_script(kind, rod.arm, rng)
    simulator = Simulator(rod, script[0])
    simulator.follow(script[:-1], np.full(len(script) - 1, STEP))
    stations = rod.stations(rod.arm.even_arc_lengths(Plate.contacts))
    points, _, velocities = stations.shape(simulator.q, simulator.rates)
    tangent, noise = unit(points[-1] - points[-2]), rng.normal(size=3)
    if kind == "release":
        rest = stations.positions(equilibrium(rod, goal, simulator.q))
        velocities = (rest - points) * 10 ** rng.uniform(0, 2)
    heading = unit(velocities[-1])
    inward = unit(
        {
            "grazing": heading * rng.uniform(0.05, 0.3) + unit(np.cross(heading, noise)),
            "axial": tangent + 0.05 * noise,
            "carrier": tangent + 0.7 * noise,
        }.get(kind, heading + 0.3 * noise)
    )
    carried = kind == "carrier" or (kind == "axial" and rng.random() < 0.6)
    speed = 10 ** rng.uniform(-2, -0.5) * carried
    lead = int((points @ inward).argmax())
    closing = velocities[lead] @ inward + speed
    if lead < len(points) / 4 or closing <= 1e-4:
        return None
    offset = -points[lead] @ inward - closing * STEP * rng.uniform(0.05, 1)
    plate = Plate(-inward, offset, 10 ** rng.uniform(3, 6), 10 ** rng.uniform(-0.5, 1.3) * carried)
    drive = rng.uniform(0, 30) * (carried and rng.random() < 0.4)
    return Strike(script, simulator.state, plate, speed, drive)


def simulated(rod, strike, **resolution):
    carrier = {"carrier_speed": strike.carrier_speed, "drive_force": strike.drive_force}
    return simulate_impact(
        rod, strike.state, strike.plate, strike.script[-1], **carrier, **resolution
    )


def monitored(model, strike, contact):
    """Return the lowest bound before the contact, and the series estimate at the last sample."""
    script, plate, normal = strike.script, strike.plate, np.array(strike.plate.normal)
    settings = MonitorSettings(
        start_at_rest=True,
        latch_stiffness=plate.stiffness,
        carrier_mass=plate.carrier_mass,
        drive_force=strike.drive_force,
    )
    predictor, monitor, forces = Predictor(model), Monitor(model, settings), []
    turn = Rotation.align_vectors([normal], [[0, 0, 1]])[0].as_quat()
    for row in range(len(script) + int(contact / STEP)):
        stamp, since = (row + 1) * round(STEP * 1e9), (row + 1 - len(script)) * STEP
        state = predictor.push(stamp, script[min(row, len(script) - 1)].tolist())
        if since >= 0:
            place = normal * (plate.offset + strike.carrier_speed * since)
            monitor.surroundings.add(PLATE, stamp, [*place, *turn])
            monitor.surroundings.add(TWIST, stamp, [*(-strike.carrier_speed * normal), 0, 0, 0])
            forces.append(monitor.judge(stamp, state, stamp)[-1].forces)
    return np.min([each.bound_force for each in forces]), forces[-1].series_force


def impacts(name, options):
    """Yield the results of one arm. The first few of each kind are also simulated more finely."""
    arm, model_of = ARMS[name]
    rod, model = Rod(arm), model_of(arm)
    for index in range(options.each):
        for kind in KINDS:
            rng = np.random.default_rng([options.seed, index, *(name + kind).encode()])
            run = None
            while run is None or not run.peak:
                if strike := draw(kind, rod, rng):
                    start = time.process_time()
                    run = simulated(rod, strike)
                    seconds = time.process_time() - start
            finer = simulated(rod, strike, **FINER).peak if index < options.finer else np.nan
            forces = monitored(model, strike, run.first_contact)
            yield Result(name, kind, *forces, run.peak, finer, seconds)


def report(results):
    """Show the tables, and return the number of impacts whose peak the bound does not cover."""
    arms, kinds, bound, series, usual, finer, seconds = map(np.array, zip(*results, strict=True))
    peak = np.fmax(usual, finer)
    groups = {str(n): labels == n for labels in (arms, kinds) for n in dict.fromkeys(labels)}
    rows = [("", "count", "greatest peak", "bound/peak: least", "median", "series/peak", "time")]
    for name, these in {**groups, "all": slice(None)}.items():
        ratios = *np.percentile((bound / peak)[these], [0, 50]), np.median((series / peak)[these])
        rows.append(
            (
                name,
                len(peak[these]),
                f"{peak[these].max():.0f} N",
                *(f"{ratio:.3g}" for ratio in ratios),
                f"{np.median(seconds[these]):.2f} s, at most {seconds[these].max():.2f}",
            )
        )
    show("The monitor beside the simulated peak, and the time of one simulation", rows)
    print(f"The series estimate is below the peak in {(series < peak).sum()} of {len(peak)}.")
    if len(errors := 100 * (usual / finer - 1)[finer > 1]):
        print(
            f"Against {FINER}, {len(errors)} peaks above 1 N are off by "
            f"{np.median(abs(errors)):.1f} % in the median, from {errors.min():+.1f} to "
            f"{errors.max():+.1f} %."
        )
    return int((~(bound >= peak)).sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--each", type=int, default=2, help="impacts of a kind for each arm")
    parser.add_argument("--finer", type=int, default=0, help="of those, how many are run twice")
    options = parser.parse_args()
    missed = report([result for name in options.arms for result in impacts(name, options)])
    sys.exit(f"the bound is below the peak in {missed} impacts" if missed else 0)
