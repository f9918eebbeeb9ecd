"""What the nodes cost with a rod model of the arm of two sections, beside the shipped model."""

import os
import tempfile
from pathlib import Path

import numpy as np
import rclpy
from common import ROOT, resident_megabytes, show
from ros_support import Graph

from softbot_models.backbone import load_model, save_model
from softbot_models.backbone.capture import Capture
from softbot_models.backbone.dynamics.rod import rod_model
from softbot_models.msg import ContactStatus, TendonTensions
from softbot_models.rod import load_arm
from softbot_models.srv import Linearize, SolveTensions

NODES = ("backbone_predictor", "contact_monitor", "backbone_planner")


def cpu_seconds(process):
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def costs(model, folder):
    """Return each node's CPU time until it is ready, and its greatest memory after some work."""
    save_model(model, path := folder / "model.npz")
    with Graph(folder) as graph:
        started = {}
        for name in NODES:
            process = graph.start(
                name, model=str(path), **{"timeout": 50.0} if name != NODES[0] else {}
            )
            graph.until(lambda log=process.log: "ready" in log.read_text())
            started[process.pid] = cpu_seconds(process.pid)
        statuses = graph.listen(ContactStatus, "contact_status")
        publisher = graph.publisher(TendonTensions, "tendon_tensions")
        graph.until(lambda: len(statuses) > 100, graph.feed(publisher, model.input_range.mean(0)))
        for service, name in ((SolveTensions, "solve_tensions"), (Linearize, "linearize")):
            assert graph.call(service, name).success
        return [
            f"{seconds:.2f} s, {resident_megabytes(pid, 'VmHWM'):.0f} MB"
            for pid, seconds in started.items()
        ]


if __name__ == "__main__":
    arm = load_arm(ROOT / "config/two_sections.yaml")
    capture = Capture(arm.even_arc_lengths(4), np.zeros((4, 3)))
    rod = rod_model(arm, capture, arm.input_range, 1e-6 * np.eye(3), {}, 0.01, 4)
    assert rod.energy  # compiles the inner loops, if that is still to do
    rclpy.init(args=[])
    with tempfile.TemporaryDirectory() as temporary:
        columns = [costs(model, Path(temporary)) for model in (rod, load_model())]
    show(
        "CPU time until a node is ready, and its greatest memory",
        [("node", "rod model", "shipped model"), *zip(NODES, *columns, strict=True)],
    )
