"""What follows from a state's load. The loads are made by hand, so the estimator has no part."""

import json
import math

import numpy as np
import pytest
from support import ROOT, SECOND, STEP

from softbot_models.backbone import CorrectedStream, load_model
from softbot_models.backbone.estimation.load import Cause, Load
from softbot_models.contact.alarm import Level
from softbot_models.pipeline.load_stream import LOST, LoadInbox, LoadSchedule
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.pipeline.state import Mode
from softbot_models.pipeline.status import Reason
from softbot_models.recordings import Episode, write_csv

QUIET = Load(watched=True, message="nothing touches the arm")
SLACK = [0.0, 0.0, 0.0]


def touch(newtons, cause=Cause.TOUCH, **more):
    force = np.full(3, np.nan) if math.isnan(newtons) else np.array([0, newtons, 0.0])
    return Load(True, True, cause, force=force, message="what it saw", **more)


def states_of(model, loads, step=STEP, **changes):
    rest = Predictor(model).push(SECOND, SLACK)._replace(**changes)
    return [rest._replace(stamp=SECOND + k * step, load=load) for k, load in enumerate(loads)]


def verdicts(model, states, **settings):
    monitor = Monitor(model, MonitorSettings(start_at_rest=True, **settings))
    return [monitor.judge(state.stamp, state, state.stamp)[-1] for state in states]


@pytest.mark.parametrize(
    ("load", "level", "reason", "scale"),
    [
        (QUIET, Level.OK, Reason.NONE, 1),
        (touch(0.2), Level.WARN, Reason.TOUCH, 0.4),
        (touch(0.8, Cause.UNKNOWN), Level.WARN, Reason.TOUCH, 0.1),
        (touch(1.0), Level.ERROR, Reason.TOUCH, 0),
        (touch(math.inf), Level.ERROR, Reason.TOUCH, 0),
        (touch(0.1, Cause.PAYLOAD), Level.WARN, Reason.PAYLOAD, 0.45),
        (touch(0.0, Cause.TENDON), Level.ERROR, Reason.TENDON_FAULT, 0),
        (touch(math.nan, disagreement=0.01), Level.WARN, Reason.TOUCH, 0.4),
        (touch(math.nan, disagreement=0.06), Level.ERROR, Reason.TOUCH, 0),
        (touch(math.nan), Level.WARN, Reason.TOUCH, 0.5),
        (Load(cause=Cause.MARKERS, disagreement=1.0), Level.WARN, Reason.MARKERS, 0.5),
        (Load(cause=Cause.UNKNOWN), Level.WARN, Reason.UNEXPLAINED, 0.5),
        (LOST, Level.WARN, Reason.NO_LOAD, 0.5),
    ],
)
def test_each_load_has_its_level_reason_and_speed_scale(model, load, level, reason, scale):
    (status,) = verdicts(model, states_of(model, [load]))
    assert (status.level, status.reason) == (level, reason)
    assert status.forces.speed_scale == pytest.approx(scale)
    assert (load.message in status.message) == (level != Level.OK)


def test_a_touchs_error_releases_late_or_is_held(model):
    states = states_of(model, [touch(0.3), touch(0.19), *[touch(0.1)] * 10, *[QUIET] * 20])
    levels = [status.level for status in verdicts(model, states, touch_limit=0.2)]
    assert levels == [Level.ERROR] * 21 + [Level.OK] * 11
    assert verdicts(model, states, touch_limit=0.2, hold_error=True)[-1].reason == Reason.HELD


def test_a_light_touch_does_not_hide_a_fast_arm(model):
    (status,) = verdicts(model, states_of(model, [touch(0.1)], velocities=np.ones((21, 3)) * 3))
    assert (status.level, status.reason) == (Level.ERROR, Reason.OVER_LIMIT)
    assert "what it saw" in status.message


@pytest.mark.parametrize(
    ("file", "force"), [("resource/reference_arm.npz", 3.0), ("test/formats/model_1.npz", 0.2)]
)
def test_the_energy_that_a_push_has_stored_counts(file, force):
    model = load_model(ROOT / file)
    inputs, layout = np.zeros(3), model.readout.layout
    rest = model.system.rest(inputs[None])[0]
    state = rest.copy()
    for _ in range(600):
        state[layout.inputs.stop] = force  # the first unknown one: in N on a tendon, or in rad
        state = model.system.step(state, inputs)[0]
    moved = np.linalg.norm(model.readout.tip(state) - model.readout.tip(rest))
    spring = 0.5 * 3 * model.arm.bending_stiffness / model.arm.length**3 * moved**2
    assert moved > 0.01 and 1 < model.energy.free_energy(state, inputs) / spring < 3


def test_known_and_weighed_payloads_count_and_a_bad_one_is_refused(model):
    moving = {"velocities": np.tile([0.1, 0, 0], (21, 1))}
    bare, weighed = states_of(model, [QUIET, touch(0.2, Cause.PAYLOAD, payload=0.02)], **moving)
    known = bare._replace(state=model.with_payload(0.02).system.rest(np.zeros((1, 3)))[0])
    first, *laden = (status.forces for status in verdicts(model, [bare, known, weighed]))
    for forces in laden:
        assert forces.kinetic_energy - first.kinetic_energy == pytest.approx(1e-4)
        assert forces.free_energy < 1e-9
    measures = Monitor(model).measure([bare, known, bare])
    assert [m.energy.masses.sum() - model.arm.mass for m in measures] == pytest.approx([0, 0.02, 0])
    known.state[model.readout.layout.payload] = -1
    assert Monitor(model).measure([bare, known], trusted=False) == [None, None]
    (status,) = verdicts(model, [known])
    assert status.reason == Reason.INVALID_INPUT and "payload" in status.message


def test_a_row_without_a_rest_does_not_spoil_its_batch(model):
    states, inputs = (
        model.system.rest(np.zeros((3, 3))),
        np.array([[9, 0, 0], [math.nan] * 3, [0, 4, 0]]),
    )
    free = model.energy.free_energy(states, inputs)
    alone = [model.energy.free_energy(states[row], inputs[row]) for row in (0, 2)]
    assert math.isnan(free[1]) and free[::2] == pytest.approx(alone, rel=1e-9)


@pytest.mark.parametrize("ahead", [False, True])
@pytest.mark.parametrize(("step", "count"), [(STEP, 90), (STEP // 10, 38)])
def test_the_monitor_finds_each_states_load_though_quiet_ones_are_left_out(
    model, step, count, ahead
):
    loads = [*[QUIET] * 30, *(touch(0.01 * k) for k in range(30)), *[QUIET] * 30]
    states = states_of(model, loads, step, mode=Mode.CORRECTED) * 2  # two passes of a loop
    schedule, inbox = LoadSchedule(), LoadInbox()
    sent = [schedule.sends(state) for state in states]
    assert sum(sent) == 2 * count
    for state, send in zip(states, sent, strict=True):
        if send and ahead:
            inbox.add(state.stamp, state.load)
    for state, send in zip(states, sent, strict=True):
        if send and not ahead:
            inbox.add(state.stamp, state.load)
        assert not inbox.awaits(state, False)
        assert inbox.joined(state._replace(load=LOST)).load is state.load


def test_a_load_that_is_overdue_never_reads_as_all_clear(model):
    states, inbox = states_of(model, [QUIET] * 5, mode=Mode.CORRECTED), LoadInbox()
    inbox.add(states[0].stamp, QUIET)
    assert inbox.joined(states[0]).load is QUIET
    assert inbox.awaits(states[1], False) and inbox.joined(states[1]).load is LOST
    assert not inbox.joined(states[2]._replace(mode=Mode.FREE_RUNNING)).load.cause
    inbox.add(states[2].stamp, touch(0, Cause.TENDON))  # after its state
    late = inbox.joined(states[3]._replace(mode=Mode.FREE_RUNNING)).load
    assert late.cause == Cause.TENDON and "overdue" in late.message


def test_replay_lists_the_touches_and_expects_them_again(softbot, monkeypatch):
    def script(newtons):
        loads = {k: touch(newtons + 0.01 * k, arc_length=0.3) for k in (10, 11, 12)}
        loads[9] = touch(math.nan, Cause.UNKNOWN)
        loads[29] = touch(math.nan, Cause.TENDON)
        load = property(lambda self: loads.get((self.stamp - self.start) // STEP, QUIET))
        monkeypatch.setattr(CorrectedStream, "load", load)

    write_csv([Episode.from_rows(1 + np.arange(30) / 100, np.zeros((30, 3)))], "in.csv")
    script(0.1)
    first, last = json.loads(softbot("replay", "in.csv", "--json", "-o", "expected")[1])["touches"]
    assert first.pop("force") == pytest.approx([0, 0.21, 0])
    assert first == {"start": 0.09, "end": 0.13, "arc_length": 0.3, "cause": "touch"}
    assert (last["force"], last["arc_length"], last["cause"]) == ([None] * 3, None, "tendon")
    status, text, _ = softbot("replay", "in.csv", "--expect", "expected")
    assert status == 0 and "0.210 N" in text and "force not known" in text
    script(0.2)
    status, text, _ = softbot("replay", "in.csv", "--expect", "expected")
    assert status == 1 and "external_load at" in text
