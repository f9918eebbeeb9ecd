"""MuJoCo, set up for an arm's bare backbone: clamped, undamped and without tendons.

The rod is a chain of rigid links, with a spring of EI / spacing on two hinges at each joint. It has
no twist, which the swing does not need and which would shorten the stable step.
"""

from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np


class Setting(NamedTuple):
    """What trades MuJoCo's accuracy for its time.

    ``armature`` is rotary inertia added to each hinge, as a share of a link's mass times its length
    squared. It slows the highest modes, which allows longer steps, and the right amount offsets
    the excess stiffness of a coarse chain.
    """

    joints: int
    integrator: str
    armature: float
    rate: int  # steps in a second


#: The settings to try, each without its rate: the rod as it is, and with armature.
PLAIN = list(product((12, 13, 14, 16), ("Euler", "RK4", "discrete"), (0,)))
WITH_ARMATURE = list(product((7, 8, 9, 10, 12), ("RK4", "Euler"), (1, 1.5, 2, 2.5, 3, 4, 6)))


def chain(arm, setting):
    """Return the model of a rod that is straight along +z.

    Each joint sits in the middle of the length whose bending it stands for, so the first and the
    last link are half as long as the others, and the error is of second order.
    """
    spacing = arm.length / setting.joints
    mass, links = arm.mass / setting.joints, f'<site name="tip" pos="0 0 {spacing / 2}"/>'
    for index in reversed(range(setting.joints)):
        share = 0.5 if index == setting.joints - 1 else 1.0
        links = f"""
            <body pos="0 0 {spacing if index else spacing / 2}">
              <joint axis="1 0 0"/> <joint axis="0 1 0"/>
              <geom fromto="0 0 0 0 0 {share * spacing}" mass="{share * mass}"/> {links}
            </body>"""
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <option timestep="{1 / setting.rate}" integrator="{setting.integrator}"
                  gravity="{" ".join(map(str, arm.gravity))}">
            <flag constraint="disable" contact="disable" sensor="disable" autoreset="disable"/>
          </option>
          <default>
            <joint stiffness="{arm.bending_stiffness / spacing}"
                   armature="{setting.armature * mass * spacing**2}"/>
            <geom type="cylinder" size="{arm.radius}"/>
          </default>
          <worldbody>{links}</worldbody>
        </mujoco>""")


def swing(arm, setting):
    """Return a function of frames and the steps in each, which gives the tip (frames, 3) in m."""
    mujoco.set_mju_user_warning(lambda text: None)  # a step that is too long shows in the tips
    model = chain(arm, setting)
    data = mujoco.MjData(model)

    def run(frames, steps):
        mujoco.mj_resetData(model, data)
        tips = np.empty((frames, 3))
        for tip in tips:
            mujoco.mj_step(model, data, steps)
            mujoco.mj_kinematics(model, data)
            tip[:] = data.site_xpos[0]
        return tips

    return run
