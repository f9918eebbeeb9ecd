"""Loading compiled code takes a tenth of a second, and compiling it many seconds."""

import subprocess
import sys

import pytest
from rod_support import run_of, tuned_model

from softbot_models.backbone import save_model
from softbot_models.recordings import write_csv

PROGRAM = """
import sys
from numba.core import event
from softbot_models.backbone import load_model
from softbot_models.pipeline import parameters  # as every node does
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.recordings import read_recording

model, (run,) = load_model(sys.argv[1]), read_recording(sys.argv[2])
predictor, monitor = Predictor(model), Monitor(model)
predictor.rehearse()
with event.install_recorder("numba:compiler_lock") as loads:
    for row, (inputs, markers) in enumerate(zip(run.inputs, run.markers)):
        stamp = 10**9 + row * 10**7
        predictor.observe(stamp, markers.ravel().tolist())
        monitor.judge(stamp, state := predictor.push(stamp, inputs.tolist()), stamp)
print(len(loads.buffer), state.mode.name, state.reset_count, "scipy.optimize" in sys.modules)
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["split", "rod"])
def test_a_running_predictor_and_monitor_load_no_compiled_code_and_no_optimiser(
    kind, model, run, tmp_path
):
    if kind == "rod":
        model, run = tuned_model("motor with friction"), run_of("motor with friction")
    save_model(model, saved := tmp_path / "arm.npz")
    write_csv([run], recorded := tmp_path / "run.csv")
    command = [sys.executable, "-c", PROGRAM, saved, recorded]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["0", "CORRECTED", "0", "False"], done.stderr
