"""The rod simulator beside other solvers and real time.

Name some of the parts to run only those. Times are the process's CPU time.
"""

import sys
from functools import partial

import numpy as np
import swing
from common import DATA, alternate, show
from sorosim_support import SOROSIM, sorosim_errors
from support import tip_rms

from softbot_models.backbone.identification.excitation import excitation
from softbot_models.files import shipped
from softbot_models.recordings import read_recording
from softbot_models.rod import Rod, Simulator, load_arm, simulate


def recorded(name):
    """Return the arm that another solver simulated, and that solver's run."""
    if name == "reference_arm":
        return load_arm(), read_recording(DATA / name / "run.csv")[0]
    return load_arm(DATA / name / "true_arm.yaml"), read_recording(DATA / name / "test.csv")[0]


def tips(arm, run, max_step=None):
    return simulate(arm, run.times, run.inputs, [arm.length], max_step)


def accuracy():
    """Accuracy."""
    for name in ("reference_arm", "rubbing_arm", "two_sections"):
        arm, run = recorded(name)
        ours, step = tips(arm, run), Simulator(Rod(arm), run.inputs[0]).max_step
        error = tip_rms(ours, run.markers)
        yield f"{name}: tip against a separate solver", f"{error:.3g} mm RMS"
        finer = tips(Rod(arm, shapes=8), run, max_step=step / 4)
        yield "  against 8 shapes and a quarter of the step", f"{tip_rms(ours, finer):.3g} mm"
    for name in SOROSIM:
        error = max(sorosim_errors(DATA, name))
        yield f"{name}: worst static tip against SoRoSim", f"{error:.3g} mm"


def real_time():
    """Beside real time."""
    example = load_arm(shipped("config/two_sections.yaml"))
    cases = {name: recorded(name) for name in ("reference_arm", "rubbing_arm", "two_sections")}
    cases["config/two_sections.yaml"] = example, excitation(example, 20)
    for name, (arm, run) in cases.items():
        (seconds,) = alternate(partial(tips, arm, run), rounds=3)
        yield name, f"{run.duration / seconds:.3g} x real time"


def peers():
    """One second of a swing, with each solver at its cheapest setting within 0.5 mm."""
    from peers import mujoco, pyelastica

    converged = swing.Trial(swing, swing.Setting(9, 3, 1e-6, 2000))
    true = converged.resampled(converged.run())

    def described(name, trial):
        return f"{name}, {trial.setting}: {trial.error(trial.run(), true):.2f} mm off"

    ours = swing.cheapest(swing, swing.FAMILIES, true)
    yield described("ours", ours), ""
    for name, solver, families, rounds in (
        ("MuJoCo", mujoco, mujoco.PLAIN, 51),
        ("MuJoCo with armature", mujoco, mujoco.WITH_ARMATURE, 51),
        ("PyElastica", pyelastica, pyelastica.FAMILIES, 3),
    ):
        with np.errstate(all="ignore"):
            peer = swing.cheapest(solver, families, true)
        mine, theirs = alternate(ours.run, peer.run, rounds=rounds)
        times = f"{1e3 * theirs:.2f} ms for our {1e3 * mine:.2f}"
        yield f"{described(name, peer)}, {times}", f"{theirs / mine:.3g} x faster"


if __name__ == "__main__":
    parts = [globals()[name] for name in sys.argv[1:]] or [accuracy, real_time, peers]
    for part in parts:
        show(part.__doc__, [("", "result"), *part()])
