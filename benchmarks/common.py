"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from softbot_models.cli.output import table

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "test"))  # for its way of starting nodes
DATA = Path(os.environ.get("SOFTBOT_DATA", ROOT.parent / "shared" / "data"))
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ.setdefault("ROS_DOMAIN_ID", "87")


def alternate(*calls, rounds=9, clock=time.process_time):
    """Return each call's median time in s. They take turns, so all meet the same machine."""
    times = np.empty((rounds + 1, len(calls)))
    for row in times:
        for index, call in enumerate(calls):
            start = clock()
            call()
            row[index] = clock() - start
    return np.median(times[1:], axis=0)


# A forked child would count this process's memory, so the command reports its own.
_MEASURED = """
import sys
from softbot_models.cli.main import main
main(sys.argv[1:])
print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])
"""


def run_softbot(*words):
    """Run a command in a new process, and return its seconds and its greatest memory in MB."""
    start, command = time.perf_counter(), [sys.executable, "-c", _MEASURED, *words]
    done = subprocess.run(command, cwd=os.sep, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1024


def show(title, rows):
    print(f"\n{title}\n{table(rows)}", flush=True)


def resident_megabytes(process, field="VmRSS"):
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
