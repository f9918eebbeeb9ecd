"""SoRoSim's static rods as arms and wrenches."""

import numpy as np

from softbot_models.rod import Arm, Rod, Wrench, equilibrium

# Length, radius, Young's modulus, Poisson's ratio and density.
SOROSIM = {"tpu": (0.4, 0.005, 70e6, 0.4, 1200), "steel": (0.6, 0.0008, 200e9, 0.33, 7870)}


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


def sorosim_errors(folder, name):
    """Yield the distance in mm from our static tip to SoRoSim's, for each of its loads."""
    for arm, wrenches, expected in sorosim_cases(folder, name):
        rod = Rod(arm, wrenches)
        tip = rod.stations([arm.length]).positions(equilibrium(rod, []))[0]
        yield 1e3 * np.linalg.norm(tip - expected)
