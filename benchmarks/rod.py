"""The rod simulator beside other solvers' results, and beside real time."""

import time

from common import DATA, show
from support import SOROSIM, sorosim_errors, tip_rms

from softbot_models.recordings import read_recording
from softbot_models.rod import Rod, load_arm, simulate

if __name__ == "__main__":
    arm, (run,) = load_arm(), read_recording(DATA / "reference_arm/run.csv")
    start = time.perf_counter()
    tips = simulate(arm, run.times, run.inputs, [arm.length])
    speed = run.duration / (time.perf_counter() - start)
    finer = simulate(Rod(arm, shapes=8), run.times, run.inputs, [arm.length], max_step=0.0025)
    rows = [
        ("tip against a separate solver", f"{tip_rms(tips, run.markers):.3f} mm RMS"),
        ("tip against 8 shapes and a quarter of the step", f"{tip_rms(tips, finer):.3f} mm RMS"),
        ("speed", f"{speed:.1f} times real time"),
        *(
            (
                f"statics against SoRoSim, {name}",
                f"{max(sorosim_errors(DATA, name)):.2f} mm at most",
            )
            for name in SOROSIM
        ),
    ]
    show("The rod", rows)
