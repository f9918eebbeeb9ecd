"""SoRoSim's static rods as arms and wrenches."""

import numpy as np
from support import SOROSIM

from softbot_models.rod import Arm, Wrench


def sorosim_cases(folder, name):
    """Yield the arm, the wrenches and SoRoSim's tip, for each of its loads."""
    length, radius, modulus, poisson, density = SOROSIM[name]
    sizes = (
        length,
        radius,
        modulus,
        modulus / 2 / (1 + poisson),
        density * np.pi * radius**2 * length,
    )
    rows = np.loadtxt(folder / f"sorosim/{name}.csv", delimiter=",", skiprows=1)
    for gravity, *loads, _, tip in rows.reshape(-1, 7, 3)[:, :, [1, 2, 0]]:
        wrenches = [Wrench(length / 2, *loads[:2]), Wrench(length, *loads[2:])]
        yield Arm(*sizes, gravity, ()), wrenches, tip
