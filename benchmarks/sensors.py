"""What each set of sensors gives on the motor-driven arm with the faults of hardware.

Errors are against the plant's true tip, in the base frame. Name some of the parts to run only
those. SEEDS lists the arms, by default "1 2 3 4"; the first is `hardware_motors`. MODELS names a
folder that keeps the fitted models and the plant's runs.
"""

import pickle
import sys

import numpy as np
from common import show
from control_support import PERIOD
from fitted import FOLDER, drawing, plant_model, seeds
from plant_support import hand_over, hardware_arm, streams_of
from support import SECOND, STEP, spans_of
from targets import moves, true_targets
from touch import untouched

from softbot_models.backbone.estimation.load import Cause
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.rod import simulate

SEEDS, ARM = seeds(range(1, 5)), drawing("B")
WITHOUT_CAMERAS = "load_cells", "imus"
#: Each fit with the sensors that it is run with.
SETS = (
    ("markers", ()),
    ("markers", ("markers",)),
    ("all", ()),
    ("all", ("load_cells",)),
    ("all", ("imus",)),
    ("all", WITHOUT_CAMERAS),
    ("all", ("markers",)),
    ("all", ("markers", "orientations", *WITHOUT_CAMERAS)),
    ("tip_pose", ()),
    ("blind", ()),
    ("blind", WITHOUT_CAMERAS),
)
FIRST, EVERY, HELD, IN_TIME = 500, 500, 110, 30  # periods, of the pushes
SNAP, AFTER_SNAP = 400, 50  # periods


def played(seed, seconds, push=0.0, snapped=None):
    """Return the readings and the true tips under a new script, after 4 minutes of drift.

    Args:
        push: In N, at the tip and across the backbone's axis at rest, every 5 s.
        snapped: The index of a tendon that snaps.
    """
    path, module = FOLDER / f"B{seed}_{seconds}_{push}_{snapped}.pickle", hardware_arm()
    if not path.exists():
        plant, rng = module.Plant(seed, "B", age=240), np.random.default_rng(seed)
        readings, tips = [], []
        for step, command in enumerate(excitation(ARM, max(seconds, 20), seed=2).inputs):
            readings.append(plant.read())
            tips.append(plant.tip @ plant.base)
            if step * PERIOD >= seconds:
                break
            if step >= FIRST and (step - FIRST) % EVERY == 0:
                angle = rng.uniform(0, 2 * np.pi)
                plant.push(push * np.array([np.cos(angle), np.sin(angle), 0]))
            elif (step - FIRST) % EVERY == HELD:
                plant.push()
            if step == SNAP and snapped is not None:
                plant._slack[snapped] = 1.0  # m
            plant.step(command)
        path.write_bytes(pickle.dumps((readings, np.array(tips))))
    return pickle.loads(path.read_bytes())


def published(model, readings, sensors):
    """Return the predictor's state for each reading."""
    predictor, states = Predictor(model), []
    for step, reading in enumerate(readings):
        for name, values in streams_of(reading, sensors).items():
            hand_over(predictor, name, SECOND + step * STEP, values.tolist())
        states.append(predictor.push(SECOND + step * STEP, reading.inputs.tolist()))
    return states


def millimetres(tips, true):
    return f"{1e3 * np.sqrt(((tips - true) ** 2).sum(axis=1).mean()):.2f}"


def by_seed(title, cases, figure):
    """Show ``figure(model, seed, sensors)`` for each fit and its sensors."""
    rows = [("fit", "run with", *(f"seed {seed}" for seed in SEEDS))]
    for fit, sensors in cases:
        figures = [figure(plant_model("B", seed, fit), seed, sensors) for seed in SEEDS]
        rows.append((fit, " ".join(sensors) or "inputs alone", *figures))
        print(rows[-1], file=sys.stderr, flush=True)
    show(title, rows)


def tips(cases=SETS):
    def figure(model, seed, sensors):
        readings, true = played(seed, 20)
        states = published(model, readings, sensors)
        least = np.nanmedian(
            [state.load.least_force for state in states if state.load.watched] or 0
        )
        error = millimetres(np.array([state.positions[-1] for state in states]), true)
        return f"{error}; {least:.2f} N" if least else error

    by_seed("The published tip's RMS error (mm) over 20 s, and the least force", cases, figure)
    for seed in SEEDS:
        readings, true = played(seed, 20)
        times, inputs = zip(*((each.time, each.inputs) for each in readings), strict=True)
        drawn = simulate(ARM, np.array(times), np.array(inputs), [ARM.length])[:, 0]
        print(f"seed {seed}: the uncalibrated drawing is off by {millimetres(drawn, true)} mm")


def pushes(cases=(("all", ("load_cells",)), ("blind", WITHOUT_CAMERAS), ("all", ("markers",)))):
    def figure(model, seed, sensors):
        counts = []
        for size in (0.2, 0.1):
            states = published(model, played(seed, 53, size)[0], sensors)
            onsets = spans_of([state.load.touched for state in states])[:, 0] - FIRST
            found = {onset // EVERY for onset in onsets if onset >= 0 and onset % EVERY <= IN_TIME}
            counts.append(str(len(found)))
        return ", ".join(counts)

    by_seed("Of ten pushes of 0.2 N and ten of 0.1 N, those found in 0.3 s", cases, figure)


def snapped(cases=(("all", ("load_cells",)),)):
    def figure(model, seed, sensors):
        delays = []
        for tendon in range(model.input_count):
            readings = played(seed, (SNAP + AFTER_SNAP) * PERIOD, snapped=tendon)[0]
            loads = [state.load for state in published(model, readings, sensors)[SNAP:]]
            named = np.flatnonzero([(x.cause, x.tendon) == (Cause.TENDON, tendon) for x in loads])
            delay = f"{named[0] * PERIOD:.2f}" if len(named) else "never"
            delays.append(f"{delay} ({readings[SNAP].tensions[tendon]:.0f} N)")
        return ", ".join(delays)

    by_seed("Seconds until each snapped tendon is named, and its tension before", cases, figure)


def false_touches(cases=(("all", ("load_cells",)),)):
    def figure(model, seed, sensors):
        runs = (published(model, readings, sensors) for readings in untouched("B", seed))
        return sum(len(spans_of([state.load.cause > 0 for state in run])) for run in runs)

    by_seed("False touches and faults in ten minutes", cases, figure)


def targets(cases=(("all", WITHOUT_CAMERAS), ("blind", WITHOUT_CAMERAS)), count=20):
    def figure(model, seed, sensors):
        if not (path := FOLDER / f"B{seed}_targets_{count}.npy").exists():
            np.save(path, true_targets(ARM, "B", seed, count))
        done = list(moves(model, "B", seed, np.load(path), sensors))
        misses = 1e3 * np.array([each.true for each in done])
        return (
            f"{sum(each.success for each in done)}; {(misses <= 3).sum()};"
            f" {np.median(misses):.1f}, {misses.max():.1f} mm"
        )

    title = f"Of {count} targets: successes; true tips within 3 mm; median and greatest miss"
    by_seed(title, cases, figure)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("tips", "pushes", "snapped", "false_touches", "targets"):
        globals()[part]()
