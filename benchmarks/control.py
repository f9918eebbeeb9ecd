"""How near `solve_tensions` and the example controller bring the simulated arm's tip."""

import tempfile
from pathlib import Path

import numpy as np
import rclpy
from common import show
from ros_support import Graph, follow_the_example
from support import tip_rms

from softbot_models.backbone import load_model
from softbot_models.backbone.planning import solve_tensions
from softbot_models.rod import Rod, equilibrium

if __name__ == "__main__":
    model = load_model()
    rod = Rod(model.arm)
    tip = rod.stations([rod.length])
    targets = tip.positions(equilibrium(rod, np.random.default_rng(0).uniform(0, 35, (200, 3))))
    tensions = np.array([solve_tensions(model, target[0]).tensions for target in targets])
    misses = 1e3 * np.linalg.norm(tip.positions(equilibrium(rod, tensions)) - targets, axis=-1)
    rclpy.init(args=[])
    with tempfile.TemporaryDirectory() as folder, Graph(Path(folder)) as graph:
        _, path, tips = follow_the_example(graph, 30)
    rows = [
        (
            "solve_tensions, 200 targets",
            f"median {np.median(misses):.2f} mm, worst {misses.max():.2f} mm",
        ),
        (
            "example controller, 30 s at 0.1 m/s",
            f"{tip_rms(tips[:, None], path[:, None]):.2f} mm RMS",
        ),
    ]
    show("The simulator's tip from its target", rows)
