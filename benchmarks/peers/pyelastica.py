"""PyElastica, set up for an arm's bare backbone: clamped, undamped and without tendons."""

from itertools import product
from typing import NamedTuple

import elastica as ea
import numpy as np


class Setting(NamedTuple):
    """What trades PyElastica's accuracy for its time.

    A rod that is ``thickening`` times as thick, with the same EI, GJ and mass, is softer in stretch
    and shear. That allows longer steps, and takes it further from the arm.
    """

    elements: int
    thickening: float
    rate: int  # steps in a second


#: The settings to try, each without its rate.
FAMILIES = list(product((16, 20, 25), (20, 14, 10)))


class _World(ea.BaseSystemCollection, ea.Constraints, ea.Forcing):
    pass


def clamped_rod(arm, elements, thickening):
    """Return a finalized simulator and its rod, straight along +z, under the arm's gravity.

    The clamp fixes the orientation of the whole first element, which stands for the rod's at that
    element's centre. So the centre goes on the wall. With the first node there instead, the beam
    would be half an element too short, an error of first order.
    """
    spacing, radius = arm.length / (elements - 0.5), thickening * arm.radius
    rod = ea.CosseratRod.straight_rod(
        elements,
        start=np.array([0.0, 0.0, -spacing / 2]),
        direction=np.array([0.0, 0.0, 1.0]),
        normal=np.array([1.0, 0.0, 0.0]),
        base_length=elements * spacing,
        base_radius=radius,
        density=arm.mass / (np.pi * radius**2 * arm.length),
        youngs_modulus=arm.youngs_modulus / thickening**4,
        shear_modulus=arm.shear_modulus / thickening**4,
    )
    world = _World()
    world.append(rod)
    world.constrain(rod).using(
        ea.OneEndFixedBC, constrained_position_idx=(0,), constrained_director_idx=(0,)
    )
    world.add_forcing_to(rod).using(ea.GravityForces, acc_gravity=np.array(arm.gravity, float))
    world.finalize()
    return world, rod


def swing(arm, setting):
    """Return a function of frames and the steps in each, which gives the tip (frames, 3) in m."""
    step = np.float64(1 / setting.rate)

    def run(frames, steps):
        world, rod = clamped_rod(arm, setting.elements, setting.thickening)
        stepper, now, tips = ea.PositionVerlet(), np.float64(0), np.empty((frames, 3))
        for tip in tips:
            for _ in range(steps):
                now = stepper.step(world, now, step)
            tip[:] = rod.position_collection[:, -1]
        return tips

    return run
