"""Runs another package's program so that it ends when the launch does.

`ros2 launch` leaves its processes running when it gets SIGTERM. Our own nodes notice that the
launch has gone; this does the same on behalf of a program such as `ros2 bag play`.
"""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Sequence

from softbot_models.nodes.runner import Stop

_POLL = 0.05  # s
_GRACE = 3.0  # s between SIGTERM and SIGKILL; `ros2 launch` allows five


def tethered(command: Sequence[str], delay: float = 0.0) -> list[str]:
    """Return a command line that runs ``command`` after ``delay`` seconds, until ``Stop``."""
    return [sys.executable, "-m", "softbot_models.nodes.support.tethered", str(delay), *command]


def main(delay: float, command: Sequence[str]) -> int:
    """Return the command's exit status, or 0 if it was stopped."""
    stop, start = Stop(), time.monotonic() + delay
    while not stop and time.monotonic() < start:
        time.sleep(_POLL)
    if stop:
        return 0
    try:
        process = subprocess.Popen(command)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 2
    while not stop and process.poll() is None:
        time.sleep(_POLL)
    if not stop:
        return process.returncode
    process.terminate()
    try:
        process.wait(_GRACE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    return 0


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), sys.argv[2:]))
