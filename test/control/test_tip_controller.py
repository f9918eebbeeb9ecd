"""The controller as a plain class, in a loop with the simulated arm and the predictor."""

from collections import deque
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from control_support import PERIOD, ClosedLoop, rms
from rod_support import arm_of, inputs_of, plain_model, tuned_model
from support import ROOT

from softbot_models.backbone import load_model, planning
from softbot_models.common import InputError
from softbot_models.contact.alarm import Level
from softbot_models.control import ControlOptions, OscillationError, TipController
from softbot_models.pipeline.simulator.demo_scene import demo_scene
from softbot_models.rod import load_arm

BENT = np.array([12.0, 4.0, 1.0])


@pytest.fixture
def closed(arm, model):
    def make(start=1.0, **options):
        loop = ClosedLoop(arm, model.for_markers(5), start, **options)
        loop.run(0.35)
        return loop

    return make


def reach(loop, goal, seconds=1.6, direction=None):
    """Return the record of a move, and the distance in mm of the mean tip at its end."""
    loop.controller.go_to(goal, direction)
    record = loop.run(seconds)
    return record, 1e3 * np.linalg.norm(record.tips[-len(record.tips) // 5 :].mean(axis=0) - goal)


@pytest.mark.parametrize("lag", [0.0, 0.03])
def test_it_follows_a_fast_circle(closed, lag):
    loop = closed(lag=lag, drive_lag=lag)
    loop.controller.follow(*loop.circle(0.6, 2.2))
    assert rms(loop.run(2.6), 170) < 0.5 and not loop.controller.progress.finished
    loop.run(0.8)
    progress = loop.controller.progress
    assert progress.finished and progress.path_time == pytest.approx(2.19)
    assert progress.distance < 1e-3 and progress.rms_error < progress.max_error


@pytest.mark.parametrize(("periods", "most"), [([2], 0.7), ([0, 1], 1.5)])
def test_it_learns_that_commands_come_late_and_keeps_that_over_a_hold(closed, periods, most):
    loop, rng = closed(), np.random.default_rng(0)
    loop.lateness = lambda: rng.choice(periods)
    loop.controller.follow(*loop.circle(0.6, 2.5))
    assert rms(loop.run(2.9), 200) < most
    loop.controller.hold(loop.inputs)
    learnt = loop.controller.unstated_delay
    assert learnt > 0 and min(periods) - 0.2 < learnt / PERIOD < max(periods) + 0.2


def test_it_damps_a_swing(closed):
    loop = closed(5.0)
    goal = loop.swing(np.array([3.5, 0, 0]))
    misses = np.linalg.norm(reach(loop, goal, 0.8)[0].tips - goal, axis=1)
    assert misses[0] > 0.04 and misses[50:].max() < 1e-3


@pytest.mark.parametrize("period", [0.004, 0.05])
def test_it_copes_with_other_rates_of_states(closed, period):
    loop = closed(period=period)
    assert reach(loop, loop.rest_tip(BENT)[0])[1] < 0.4


def test_spells_of_lost_states_do_not_start_the_plan_anew(closed):
    loop, arrives = closed(), cycle([True] * 20 + [False, True] * 6)
    loop.decide = lambda state: loop.command(state) if next(arrives) else loop.queue[-1]
    loop.controller.follow(*loop.circle(0.6, 2.2))
    record, progress = loop.run(2.6), loop.controller.progress
    assert np.median(np.linalg.norm(record.tips - record.references, axis=1)[170:]) < 1e-3
    assert progress.path_time > 1.8 and progress.slowdown == 1 and loop.controller.calming == 1


def test_markers_leave_no_steady_error_on_another_arm_with_a_weak_drive(arm, model):
    loop = ClosedLoop(replace(arm, mass=1.03 * arm.mass), model.for_markers(5), 1.0)
    loop.drive_gain = 0.9
    assert reach(loop, loop.rest_tip(BENT)[0], 2.5)[1] < 0.2


@pytest.mark.slow
def test_a_released_model_serves_too(arm):
    released = load_model(ROOT / "test/formats/model_1.npz").for_markers(5)
    loop = ClosedLoop(arm, released, 1.0)
    assert reach(loop, loop.rest_tip(BENT)[0])[1] < 0.4


def test_a_model_from_data_alone_steers_its_own_tip(data_model):
    controller, system = TipController(data_model), data_model.system
    inputs = data_model.input_range.mean(axis=0)
    goal = data_model.readout.tip(system.rest(inputs[None] * [1.3, 0.8, 1, 1]))[0]
    state = system.rest(inputs[None])[0]
    controller.go_to(goal)
    for step in range(round(4 / controller.period)):
        command = controller.command(round(step * controller.period * 1e9), state, inputs)
        state, inputs = system.step(state, inputs)[0], command
    assert controller.progress.finished and controller.progress.distance < 5e-4


def test_commands_start_from_the_present_inputs_and_keep_every_limit(closed):
    loop = closed(0.0, max_inputs=[10], max_input_rate=15, pretension=2)
    assert not loop.run(0.1).commands.any()
    commands = reach(loop, loop.rest_tip(BENT)[0])[0].commands
    assert np.abs(np.diff(commands, axis=0, prepend=0)).max() <= 15 * PERIOD + 1e-12
    assert commands.max() <= 10 and commands.min() >= 0 and commands[-30:].min() >= 2
    assert commands[-1, 0] == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("goal", [[0.05, 0.05, 0.6], [0.0, 0.38, 0.36]])
def test_it_goes_to_the_nearest_point_of_a_target_out_of_reach(closed, model, goal):
    loop, nearest = closed(), planning.solve_tensions(model, goal, 1.0)
    tips = reach(loop, goal, 3.3)[0].tips
    assert np.linalg.norm(tips[-30:] - nearest.tip, axis=1).max() < 2e-3
    assert loop.controller.progress.out_of_reach == pytest.approx(nearest.distance, abs=1e-3)


def test_it_keeps_the_bound_under_a_low_limit(closed):
    loop, rng = closed(), np.random.default_rng(0)
    statuses = loop.watch(force_limit=15)
    tips = loop.random_moves(3, lambda: loop.rest_tip(rng.uniform(1, 15, 3))[0]).tips
    assert {status.level for status in statuses} == {Level.OK} and np.ptp(tips, axis=0).max() > 0.08


@pytest.mark.slow
def test_it_keeps_the_bound_under_a_low_limit_with_friction():
    kind, rng = "tension with friction", np.random.default_rng(0)
    loop = ClosedLoop(arm_of(kind), tuned_model(kind), 1.0)
    statuses = loop.watch(force_limit=30)
    loop.run(0.5)
    tips = loop.random_moves(4, lambda: loop.rest_tip(rng.uniform(1, 20, 3))[0]).tips
    assert {status.level for status in statuses} == {Level.OK} and np.ptp(tips, axis=0).max() > 0.2


def test_the_jolt_of_a_motors_step_counts_against_a_low_limit():
    loop = ClosedLoop(arm_of("motor"), plain_model("motor"), 0.001, noise=None)
    statuses = loop.watch(force_limit=15)
    tips = reach(loop, loop.rest_tip(inputs_of("motor")[100])[0])[0].tips
    assert max(status.forces.bound_force for status in statuses) < 0.71 * 15
    assert np.ptp(tips, axis=0).max() > 0.06


def test_it_obeys_a_speed_scale_and_brakes_when_told_to_stop(closed):
    loop = closed()
    controller = loop.controller
    loop.decide = lambda state: controller.command(state.stamp, state.state, state.inputs, 0.4)
    tips = reach(loop, loop.rest_tip(2 * BENT)[0], 0.9)[0].tips
    assert np.linalg.norm(tips[-1] - tips[-31]) / 0.3 == pytest.approx(0.1, rel=0.1)
    controller.stop()
    assert np.linalg.norm(loop.run(0.6).tips - tips[-1], axis=1).max() < 0.015
    assert controller.progress.finished and not controller.progress.out_of_reach


def test_a_path_goes_on_after_a_hold_without_a_jump(closed):
    loop = closed()
    loop.controller.follow(*loop.circle(0.3, 3))
    before, decide = loop.run(1.6).commands, loop.decide
    clock = loop.controller.progress.path_time
    loop.decide = lambda state: loop.controller.hold(state.inputs)
    assert np.all(loop.run(0.5).commands == before[-1])
    loop.decide = decide
    after = loop.run(1.2)
    assert np.abs(after.commands[0] - before[-1]).max() < 0.06 and rms(after, 80) < 1
    assert clock < loop.controller.progress.path_time < clock + 1.1


@pytest.mark.parametrize(("lag", "periods"), [(0.03, 0), (0.15, 0), (0, 5)])
def test_a_lag_that_nobody_stated_is_learnt_from_the_readings(closed, lag, periods):
    loop = closed(lag=lag)
    loop.lateness = lambda: periods
    assert rms(reach(loop, loop.rest_tip(BENT)[0], 2.5)[0], 200) < 0.5
    assert loop.controller.unstated_delay == pytest.approx(lag + periods * PERIOD, rel=0.2)
    assert loop.controller.calming == 1


def test_a_loop_that_rings_calms_down_and_goes_on(closed):
    loop, old = closed(), deque(maxlen=3)

    def on_an_old_state(state):
        old.append(state.state)
        return loop.command(state._replace(state=old[0]))

    loop.decide = on_an_old_state
    record = reach(loop, loop.rest_tip(BENT)[0], 4.0)[0]
    assert loop.controller.calming > 1 and rms(record, 350) < 1


def test_an_oscillation_that_calming_does_not_end_is_noticed_also_between_holds(closed):
    loop = closed()
    loop.lateness = lambda: 11
    loop.watch()
    with pytest.raises(OscillationError, match="drive_lag"):
        reach(loop, loop.rest_tip([15.0, 3.0, 1.0])[0], 12.0)


@pytest.mark.slow
def test_motors_reach_a_point_and_a_direction_with_taut_tendons(tmp_path):
    scene = demo_scene("two_sections", tmp_path)
    arm, model = load_arm(scene.arm), load_model(scene.model)
    loop = ClosedLoop(arm, model, 0.0, hold_direction=True)
    goal, direction = loop.rest_tip(1e-3 * np.array([4, -2, -1.6, -1, 2, 1]))
    assert loop.controller.can_hold_direction and reach(loop, goal, 1.5, direction)[1] < 1
    tangent = loop.rod.stations([arm.length]).frames(loop.simulator.q)[0, :, 2]
    assert np.degrees(np.arccos(tangent @ direction)) < 1
    stretches = arm.pulled(loop.inputs) + loop.rod.extensions(loop.simulator.q)
    assert (stretches * arm.tendon_stiffnesses).min() > 0.5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c: c.go_to([0, np.nan, 0.5]), "finite"),
        (lambda c: c.go_to([0, 0, 1e6]), "not in metres"),
        (lambda c: c.go_to([0, 0, 0.5], [0, 0, 0]), "direction is zero"),
        (lambda c: c.follow([1, 1], np.zeros((2, 3))), "must rise"),
        (lambda c: c.follow([], np.zeros((0, 3))), "from 1 to"),
        (lambda c: c.command(0, [0.0], [1, 1, 1]), "state"),
        (lambda c: setattr(c, "options", ControlOptions(min_inputs=[1, 2])), "one value or 3"),
        (lambda c: setattr(c, "options", ControlOptions(max_inputs=[0.5])), "no inputs lie"),
        (lambda c: ControlOptions(drive_lag=30), "drive_lag"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(model, call, cause):
    controller = TipController(model)
    with pytest.raises(InputError, match=cause):
        call(controller)
    assert controller.options == ControlOptions()
    assert controller.command(0, planning.rest_state(model, BENT), BENT).tolist() == BENT.tolist()
