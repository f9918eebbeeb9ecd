"""Ubuntu 24.04 has no numba, so a user may well start without it."""

import json
import subprocess
import sys

import pytest
from support import ROOT

from softbot_models.pipeline.parameters.node_parameters import NODE_SETTINGS
from softbot_models.recordings import write_csv

SCRIPT = """
import contextlib, io, json, sys
sys.modules["numba"] = None
from softbot_models.cli.main import main
from softbot_models.nodes import runner
results = {}
for line in sys.argv[1:]:
    name, *words = line.split()
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        status = main([name, *words]) if words else runner.main(name, [])
    results[line] = status, errors.getvalue()
print(json.dumps(results))
"""
WORKING = [
    "convert run.csv -o out.csv",
    "deflect --load-parameter 1",
    "impact --contact-mass 1 --speed 1 --body-region hand",
]
REFUSED = [
    "simulate run.csv -o out.csv",
    "fit run.csv --arm arm.yaml -o out.npz",
    "predict run.csv -o out.csv",
    "evaluate run.csv",
    "align run.csv -o out.npz",
    "replay run.csv",
    "solve --target 0 0.1 0.45",
    "shape --tensions 1 2 3",
    "train reference-arm -o out",
    "demo --duration 1",
    *NODE_SETTINGS,
]


@pytest.mark.slow
def test_each_command_and_node_works_or_says_what_to_install(run, tmp_path):
    write_csv([run], tmp_path / "run.csv")
    (tmp_path / "arm.yaml").write_bytes((ROOT / "config/reference_arm.yaml").read_bytes())
    command = [sys.executable, "-c", SCRIPT, *WORKING, *REFUSED]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout.splitlines()[-1])
    assert [results[line][0] for line in WORKING] == [0] * len(WORKING)
    for line in REFUSED:
        status, errors = results[line]
        assert status == 2 and "needs numba" in errors and "pip install numba" in errors, line
