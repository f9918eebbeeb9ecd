"""Random targets on the arms with the faults of hardware, with no parameter set but the model.

Give the number of targets for each seed of each arm, if not 20. MODELS names a folder that keeps
the fitted models.
"""

import sys
from typing import NamedTuple

import numpy as np
from common import show
from control_support import PERIOD
from fitted import LEVELS, PLANTS, plant_model, seeds
from hardware_loop import HardwareLoop
from plant_support import hardware_arm

from softbot_models.backbone.identification.excitation import excitation
from softbot_models.pipeline.monitor.settings import MonitorSettings

RAMP, REST = 60, 100  # periods in which the arm goes to a pose, and rests there
STAY, LONGEST = 0.3, 15.0  # s after a goal's end, and for a goal
END_STOP = 0.005  # of a motor's range


class Move(NamedTuple):
    """Misses are in m, and the RMS over STAY from the goal's end."""

    success: bool
    message: str
    seconds: float
    estimated: float
    true: float  # across the arm, for one section
    tension: float  # N, the greatest true sum
    room: float  # the least share of its range between a motor and its end
    holds: list


def true_targets(arm, kind, seed, count):
    """Return the true tips (count, 3) at rest in poses of a script that no fit has seen."""
    plant, rng = hardware_arm().Plant(seed, kind, age=240), np.random.default_rng(seed)
    poses = rng.choice(
        excitation(arm, 300, seed=100 + seed, **LEVELS[kind]).inputs[300:-300], count
    )
    shares = np.sin(np.pi / 2 * np.arange(1, RAMP + 1) / RAMP) ** 2
    last, tips = 0 * poses[0], []
    for pose in poses:
        for share in shares:
            plant.step(last + share * (pose - last))
        plant.step(last := pose, REST * PERIOD)
        tips.append(plant.tip @ plant.base)
    return np.array(tips)


def move(loop, target):
    plant, controller, began = loop.plant, loop.supervisor.controller, loop.plant.time
    axes, (low, high) = 2 + plant.design.motors, loop.model.input_range
    loop.holds.clear()
    outcomes, rows, ended = loop.send(target), [], None
    while ended is None or plant.time < ended + STAY:
        loop.run(PERIOD)
        if ended is None and (outcomes or plant.time > began + LONGEST):
            ended = plant.time
        true = np.linalg.norm((plant.tip @ plant.base - target)[:axes])
        room = (np.minimum(loop.command - low, high - loop.command) / (high - low)).min()
        rows.append((controller.progress.distance, true, plant.tensions.sum(), room))
    table = np.array(rows)
    estimated, true = np.sqrt(np.mean(table[-round(STAY / PERIOD) :, :2] ** 2, axis=0))
    tension, room = table[:, 2].max(), table[:, 3].min() if plant.design.motors else 1.0
    success, message = outcomes[0][:2] if outcomes else (False, "it did not end")
    return Move(success, message, ended - began, estimated, true, tension, room, loop.holds[:1])


def moves(model, kind, seed, targets, sensors=("markers",)):
    limit = MonitorSettings().force_limit
    loop = HardwareLoop(model, kind, seed, force_limit=limit, sensors=sensors)
    loop.enable()
    for number, target in enumerate(targets, 1):
        each = move(loop, target)
        if each.holds or not each.success:
            print(f"target {number}: {each.message}", *each.holds, sep="; ", file=sys.stderr)
            loop.enable()  # so that one stop does not count for all later targets
        yield each


def summary(done):
    def spread(name, scale, unit):
        values = scale * np.array([getattr(each, name) for each in done])
        return f"{np.median(values):.1f}, {values.max():.1f} {unit}"

    return {
        "goals that succeed": f"{sum(each.success for each in done)} of {len(done)}",
        "true tips within 2 mm": sum(each.true <= 0.002 for each in done),
        "moves with a hold or a stop": sum(bool(each.holds) for each in done),
        "moves to an end stop": sum(each.room < END_STOP for each in done),
        "estimated miss: median, greatest": spread("estimated", 1e3, "mm"),
        "true miss": spread("true", 1e3, "mm"),
        "time": spread("seconds", 1, "s"),
        "peak of the summed tension": spread("tension", 1, "N"),
    }


def main(count=20):
    columns = {}
    for kind in PLANTS:
        done = []
        for seed in seeds(range(1, 6)):
            model = plant_model(kind, seed)
            done += moves(model, kind, seed, true_targets(model.arm, kind, seed, count))
            print(kind, seed, summary(done[-count:]), file=sys.stderr, flush=True)
        columns[kind] = summary(done)
    rows = [(name, *(column[name] for column in columns.values())) for name in columns["A"]]
    show("Random targets under default limits", [("", "tension drive", "motors"), *rows])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
