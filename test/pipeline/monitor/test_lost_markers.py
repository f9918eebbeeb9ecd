"""No OK without a watch: the whole loop on a simulated arm whose markers go missing."""

from collections import deque

import numpy as np
import pytest
from support import SECOND, STEP

from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.controller.goal_keeper import Goal
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.controller.supervisor import Supervisor
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.simulator.simulated_arm import SimulatedArm, SimulatorSettings
from softbot_models.pipeline.state import Sight
from softbot_models.pipeline.status import Reason

FAR = np.array([-0.031, 0.08, 0.4902])
SAFE_SPEED = 0.6  # m/s
HAND = 30.0, 0.3  # N/m and N s/m
FINE, LOST = (Level.OK, Reason.NONE), (Level.WARN, Reason.MARKERS)
SNAPPED = (Level.ERROR, Reason.TENDON_FAULT)


def hiding(rows):
    def cameras(sightings):
        stamp, markers = sightings[-1]
        markers = markers.copy()
        markers[rows] = np.nan
        return stamp, markers

    return cameras


def frozen():
    first = []

    def cameras(sightings):
        first[:] = first or [sightings[-1][1]]
        return sightings[-1][0], first[0]

    return cameras


def clear_view(sightings):
    return sightings[-1]


def silent(sightings):
    return None


#: Each makes a function from the sightings so far to the one that is delivered now.
LOSSES = {
    "silent": lambda: silent,
    "hidden": lambda: hiding(slice(None)),
    "late": lambda: lambda sightings: sightings[0],
    "frozen": frozen,
    "outer half": lambda: hiding(slice(2, None)),
}


class Loop:
    """Arm, predictor, monitor and an enabled controller in lockstep, with a hand and cameras."""

    def __init__(self, model, cameras=clear_view):
        self.model, self.cameras = model, cameras
        self.arm = SimulatedArm(model.arm, SimulatorSettings(marker_noise=1e-4))
        self.predictor = Predictor(model)
        self.monitor = Monitor(model, MonitorSettings(start_at_rest=True))
        self.supervisor = Supervisor(model, ControllerSettings(watchdog=3600))
        self.now, self.sightings, self.tips = SECOND, deque(maxlen=61), []
        self.command, self.intact, self.grip = np.zeros(3), np.ones(3), None
        self.outcomes, self.holds = [], 0
        self.run(0.6)
        self.supervisor.enable(True)

    def run(self, seconds):
        """Return the set of the monitor's verdicts."""
        verdicts = set()
        for _ in range(round(100 * seconds)):
            self.now += STEP
            self.arm.command(self.command * self.intact)
            if self.grip is not None:
                velocity = (self.tips[-1] - self.tips[-2]) * 100
                force = HAND[0] * (self.grip - self.tips[-1]) - HAND[1] * velocity
                self.arm.push([*force[:2], 0], self.model.arm.length, 0.01)
            ((stamp, _, markers),) = self.arm.advance(self.now)
            self.tips.append(markers[-1])
            self.sightings.append((stamp, markers))
            if seen := self.cameras(self.sightings):
                self.predictor.observe(seen[0], seen[1].ravel().tolist())
            state = self.predictor.push(stamp, self.command.tolist())
            command = self.supervisor.on_state(state, stamp)
            self.command = self.command if command is None else command
            self.status = self.monitor.judge(stamp, state, stamp)[-1]
            self.supervisor.on_status(self.status)
            self.holds += bool(self.supervisor.enabled and self.supervisor.hold(stamp))
            verdicts.add((self.status.level, self.status.reason))
        return verdicts

    def go(self, target=FAR):
        goal = Goal([[*target, 0, 0, 0, 1]], on_end=self.outcomes.append)
        self.supervisor.add_goal(goal, self.now)

    def restart(self, *nodes):
        if "predictor" in nodes:
            self.predictor = Predictor(self.model)
        if "monitor" in nodes:
            self.monitor = Monitor(self.model)

    def turn_markers_off(self):
        self.predictor.settings = self.predictor.settings.changed({"use_markers": False})

    def snap(self):
        """Break the tendon that pulls most, unknown to its load cell, and then hide the markers."""
        self.go()
        self.run(1.2)
        self.intact[self.command.argmax()] = 0
        self.run(1.5)
        self.cameras = silent
        assert (self.status.level, self.status.reason) in (
            SNAPPED,
            (Level.ERROR, Reason.OVER_LIMIT),
        )

    @property
    def top_speed(self):
        return 100 * np.linalg.norm(np.diff(self.tips, axis=0), axis=1).max()

    @property
    def watched(self):
        return self.supervisor.interlock.watched


@pytest.mark.parametrize("seen_for", [0, 0.3])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_hand_stops_the_tip_and_the_markers_are_lost(model, loss, seen_for):
    loop = Loop(model)
    loop.go(3 * FAR - [0, 0, 1.0])
    loop.run(0.3)
    loop.grip = loop.tips[-1]
    loop.run(seen_for)
    loop.cameras = LOSSES[loss]()
    loop.run(0.6)
    held = loop.command
    verdicts = loop.run(1.5)
    loop.grip = None
    verdicts |= loop.run(0.5)
    assert min(verdicts)[0] >= Level.WARN and not loop.watched
    assert (loop.command == held).all() and not loop.outcomes
    assert loop.top_speed < SAFE_SPEED


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_warns_until_the_markers_are_back(model, loss):
    loop = Loop(model)
    loop.go()
    loop.run(0.2)
    loop.cameras = LOSSES[loss]()
    loop.run(0.6)
    assert loop.run(0.8) == {LOST} and not loop.outcomes and not loop.watched
    loop.cameras = clear_view
    loop.run(2)
    assert loop.run(0.1) == {FINE} and loop.watched and loop.outcomes[0].success


def test_markers_that_return_to_a_hand_give_no_ok_in_between(model):
    loop = Loop(model)
    loop.go()
    loop.run(0.2)
    loop.grip, loop.cameras = loop.tips[-1], silent
    loop.run(2)
    loop.cameras = clear_view
    assert FINE not in loop.run(1) and loop.status.reason == Reason.TOUCH


def test_the_other_markers_show_a_hand_that_hides_the_tips(model):
    loop = Loop(model)
    loop.go()
    loop.run(0.2)
    loop.grip, loop.cameras = loop.tips[-1], hiding(slice(-1, None))
    loop.run(0.2)
    assert loop.run(1) == {(Level.WARN, Reason.TOUCH)} and not loop.outcomes


@pytest.mark.parametrize(("moving", "seconds"), [(True, 0.06), (False, 0.45)])
def test_a_brief_occlusion_costs_nothing(model, moving, seconds):
    loop = Loop(model)
    loop.go()
    loop.run(0.25 if moving else 1.2)
    loop.cameras = silent
    verdicts = loop.run(seconds)
    loop.cameras = clear_view
    assert verdicts | loop.run(1) == {FINE} and not loop.holds and loop.outcomes[0].success


@pytest.mark.parametrize(("every", "delay"), [(3, 0), (10, 0), (1, 30), (10, 30)])
def test_markers_that_are_always_slow_or_late_are_no_loss(model, every, delay):
    def cameras(sightings):
        due = len(sightings) > delay and sightings[-1][0] // STEP % every == 0
        return sightings[-1 - delay] if due else None

    loop = Loop(model, cameras)
    loop.run(0.5)
    loop.go()
    assert loop.run(1.5) == {FINE} and not loop.holds and loop.outcomes[0].success


def test_an_arm_that_never_had_markers_needs_none(model):
    loop = Loop(model, silent)
    loop.go()
    assert loop.run(1.5) == {FINE} and loop.watched and loop.outcomes[0].success


@pytest.mark.parametrize("nodes", [(), ("predictor",), ("monitor",), ("predictor", "monitor")])
def test_a_loss_outlasts_restarts_and_ends_when_markers_are_turned_off(model, nodes):
    loop = Loop(model)
    loop.cameras = silent
    loop.run(0.6)
    loop.go()
    loop.run(0.1)
    held = loop.command
    loop.restart(*nodes)
    verdicts = loop.run(model.settling_time + 0.5)
    assert (loop.command == held).all() and not loop.watched and not loop.outcomes
    assert len(nodes) == 2 or (FINE not in verdicts and LOST in verdicts)
    loop.turn_markers_off()
    assert loop.run(1.5) == {FINE} and loop.watched and loop.outcomes[0].success


@pytest.mark.parametrize("nodes", [(), ("predictor",), ("monitor",)])
def test_a_snapped_tendon_stays_an_error_until_a_reset(model, nodes):
    loop = Loop(model)
    loop.snap()
    held, verdicts = loop.command, loop.run(1.2)
    loop.restart(*nodes)
    verdicts |= loop.run(model.settling_time + 0.2)
    loop.turn_markers_off()
    assert loop.run(0.1) == {SNAPPED} and {level for level, _ in verdicts} == {Level.ERROR}
    assert (loop.command == held).all()
    assert loop.monitor.reset() and loop.run(0.1) == {FINE}


@pytest.mark.parametrize("loss", LOSSES)
def test_no_kind_of_loss_clears_a_snapped_tendon(model, loss):
    loop = Loop(model)
    loop.snap()
    loop.cameras = LOSSES[loss]()
    assert {level for level, _ in loop.run(2)} == {Level.ERROR}
    assert loop.predictor.latest.load.touched and not loop.predictor.latest.load.watched


@pytest.mark.parametrize("node", ["predictor", "monitor"])
def test_a_reset_clears_the_fault_but_not_the_loss(model, node):
    loop = Loop(model)
    loop.snap()
    loop.run(3)
    getattr(loop, node).reset()
    if node == "predictor":
        loop.monitor.restarts.requested(loop.predictor.reset_count)
    assert loop.run(0.3) == {LOST}


def test_a_payload_that_stands_does_not_hide_the_loss(model):
    monitor, rest = (
        Monitor(model, MonitorSettings(start_at_rest=True)),
        Predictor(model).push(0, [0] * 3),
    )
    weight = np.array([0, 0, 0.1])
    load = Load(False, True, Cause.PAYLOAD, force=weight, payload=0.01, message=Sight.LOST.value)
    (status,) = monitor.judge(0, rest._replace(load=load), 0)
    assert (status.level, status.reason) == LOST


def test_markers_clear_a_touch_that_stood(model):
    loop = Loop(model)
    loop.arm.push([0, 0.05, 0], 0.5, 1.0)
    loop.run(0.5)
    loop.cameras = silent
    assert loop.run(2) == {(Level.WARN, Reason.TOUCH)}
    loop.cameras = clear_view
    loop.run(1.5)
    assert loop.run(0.1) == {FINE}


def test_predictor_and_monitor_restart_together_in_mid_swing(model):
    loop = Loop(model, silent)
    loop.supervisor.enable(False)
    loop.command = np.array([20.0, 0, 0])
    loop.run(0.25)
    loop.restart("predictor", "monitor")
    loop.run(0.01)
    loop.supervisor.enable(True)
    loop.go()
    assert loop.run(model.settling_time - 0.05) == {(Level.WARN, Reason.RESTARTED)}
    assert loop.status.forces.speed_scale == 0 and loop.command.tolist() == [20, 0, 0]
    loop.tips = loop.tips[-2:]
    loop.run(0.1)
    assert loop.run(1) <= {FINE} and loop.top_speed < SAFE_SPEED


def test_a_hand_that_passes_for_a_payload_is_not_pulled_against(model):
    loop = Loop(model)
    loop.go([0.06, 0, 0.495])
    loop.run(0.25)
    loop.grip = loop.tips[-1]
    assert (Level.WARN, Reason.PAYLOAD) in loop.run(3)
    loop.grip = None
    loop.run(2.5)
    assert loop.top_speed < SAFE_SPEED and loop.outcomes[0].success


def test_a_payload_that_markers_have_weighed_is_carried_to_the_target(model):
    loop = Loop(model)
    loop.arm.push([-0.1, 0, 0], model.arm.length, 60)
    loop.run(3)
    loop.go([0.03, 0.06, 0.495])
    assert loop.run(1.8) == {(Level.WARN, Reason.PAYLOAD)} and loop.outcomes[0].success
