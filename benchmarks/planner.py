"""The planner's simulate_impact beside converged peaks, and predict_loaded_shape beside SoRoSim.

An impact starts from the model's prediction. Its peak is held against a much finer simulation from
that same state, and against one from the simulated arm's state, which adds the model's own error.
"""

import argparse
import sys
import time

import numpy as np
from common import show
from impacts import ARMS, FINER, KINDS, STEP, draw, simulated
from scipy.spatial.transform import Rotation
from sorosim_support import SOROSIM, sorosim_cases
from support import SHARED

from softbot_models.backbone import planning
from softbot_models.backbone.planning import described_rod
from softbot_models.rod import Rod

NAMES = ("reference", "payload", "rubbing", "motors", "motors-tapered")


def timed(call, *arguments, **options):
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def impacts(name, options):
    """Yield the service's peak, the two converged ones (N), and the service's CPU time (s)."""
    arm, model_of = ARMS[name]
    rod, model = Rod(arm), model_of(arm)
    for index in range(options.each):
        for kind in KINDS:
            rng, true = np.random.default_rng([options.seed, index, *(name + kind).encode()]), 0
            while not true:
                if strike := draw(kind, rod, rng):
                    true = simulated(rod, strike, **FINER).peak
            script, plate, normal = strike.script, strike.plate, np.array(strike.plate.normal)
            state = model.run(STEP * np.arange(len(script)), script)[0][-1]
            turn = Rotation.align_vectors([normal], [[0, 0, 1]])[0].as_quat()
            given = model, state, [*plate.offset * normal, *turn], plate.stiffness, script[-1]
            result, seconds = timed(
                planning.simulate_impact,
                *given,
                carrier_mass=plate.carrier_mass,
                carrier_speed=strike.carrier_speed,
                drive_force=strike.drive_force,
            )
            own, start = described_rod(model, state, script[-1])
            finer = {**FINER, "move_back": True, "duration": result.times[-1]}
            same = simulated(own, strike._replace(state=start), **finer).peak
            yield result.peak_force, same, true, seconds


def report_impacts(options):
    """Show the table, and return the least ratio to a converged peak from the same state."""
    results = {name: np.array(list(impacts(name, options))) for name in NAMES}
    results["all"] = np.concatenate(list(results.values()))
    rows = [("", "above 1 N", "same state: least, median, most", "simulated arm", "CPU time")]
    for name, result in results.items():
        peak, *converged, seconds = result.T
        ratios = [peak[each > 1] / each[each > 1] for each in converged]
        spreads = [", ".join(f"{x:.3f}" for x in np.percentile(r, [0, 50, 100])) for r in ratios]
        spent = f"{np.median(seconds):.2f} s, at most {seconds.max():.2f}"
        rows.append((name, f"{len(ratios[0])} of {len(peak)}", *spreads, spent))
    show(f"simulate_impact's peak over that with {FINER}", rows)
    print(f"{(ratios[1] < 0.95).sum()} of {len(ratios[1])} are over 5 % under the simulated arm's.")
    return ratios[0].min()


def report_shapes():
    rows = [("rod", "loads", "tip's error: median", "most", "CPU time")]
    for name in SOROSIM:
        results = []
        for arm, wrenches, tip in sorosim_cases(SHARED, name):
            shape, seconds = timed(planning.predict_loaded_shape, arm, [], 0.0, wrenches)
            results.append((1e3 * np.linalg.norm(shape.positions[-1] - tip), seconds))
        errors, seconds = np.transpose(results)
        spread = (f"{x:.2f} mm" for x in np.percentile(errors, [50, 100]))
        rows.append((name, len(errors), *spread, f"{1e3 * np.median(seconds):.0f} ms"))
    show("predict_loaded_shape beside SoRoSim", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--each", type=int, default=4, help="impacts of a kind for each arm")
    options = parser.parse_args()
    if SHARED.is_dir():
        report_shapes()
    sys.exit("a peak is over 5 % too low" if report_impacts(options) < 0.95 else 0)
