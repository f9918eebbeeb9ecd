"""The monitor's two forces beside the simulated peak, in random impacts.

The monitor gets what it would get live: the model's prediction from the tensions. Of its samples
from the holding of the tensions to the first contact, the lowest counts.
"""

import sys
from dataclasses import replace

import numpy as np
from common import show
from impact_runs import FIXED, Strike, peaks
from scipy.spatial.transform import Rotation

from softbot_models.backbone import load_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.identification.known_term import fit_known_term, time_step_for
from softbot_models.backbone.identification.refinement import refine
from softbot_models.pipeline.monitor import Monitor
from softbot_models.pipeline.monitor_settings import MonitorSettings
from softbot_models.pipeline.predictor import Predictor
from softbot_models.recordings.samples import PLATE, TWIST
from softbot_models.rod import Rod, Simulator, equilibrium

KINDS = ("swing", "grazing", "axial", "release", "carrier")
PAYLOADS = (0.0, 0.01, 0.03)  # kg, on an arm of 0.034 kg
EACH = 16  # of a kind, for each payload
RESOLUTIONS = {"base": (12, 0.04), "half the step": (12, 0.02), "18 shapes": (18, 0.04)}
STEP = 0.01


def unit(vector):
    return vector / np.linalg.norm(vector)


def draw(kind, rod, rng):
    """Return the tensions that lead to an impact, and its start; None if it would miss."""
    start = rng.uniform(0, 35, 3)
    goal = np.clip(start + unit(rng.normal(size=3)) * 10 ** rng.uniform(0, 1.5), 0, 35)
    rows, ramp = 2 if kind == "release" else rng.integers(5, 70), rng.uniform(1, 60)
    shares = np.minimum(np.arange(rows) / (1 if kind == "release" else ramp), 1)
    script = start + np.outer((1 - np.cos(np.pi * shares)) / 2, goal - start)
    simulator, stations = Simulator(rod, start), rod.stations(np.linspace(0, rod.length, 41))
    for held in script[:-1]:
        simulator.advance(held, STEP)
    points = stations.positions(simulator.q)
    velocities = (stations.positions(simulator.q + 1e-6 * simulator.rates) - points) / 1e-6
    tangent, noise = unit(points[-1] - points[-2]), rng.normal(size=3)
    if kind == "release":
        velocities = (stations.positions(equilibrium(rod, goal)) - points) * 10 ** rng.uniform(0, 2)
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
    if lead < 10 or closing <= 0:
        return None
    offset = -points[lead] @ inward - closing * STEP * rng.uniform(0.05, 1)
    mass = 10 ** rng.uniform(-0.5, 1.3) if carried else FIXED
    drive = rng.uniform(0, 30) * (carried and rng.random() < 0.4)
    stiffness = 10 ** rng.uniform(3, 6)
    motion = simulator.q, simulator.rates, script[-1]
    return script, Strike(*motion, -inward, offset, stiffness, mass, speed, drive)


def monitored(model, script, strike, contact):
    """Return the lowest bound before the contact, and the series estimate at the last sample."""
    carried = strike.carrier_mass < FIXED
    settings = MonitorSettings(
        latch_stiffness=strike.stiffness,
        carrier_mass=strike.carrier_mass * carried,
        drive_force=strike.drive_force,
    )
    predictor, monitor, forces = Predictor(model), Monitor(model, settings), []
    turn = Rotation.align_vectors([strike.normal], [[0, 0, 1]])[0].as_quat()
    for row in range(len(script) + int(contact / STEP)):
        stamp, since = (row + 1) * round(STEP * 1e9), (row + 1 - len(script)) * STEP
        state = predictor.push(stamp, script[min(row, len(script) - 1)].tolist())
        if since >= 0:
            place = strike.normal * (strike.offset + strike.carrier_speed * since)
            monitor.surroundings.add(PLATE, stamp, [*place, *turn])
            monitor.surroundings.add(
                TWIST, stamp, [*(-strike.carrier_speed * strike.normal), 0, 0, 0]
            )
            forces.append(monitor.judge(stamp, state, stamp)[-1].forces)
    return min(each.bound_force for each in forces), forces[-1].series_force


def impacts(payload, rng):
    """Yield the kind, the two forces, and the peak at each resolution."""
    model = load_model()
    if payload:
        arm = replace(model.arm, payload=payload)
        known = refine(fit_known_term(arm, time_step_for(arm), rng), rng)
        model = known.model(Capture.ideal(arm.even_arc_lengths(1)))
    rod, cases = Rod(model.arm), []
    for kind in KINDS * EACH:
        while (case := draw(kind, rod, rng)) is None:
            pass
        cases.append((kind, *case))
    strikes = Strike(*map(np.array, zip(*(case[2] for case in cases), strict=True)))
    runs = np.array([peaks(model.arm, rod, strikes, *each) for each in RESOLUTIONS.values()])
    for (kind, script, strike), (forces, contacts) in zip(cases, runs.T, strict=True):
        if np.isfinite(contacts).all():
            yield kind, *monitored(model, script, strike, contacts[0]), *forces


if __name__ == "__main__":
    rng = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 0)
    results = [result for payload in PAYLOADS for result in impacts(payload, rng)]
    kinds = np.array([result[0] for result in results])
    bound, series, *simulated = np.array([result[1:] for result in results]).T
    peak = np.max(simulated, axis=0)
    rows = [
        (
            "impacts",
            "count",
            "greatest peak",
            "bound/peak: least",
            "median",
            "series/peak: least",
            "median",
        )
    ]
    for kind in (*KINDS, "all"):
        these = (kinds == kind) | (kind == "all")
        ratios = [np.percentile((force / peak)[these], [0, 50]) for force in (bound, series)]
        rows.append(
            (
                kind,
                these.sum(),
                f"{peak[these].max():.0f} N",
                *(f"{r:.3g}" for r in np.ravel(ratios)),
            )
        )
    show("The monitor beside the greatest peak of the three resolutions", rows)
    print(f"The series estimate is below the peak in {(series < peak).sum()} of {len(peak)}.")
    changes = [
        np.percentile(abs(other / simulated[0] - 1), [50, 95, 100]) for other in simulated[1:]
    ]
    rows = [
        (name, *(f"{100 * c:.2f} %" for c in row))
        for name, row in zip(list(RESOLUTIONS)[1:], changes, strict=True)
    ]
    show("Change of the peak", [("with", "median", "95th percentile", "greatest"), *rows])
    sys.exit(
        0
        if np.all(bound >= peak)
        else f"the bound is below the peak in {(bound < peak).sum()} impacts"
    )
