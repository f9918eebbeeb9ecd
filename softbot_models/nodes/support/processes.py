"""Running our nodes as child processes, where launch_ros is not installed."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from softbot_models.nodes.runner import PARENT_VARIABLE


def keep_traffic_local() -> None:
    """Keep the ROS traffic of this process and its children on this machine."""
    for name in (
        "ROS_STATIC_PEERS",
        "ROS_DISCOVERY_SERVER",
        "ROS_LOCALHOST_ONLY",
        "CYCLONEDDS_URI",
    ):
        os.environ.pop(name, None)
    for name in ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"):
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


@contextmanager
def running(
    names: Iterable[str], ros_arguments: Sequence[str]
) -> Iterator[dict[str, subprocess.Popen[bytes]]]:
    """Start the nodes, and end them when the block ends or this process dies."""
    environment = {**os.environ, PARENT_VARIABLE: str(os.getpid())}
    processes = {}
    try:
        for name in names:
            command = [sys.executable, "-m", "softbot_models.nodes.runner", name, "--ros-args"]
            # From the root, Python cannot mistake a source folder for the installed package.
            processes[name] = subprocess.Popen([*command, *ros_arguments], env=environment, cwd="/")
        yield processes
    finally:
        for process in processes.values():
            process.terminate()
        for process in processes.values():
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
