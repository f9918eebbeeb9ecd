"""The released package's simulator, from this repository's history, in a process of its own."""

import os
import pickle
import subprocess
import sys
import tempfile

from common import ROOT

COMMIT = "5045f90"
_SIMULATE = """
import pickle, sys, time
from softbot_models.rod import load_arm, simulate
arm, (times, tensions) = load_arm(), pickle.load(sys.stdin.buffer)
simulate(arm, times[:10], tensions[:10], [arm.length])
start = time.process_time()
tips = simulate(arm, times, tensions, [arm.length])
pickle.dump((time.process_time() - start, tips), sys.stdout.buffer)
"""


def simulate_reference(times, tensions):
    """Return the CPU time in s of the reference arm's run, and its tips (rows, 1, 3) in m."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        answer = subprocess.check_output(
            [sys.executable, "-c", _SIMULATE],
            input=pickle.dumps((times, tensions)),
            cwd=folder,
            env={**os.environ, "PYTHONPATH": folder},
        )
    return pickle.loads(answer)
