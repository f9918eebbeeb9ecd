"""Load cells, orientations and IMUs in the predictor, and what their loss means for the arm."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sensed_arm import ALL, SensedArm, sensed_model
from support import SECOND

from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.controller.interlock import Interlock
from softbot_models.pipeline.controller.settings import ControllerSettings
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor, PredictorSettings
from softbot_models.pipeline.state import Mode, Sight
from softbot_models.pipeline.status import Reason

IMUS, CELLS, NONE = ("imu1", "imu2"), ("load_cells",), ()


class Nodes:
    """The predictor, the monitor and the controller's interlock, fed by the arm."""

    def __init__(self, **settings):
        self.arm, model = SensedArm(), sensed_model()
        self.predictor = Predictor(model, PredictorSettings(**settings))
        self.monitor = Monitor(model, MonitorSettings(start_at_rest=True, force_limit=1e4))
        self.interlock = Interlock(model, ControllerSettings(watchdog=3600))

    def run(self, seconds, names, fault=lambda sample: sample):
        """Return the causes for which the controller would have held."""
        holds = set()
        for _ in range(round(100 * seconds)):
            *measured, inputs = self.arm.step(names)
            for sample in map(fault, measured):
                self.predictor.measure(sample.topic, sample.stamp, sample.values, sample.frame_id)
            self.state = self.predictor.push(stamp := inputs.stamp, inputs.values)
            self.interlock.add_state(self.state)
            self.status = self.monitor.judge(stamp, self.state, stamp)[-1]
            self.interlock.add_status(self.status)
            holds.add((hold := self.interlock.hold(stamp)) and hold.cause)
        return holds - {None}

    def set(self, **values):
        self.predictor.settings = self.predictor.settings.changed(values)

    @property
    def health(self):
        return self.predictor.health("")

    def having(self, status):
        return tuple(n for n in ALL if self.health.values[f"sensor {n}"].startswith(status))


def only(name, change):
    return lambda sample: sample._replace(**change(sample)) if sample.topic == name else sample


@pytest.mark.parametrize("names", [IMUS, CELLS, ("orientations",), ALL])
def test_any_sensors_watch_and_the_loss_of_all_is_a_stop(names):
    nodes = Nodes()
    assert not nodes.run(0.6, names)
    assert nodes.state.mode == Mode.CORRECTED and nodes.state.load.all_clear
    assert nodes.having("in use") == names and nodes.health.level == Level.OK
    assert bool(nodes.health.values["blind spots"]) == ("markers" not in names)
    nodes.run(0.6, NONE)
    assert nodes.run(0.1, NONE) == {"MARKERS"} and nodes.state.mode != Mode.CORRECTED
    assert (nodes.status.level, nodes.status.reason) == (Level.WARN, Reason.MARKERS)
    assert all(name in nodes.status.message for name in names)
    assert ("markers" in nodes.status.message) == ("markers" in names)
    nodes.run(0.6, names)
    assert not nodes.run(0.1, names)


@pytest.mark.parametrize("left", [IMUS, CELLS])
def test_the_loss_of_some_is_named_and_is_no_stop(left):
    nodes = Nodes()
    assert not nodes.run(0.5, ALL) | nodes.run(1.2, left)
    lost = tuple(name for name in ALL if name not in left)
    assert nodes.having("silent") == lost and nodes.health.level == Level.WARN
    assert all(name in nodes.health.message for name in lost)
    nodes.set(sensors_off=lost)
    assert not nodes.run(0.1, left) and nodes.health.level == Level.OK


def test_markers_on_another_clock_are_no_stop_while_imus_watch():
    nodes, ahead = Nodes(), only("markers", lambda s: {"stamp": s.stamp + SECOND})
    assert not nodes.run(0.8, ("markers", *IMUS), ahead)
    assert nodes.having("set aside") == ("markers",) and "ahead" in nodes.health.message


@pytest.mark.parametrize("others", [IMUS, ALL[2:]])
def test_moved_cameras_are_named_and_the_others_go_on(others):
    nodes, names = Nodes(), ("markers", *others)
    moved = only("markers", lambda s: {"values": [value + 0.03 for value in s.values]})
    nodes.run(0.5, names)
    nodes.run(0.8, names, moved)
    assert not nodes.run(0.2, names, moved) and "softbot align" in nodes.health.message
    assert nodes.health.level == Level.WARN


@pytest.mark.parametrize(("others", "holds"), [(NONE, {"MARKERS"}), (("markers",), set())])
def test_frozen_load_cells_stop_the_arm_only_if_nothing_else_watches(others, holds):
    nodes, names, first = Nodes(), (*CELLS, *others), {}
    frozen = only("load_cells", lambda s: {"values": first.setdefault("values", s.values)})
    nodes.run(0.6, names)
    nodes.run(1.0, names, frozen)
    assert nodes.run(0.1, names, frozen) == holds and "frozen" in nodes.health.message


@pytest.mark.parametrize(("names", "holds"), [(CELLS, {"RESTARTED"}), (IMUS, set())])
def test_load_cells_alone_do_not_pin_the_motion_after_a_restart(names, holds):
    nodes = Nodes()
    nodes.run(0.1, names)
    nodes.arm.samples(0.6)
    nodes.run(1.3, names)
    assert nodes.arm.model.settling_time > 1.4 and nodes.run(0.1, names) == holds


def test_turning_the_cameras_off_leaves_the_others_on_and_needed():
    nodes = Nodes(use_markers=False)
    nodes.run(0.5, ALL)
    assert nodes.having("off") == ALL[:2] and nodes.having("in use") == ALL[2:]
    nodes.run(0.6, NONE)
    nodes.predictor = Predictor(nodes.arm.model, nodes.predictor.settings)
    nodes.monitor.restarts.requested(0)
    nodes.run(0.1, NONE)
    assert Sight.of(nodes.status.message) is Sight.LOST and not nodes.interlock.watched
    nodes.set(sensors_off="load_cells, imu1, imu2")
    nodes.run(0.1, NONE)
    assert Sight.of(nodes.status.message) is Sight.OFF and nodes.interlock.watched


def test_sensors_that_never_spoke_need_not_be_turned_off():
    nodes = Nodes()
    nodes.run(0.4, ["markers"])
    assert "MARKERS" in nodes.run(0.6, NONE)
    nodes.set(use_markers=False)
    assert not nodes.run(0.1, NONE)


def test_a_touch_stands_when_the_sensors_that_showed_it_are_lost():
    nodes = Nodes()
    nodes.run(0.4, IMUS)
    nodes.run(0.6, NONE)
    touch = Load(True, True, Cause.TOUCH, force=np.array([0.1, 0, 0]), message="a touch")
    nodes.predictor._loss.revert(touch)
    assert nodes.run(0.3, NONE) == {"TOUCH"} and not nodes.state.load.watched


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("imu2", lambda s: {"values": s.values[:3]}, "3 values, not 4"),
        ("orientations", lambda s: {"values": s.values[:-1]}, "15 values, not 16"),
        ("load_cells", lambda s: {"values": []}, "0 values, not 6"),
        ("imu2", lambda s: {"values": [1e300] * 4}, "norm"),
        ("imu2", lambda s: {"stamp": 0}, "behind"),
        ("load_cells", lambda s: {"stamp": s.stamp - 7 * SECOND // 10}, "behind"),
        ("load_cells", lambda s: {"stamp": s.stamp + SECOND}, "ahead"),
        ("imu2", lambda s: {"stamp": s.stamp + 10**9 * SECOND}, "ahead"),
    ],
)
def test_bad_messages_are_named_and_the_others_go_on(name, change, words):
    nodes = Nodes()
    assert not nodes.run(0.4, {name, "markers"}, only(name, change))
    assert nodes.having("set aside") == (name,) and words in nodes.health.message
    assert nodes.health.values[f"{name} messages dropped"] > 0 and nodes.state.load.all_clear


def test_the_only_sensor_on_another_clock_is_a_stop():
    ahead = only("imu2", lambda s: {"stamp": s.stamp + SECOND})
    assert Nodes().run(0.4, ["imu2"], ahead) == {"MARKERS"}


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0])
def test_quaternions_without_a_value_correct_nothing(value):
    nodes = Nodes()
    nodes.run(0.2, ["orientations", *IMUS], lambda s: s._replace(values=[value] * len(s.values)))
    assert nodes.state.mode != Mode.CORRECTED and np.isfinite(nodes.state.positions).all()


def test_a_sensor_that_the_model_lacks_is_told_of_once():
    nodes = Nodes()
    nodes.run(0.2, IMUS, only("imu1", lambda _: {"topic": "imu7"}))
    assert nodes.health.level == Level.OK and nodes.health.message.count("imu7") == 1
    with pytest.raises(InputError, match="loadcells"):
        nodes.set(sensors_off=["loadcells"])


def test_the_sensors_go_on_after_a_restart():
    nodes = Nodes()
    nodes.run(0.2, IMUS)
    nodes.predictor.reset()
    nodes.run(0.2, IMUS)
    assert nodes.state.reset_count == 1 and nodes.having("in use") == IMUS
    assert not any(intake.tally.refused for intake in nodes.predictor.intakes.values())


@pytest.mark.parametrize("capture_frame", ["", "base_link"])
def test_orientations_follow_their_markers_through_tf(capture_frame):
    turn, place = Rotation.from_rotvec([0.4, -1.0, 0.7]), np.array([1.0, 2.0, 0.5])

    def in_the_room(sample):
        if sample.topic == "markers":
            values = 1e3 * (turn.apply(np.reshape(sample.values, (-1, 3))) + place)
        else:
            values = (turn * Rotation.from_quat(np.reshape(sample.values, (-1, 4)))).as_quat()
        return sample._replace(values=values.ravel().tolist(), frame_id="room")

    plain, moved = Nodes(), Nodes(marker_scale=1e-3, capture_frame=capture_frame)
    moved.predictor.transforms.add("room", "base_link", 0, [*place, *turn.as_quat()], True)
    plain.run(0.3, ALL[:2])
    moved.run(0.3, ALL[:2], in_the_room)
    assert moved.having("in use") == ALL[:2]
    assert moved.state.positions == pytest.approx(plain.state.positions, abs=1e-7)


def test_the_clauses_of_released_nodes_are_still_read():
    assert Sight.of("a touch; new markers are overdue") is Sight.OVERDUE
    assert Sight.of("the markers are turned off, so a touch would not be seen") is Sight.OFF
    again = Sight.LOST.added_to("a touch; new markers are overdue", sensed_model())
    assert Sight.of(again) is Sight.LOST and "markers" not in again
