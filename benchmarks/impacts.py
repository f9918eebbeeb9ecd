"""The monitor's two forces beside the simulated peak, in random impacts.

The monitor gets what it would get live: the model's prediction from the inputs, which markers
correct in every other impact of a fitted arm. Of its samples from the holding of the inputs to the
first contact, the lowest counts. The folder MODELS keeps the fitted models between runs.
"""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import DATA, run_softbot, show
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
MARKER_NOISE = 2e-4  # m
FOLDER = Path(os.environ.get("MODELS") or tempfile.mkdtemp())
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
#: Arms whose model is fitted on their recording in DATA.
FITTED = ("rubbing_arm", "two_sections", "hardware_tension", "hardware_motors")


def arm_and_model(name):
    """Return the rod to simulate, the monitor's model, and how the markers see that rod."""
    if name in ARMS:
        arm, model_of = ARMS[name]
        model = model_of(arm)
        return Rod(arm), model, model.capture
    path, folder = FOLDER / f"{name}.npz", DATA / name
    if not path.exists():
        run_softbot("fit", folder / "train.csv", "-o", path, "--arm", folder / "arm.yaml")
    model = load_model(path)
    if (true := folder / "true_arm.yaml").exists():
        return Rod(load_arm(true)), model, Capture.ideal(model.capture.arc_lengths)
    return Rod(model.arm), model, model.capture


class Strike(NamedTuple):
    """The inputs (rows, tendons) that lead to an impact, and its start."""

    script: np.ndarray
    state: np.ndarray
    plate: Plate
    carrier_speed: float
    drive_force: float
    shapes: np.ndarray  # the rod's coordinates at each row
    acting: np.ndarray  # what its tendons get from each row on


class Result(NamedTuple):
    """The forces of one impact in N, and the CPU time of its simulation in s."""

    arm: str
    kind: str
    markers: str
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
        before, start, other = rng.uniform(*arm.input_range, (3, arm.input_count))
    goal = start + (other - start) * 10 ** rng.uniform(-1.7, 0)
    rows, ramp = (2, 1) if kind == "release" else (rng.integers(5, 70), rng.uniform(1, 60))
    script = move(start, goal, rows, ramp)
    if arm.friction:  # an earlier move and a pause leave energy that friction holds back
        script = np.vstack([move(before, start, 200, 100), script])
    return script, goal


def draw(kind, rod, rng, arm=None):
    """Return an impact of this kind; None if it would miss, or strike near the base."""
    script, goal = draw_script(kind, arm or rod.arm, rng)
    simulator = Simulator(rod, script[0])
    start = simulator.q
    shapes, acting = simulator.follow(script[:-1], np.full(len(script) - 1, STEP))
    state = simulator.state
    stations = rod.stations(rod.arm.even_arc_lengths(Plate.contacts))
    points, _, velocities = stations.shape(simulator.q, simulator.rates)
    acting = np.vstack([acting, simulator.follow(script[-1:], np.array([STEP]))[1]])
    tangent, noise = unit(points[-1] - points[-2]), rng.normal(size=3)
    if kind == "release":
        rest = stations.positions(equilibrium(rod, goal, shapes[-1]))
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
    return Strike(script, state, plate, speed, drive, np.vstack([start, shapes]), acting)


def simulated(rod, strike, **resolution):
    carrier = {"carrier_speed": strike.carrier_speed, "drive_force": strike.drive_force}
    return simulate_impact(
        rod, strike.state, strike.plate, strike.acting[-1], **carrier, **resolution
    )


def markers_of(rod, capture, strike, rng):
    """Return what the cameras see at each row of the script, as flat rows."""
    stations = rod.stations(capture.arc_lengths)
    points = rod.points(stations, strike.shapes, strike.acting, capture.offsets)
    return rng.normal(capture.to_capture_frame(points), MARKER_NOISE).reshape(len(points), -1)


def predicted(model, strike, contact, markers=()):
    """Return the predictor's states from the holding of the inputs to the contact (s)."""
    script, predictor, states = strike.script, Predictor(model), []
    for row in range(len(script) + int(contact / STEP)):
        stamp = (row + 1) * round(STEP * 1e9)
        if row < len(markers):
            predictor.observe(stamp + round(model.capture.lag * 1e9), markers[row].tolist())
        held = row + 1 >= len(script)
        state = predictor.push(stamp, script[min(row, len(script) - 1)].tolist(), shaped=held)
        states += [state] * held
    return states


def monitored(model, capture, strike, states):
    """Return the lowest bound in these states, and the series estimate in the last."""
    plate = strike.plate
    settings = MonitorSettings(
        start_at_rest=True,
        latch_stiffness=plate.stiffness,
        carrier_mass=plate.carrier_mass,
        drive_force=strike.drive_force,
    )
    monitor, forces = Monitor(model, settings), []
    to_model = np.linalg.solve(model.capture.capture_from_base, capture.capture_from_base)
    normal = to_model[:3, :3] @ plate.normal
    turn = Rotation.align_vectors([normal], [[0, 0, 1]])[0].as_quat()
    for row, state in enumerate(states):
        stamp = state.stamp
        place = normal * (plate.offset + strike.carrier_speed * row * STEP) + to_model[:3, 3]
        monitor.surroundings.add(PLATE, stamp, [*place, *turn])
        monitor.surroundings.add(TWIST, stamp, [*(-strike.carrier_speed * normal), 0, 0, 0])
        forces.append(monitor.judge(stamp, state, stamp)[-1].forces)
    return np.min([each.bound_force for each in forces]), forces[-1].series_force


def struck(kind, rod, arm, rng):
    """Return an impact of this kind that has a peak, its run, and the run's CPU time in s."""
    while True:
        if strike := draw(kind, rod, rng, arm):
            start = time.process_time()
            if (run := simulated(rod, strike)).peak:
                return strike, run, time.process_time() - start


def impacts(name, options):
    """Yield the results of one arm. The first few of each kind are also simulated more finely."""
    rod, model, capture = arm_and_model(name)
    for index in range(options.each):
        for kind in KINDS:
            rng = np.random.default_rng([options.seed, index, *(name + kind).encode()])
            strike, run, seconds = struck(kind, rod, model.arm if rod.actuator else rod.arm, rng)
            finer = simulated(rod, strike, **FINER).peak if index < options.finer else np.nan
            seen = name in FITTED and index % 2
            markers = markers_of(rod, capture, strike, rng) if seen else ()
            states = predicted(model, strike, run.first_contact, markers)
            forces = monitored(model, capture, strike, states)
            yield Result(
                name, kind, "markers" if seen else "no markers", *forces, run.peak, finer, seconds
            )


def report(results):
    """Show the tables, and return the number of impacts whose peak the bound does not cover."""
    *sorts, bound, series, usual, finer, seconds = map(np.array, zip(*results, strict=True))
    peak = np.fmax(usual, finer)
    groups = {str(n): labels == n for labels in sorts for n in dict.fromkeys(labels)}
    rows = [("", "count", "greatest peak", "bound/peak: least", "median", "series/peak")]
    rows[0] += ("peaks above 1 N: count, median", "time")
    for name, these in {**groups, "all": slice(None)}.items():
        ratios = *np.percentile((bound / peak)[these], [0, 50]), np.median((series / peak)[these])
        strong = (bound / peak)[these][peak[these] > 1]
        rows.append(
            (
                name,
                len(peak[these]),
                f"{peak[these].max():.0f} N",
                *(f"{ratio:.3g}" for ratio in ratios),
                f"{len(strong)}, {np.median(strong):.3g}" if len(strong) else "0",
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
    present = [*ARMS, *(name for name in FITTED if (DATA / name).exists())]
    parser.add_argument("--arms", nargs="+", choices=present, default=present)
    parser.add_argument("--each", type=int, default=2, help="impacts of a kind for each arm")
    parser.add_argument("--finer", type=int, default=0, help="of those, how many are run twice")
    options = parser.parse_args()
    missed = report([result for name in options.arms for result in impacts(name, options)])
    sys.exit(f"the bound is below the peak in {missed} impacts" if missed else 0)
