"""Getting out of a touch: the tension arm with the faults of hardware runs into walls.

MODELS names a folder that keeps the fitted model.
"""

import mujoco
import numpy as np
from common import show
from fitted import plant_model
from hardware_loop import HardwareLoop

WALLS = (  # the direction to it in the capture frame, its N/m and its N s/m
    ("beside, soft", (0, 1, 0), 10, 0.2),
    ("beside, stiff", (0, -1, 0), 1000, 0.0),
    ("below", (-1, 0, 0), 300, 0.2),
    ("above", (1, 0, 0), 300, 0.2),
)
GAP, INSIDE, OUTSIDE = 0.015, 0.05, -0.04  # m from the tip's rest: the wall, and the two goals


class Wall:
    """Acts in each step of the integration. Sampled with the commands, it would shake the tip."""

    def __init__(self, plant, normal, stiffness, damping):
        self.normal, self.law, self.forces = normal, np.array([stiffness, damping]), []
        self.place, self.depth = plant.tip @ normal + GAP, -GAP

    def __call__(self, model, data):
        before, self.depth = self.depth, data.xpos[-1] @ self.normal - self.place
        pushed = self.law @ [self.depth, (self.depth - before) / model.opt.timestep]
        self.forces.append(max(pushed, 0.0) * (self.depth > 0))
        data.xfrc_applied[-1, :3] = -self.forces[-1] * self.normal


def trial(model, normal, stiffness, damping):
    """Return the force at rest, its greatest on the way out, the time for that, and the end."""
    loop = HardwareLoop(model, "A", 1, force_limit=140.0, tolerance=0.01)  # goals are off its reach
    loop.enable()
    wall, start = Wall(loop.plant, normal, stiffness, damping), model.readout.tip(loop.state.state)
    mujoco.set_mjcb_control(wall)
    try:
        loop.send(start + INSIDE * normal)
        loop.run(2.0)
        held, outcomes = wall.forces[-1], loop.send(start + OUTSIDE * normal)
        wall.forces.clear()
        while not outcomes and len(wall.forces) < 6000:
            loop.run(0.1)
    finally:
        mujoco.set_mjcb_control(None)
    end = outcomes[0].message if outcomes else loop.supervisor.health(loop.now, {}).message
    touching = np.count_nonzero(wall.forces) * loop.plant.model.opt.timestep
    forces = f"{held:.3f} N", f"{max(wall.forces):.3f} N"
    return *forces, f"{touching:.1f} s", loop.supervisor.controller.calming > 1, end


if __name__ == "__main__":
    fitted = plant_model("A")
    rows = [("The wall is", "held at", "then at most", "touching for", "rang", "")]
    rows += [(name, *trial(fitted, np.array(way, float), *law)) for name, way, *law in WALLS]
    show("A goal in a wall, and then one away from it", rows)
