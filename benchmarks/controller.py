"""The tip controller on simulated arms, beside inverse statics with a PI loop tuned for each task.

Name some of the parts to run only those. MODELS names a folder that keeps the fitted models.
"""

import sys
from functools import partial
from itertools import pairwise

import numpy as np
from common import show
from control_support import PERIOD, ClosedLoop, Record, figure_of_eight, rms
from fitted import fitted, plant_model, seeds
from hardware_loop import HardwareLoop
from peers.pi_loop import PiLoop, inverse_statics, tuned
from support import spans_of
from touch import TRUE

from softbot_models.backbone import load_model
from softbot_models.backbone.identification.excitation import excitation
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.control.options import limits_of
from softbot_models.pipeline.status import Reason
from softbot_models.rod import load_arm

SCORED_FROM, APPROACH = 200, 100  # periods
OUTSIDE = Reason.TOUCH, Reason.PAYLOAD, Reason.TENDON_FAULT, Reason.UNEXPLAINED

HARDWARE = (("A", "all"), ("B", "all"), ("B", "commands"), ("A", "data_alone"), ("B", "data_alone"))
SPEEDS = {"A": (0.1, 0.6), "B": (0.05, 0.2)}  # m/s
FAULTS = {
    "half the lag": {"lag": 0.5},
    "twice the lag": {"lag": 2.0},
    "20 ms more dead time": {"delay": 0.02},
    "markers at 30 Hz": {"every": 10 / 3},
    "a tenth of all messages lost": {"lost": 0.1},
    "messages up to 10 ms late": {"late": 0.01},
    "stamps up to 1 ms off": {"jitter": 0.001},
    "stamps up to 3 ms off": {"jitter": 0.003},
}


def loop_of(name, lag=0.0, start=1.0):
    if name == "reference":
        return ClosedLoop(load_arm(), load_model().for_markers(5), start, lag, drive_lag=lag)
    arm = TRUE[name]
    return ClosedLoop(arm, fitted(name), 0.0 if arm.motor_driven else start, lag, drive_lag=lag)


def with_pi(make, points, score, approach=0, **search):
    """Return the tuned PI loop's score. For some periods its inputs first ramp to the start."""
    start = make()
    statics = inverse_statics(start.model, points)
    # Without feedback, since a straight arm's static gain is singular.
    inputs, inverse = statics[0]
    shares = np.sin(np.pi / 2 * np.linspace(0, 1, approach)) ** 2
    statics = [(start.inputs + s * (inputs - start.inputs), 0 * inverse) for s in shares] + statics
    points = np.vstack([np.tile(points[0], (approach, 1)), points])

    def trial(*gains):
        loop = make()
        loop.controller = PiLoop(loop.model, points, statics, *gains)
        try:
            return score(loop.run(len(points) * PERIOD))
        except InputError:  # it diverged
            return np.inf

    best, (kp, ki, lead) = tuned(trial, **search)
    return best, f"kp {kp:g}, ki {ki:g}, lead {10 * lead} ms"


def paths(peer=True):
    rows = [("", "MPC", "share of the period", "statics and PI", "")]
    for name, lag in (
        ("reference", 0),
        ("reference", 0.03),
        ("rubbing_arm", 0),
        ("two_sections", 0),
    ):
        loop = loop_of(name, lag)
        times, points = figure_of_eight(0.1, 8) if name == "two_sections" else loop.circle(0.6, 6)
        loop.watch()
        loop.run(0.5)
        loop.controller.follow(times, points)
        record = loop.run(times[-1])
        assert loop.controller.progress.slowdown == 1
        every = round(loop.controller.period / PERIOD)
        solves = Record(*(column[SCORED_FROM::every] for column in record))
        share = f"{np.median(solves.seconds) / loop.controller.period:.2f}"
        rows.append((f"{name}, lag {lag:g} s", f"{rms(solves):.2f} mm", share, "", ""))
        if peer:
            make = partial(loop_of, name, lag)
            best, gains = with_pi(make, points, lambda r: rms(r, APPROACH + SCORED_FROM), APPROACH)
            rows[-1] = (*rows[-1][:3], f"{best:.2f} mm", gains)
    show("The tip's RMS error on a circle of 80 mm at 0.6 m/s, or on a figure of eight", rows)


def speed():
    paths(peer=False)


def on_plant(kind, fit, seed=1, **changes):
    return HardwareLoop(plant_model(kind, seed, fit), kind, seed, fit == "commands", **changes)


def on_circle(loop, speed, seconds=4.0):
    """Return the true tip's error after the start, a solve's share, and the first hold's cause."""
    loop.enable()
    times, points = loop.circle(speed, seconds + 1)
    controller, outcomes = loop.supervisor.controller, loop.send(points, times)
    while controller.progress.path_time < 1.3 and loop.plant.time < 8 and not outcomes:
        loop.run(0.1)
    record = loop.run(seconds - 1.3)
    error = rms(record, axes=2 + loop.plant.design.motors)
    share = np.median(record.seconds) / controller.period
    return f"{error:.1f} mm", f"{share:.2f}", next(iter(loop.holds), "none")[:60]


def pi_on_circle(make, speed, seconds=3.0):
    """Return the same error for the tuned PI loop, which no monitor or gate restrains."""

    def peer():
        loop = make()

        def decide(state):
            command = loop.controller.command(state.stamp, state.state, state.inputs)
            loop.supervisor.controller.progress = loop.controller.progress
            return command

        loop.inputs, loop.decide = loop.command, decide
        return loop

    loop = make()
    motors, points = loop.plant.design.motors, loop.circle(speed, seconds)[1]
    lag = round((loop.plant.design.lag + loop.plant.design.dead_time) / PERIOD)
    score = partial(rms, first=APPROACH + 130, axes=2 + motors)
    best, gains = with_pi(peer, points, score, APPROACH, leads=(lag - 2, lag, lag + 2, lag + 5))
    return f"{best:.1f} mm", gains


def hardware():
    rows = [("", "m/s", "MPC", "share of the period", "holds", "statics and PI", "")]
    for kind, fit in HARDWARE:
        make = partial(on_plant, kind, fit)
        for speed in SPEEDS[kind]:
            compared = speed == SPEEDS[kind][-1] and fit != "data_alone"
            peer = pi_on_circle(make, speed) if compared else ("", "")
            rows.append((f"{kind}, {fit}", speed, *on_circle(make(), speed), *peer))
            print(rows[-1], file=sys.stderr, flush=True)
    show("The true tip's RMS error on circles, on the arms with the faults of hardware", rows)


def other_arms():
    chosen = seeds(range(1, 6))
    rows = [("", "m/s", *(f"seed {seed}" for seed in chosen))]
    for kind, fit in HARDWARE[:3]:
        for speed in SPEEDS[kind]:
            runs = [on_circle(on_plant(kind, fit, seed), speed) for seed in chosen]
            cells = [error if hold == "none" else f"{error}: {hold}" for error, _, hold in runs]
            rows.append((f"{kind}, {fit}", speed, *cells))
            print(rows[-1], file=sys.stderr, flush=True)
    show("The same errors on several arms of each kind, each with a fit of its own", rows)


def margins():
    rows = [("", "", "MPC", "share of the period", "holds")]
    for kind, fit in HARDWARE:
        for fault, changes in FAULTS.items():
            loop = on_plant(kind, fit, **changes)
            rows.append((f"{kind}, {fit}", fault, *on_circle(loop, SPEEDS[kind][-1])))
            print(rows[-1], file=sys.stderr, flush=True)
    show("The fast circles, with a drive or markers that differ from those of the fit", rows)


def settling(misses):
    """Return the time in s from which distances across the arm stay under 1 mm."""
    far = np.flatnonzero(np.linalg.norm(misses[:, :2], axis=1) > 1e-3)
    return (far[-1] + 1) * PERIOD if len(far) else 0.0


def steps():
    loop = loop_of("rubbing_arm")
    goals = loop.rest_tip(np.random.default_rng(1).uniform(1, 25, (12, 3)))[0]
    loop.watch()
    start, times, late = loop.run(0.5).tips[-1], [], []
    for goal in goals:
        loop.controller.go_to(goal)
        misses = loop.run(4).tips - goal
        times.append(settling(misses))
        late.append(np.linalg.norm(misses[200:, :2], axis=1).max())
    ramp = np.sin(np.pi / 2 * np.minimum(np.arange(400) / 100, 1))[:, None] ** 2
    ends = np.vstack([start, goals[:3]])
    points = np.vstack([a + ramp * (b - a) for a, b in pairwise(ends)])

    def worst(record):
        misses = (record.tips - record.references).reshape(3, 400, 3)[:, 200:, :2]
        return np.linalg.norm(misses, axis=2).max()

    best, gains = with_pi(lambda: loop_of("rubbing_arm"), points, worst)
    rows = [
        ("MPC, 12 steps", f"{1e3 * max(late):.2f} mm", f"under 1 mm after {max(times):.2f} s"),
        ("statics and PI, the first 3", f"{1e3 * best:.2f} mm", gains),
    ]
    show("Steps on rubbing_arm: the greatest error across the arm from 2 to 4 s", rows)


def swing():
    def swinging():
        loop = loop_of("reference", start=5.0)
        return loop, loop.swing(np.array([3.5, 0, 0]))

    loop, goal = swinging()
    loop.controller.go_to(goal)
    misses = loop.run(1.5).tips - goal
    best, gains = with_pi(
        lambda: swinging()[0], np.tile(goal, (600, 1)), lambda record: settling(record.tips - goal)
    )
    rows = [("MPC", f"{settling(misses):.2f} s", ""), ("statics and PI", f"{best:.2f} s", gains)]
    show(f"A swing of {1e3 * np.linalg.norm(misses[0]):.0f} mm is under 1 mm after", rows)


def limit():
    rows = [("", "seconds", "greatest bound", "ERRORs", "commands beyond a limit")]
    for name in ("reference", "rubbing_arm", "two_sections"):
        loop, rng = loop_of(name), np.random.default_rng(2)
        script = excitation(loop.model.arm, 60, seed=5)

        def goal(loop=loop, rng=rng, script=script):
            if loop.model.motor_driven:  # a pose of another script than the fit's
                return loop.rest_tip(rng.choice(script.inputs))[0]
            return loop.rest_tip(rng.uniform(1, 35, 3))[0]

        statuses = loop.watch(force_limit=30)
        loop.run(0.5)
        commands = loop.random_moves(100, goal).commands
        low, high, rate = limits_of(loop.model, loop.controller.options)
        fast = np.abs(np.diff(commands, axis=0)) > rate * PERIOD * (1 + 1e-9)
        beyond = np.sum((commands < low) | (commands > high)) + fast.sum()
        bound = np.nanmax([status.forces.bound_force for status in statuses])
        errors = len(spans_of([status.level >= Level.ERROR for status in statuses]))
        rows.append((name, len(commands) // 100, f"{bound:.1f} N", errors, beyond))
        print(rows[-1], file=sys.stderr, flush=True)
    show("100 random moves under a limit of 30 N", rows)


def rests():
    rows = [("", "seconds", "false touches and faults")]
    for name in ("rubbing_arm", "two_sections"):
        loop, rng = loop_of(name), np.random.default_rng(3)
        poses = excitation(loop.model.arm, 60, seed=5).inputs[300:-300]
        statuses = loop.watch()
        loop.run(0.5)
        for goal in loop.rest_tip(rng.choice(poses, 6))[0]:
            loop.controller.go_to(goal)
            loop.run(12)
        causes = [status.reason in OUTSIDE for status in statuses]
        rows.append((name, len(statuses) // 100, len(spans_of(causes))))
    show("Moves to a goal, each with a rest of about 10 s", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or (
        "paths",
        "steps",
        "swing",
        "limit",
        "rests",
        "hardware",
        "other_arms",
        "margins",
    ):
        globals()[part]()
