"""The nodes as processes, over real DDS."""

import itertools
import math
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import Point, PointStamped, PoseArray, PoseStamped, TwistStamped
from rcl_interfaces.srv import GetParameters
from rclpy.qos import qos_profile_sensor_data
from ros_support import PATIENCE, clock_message, path_and_tips, start_the_example
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float32MultiArray, String
from std_srvs.srv import Trigger
from support import SECOND, STEP, beginning, tip_rms
from visualization_msgs.msg import MarkerArray

from softbot_models.backbone import load_model
from softbot_models.msg import BackboneState, ContactStatus, TendonTensions
from softbot_models.nodes import conversions
from softbot_models.pipeline.monitor.monitor import Monitor
from softbot_models.pipeline.parameters.node_parameters import NODE_SETTINGS
from softbot_models.pipeline.predictor.predictor import Predictor
from softbot_models.recordings.messages.fields import header_stamp, marker_values
from softbot_models.srv import (
    EvaluateImpact,
    Linearize,
    PredictDeflection,
    PredictTrajectory,
    SolveTensions,
)

OK, WARN, ERROR, STALE = range(4)


def send_all(graph, publisher, states, inputs):
    for index, held in enumerate(inputs):
        publisher.publish(conversions.tensions_message(SECOND + index * STEP, held))
        if index % 200 == 0:
            graph.until(lambda sent=index: len(states) > sent)
    graph.until(lambda: len(states) == len(inputs))
    return np.array([state.positions for state in states]).reshape(len(inputs), -1, 3)


def test_the_predictor_answers_each_input_and_explains_silence_and_bad_input(graph, run, model):
    graph.start("backbone_predictor")
    graph.until(lambda: "nobody publishes" in graph.health("backbone_predictor")[1])
    assert graph.health("backbone_predictor")[0] == STALE
    states, tips = (
        graph.listen(BackboneState, "backbone_state"),
        graph.listen(PoseStamped, "tip_pose"),
    )
    drawings = graph.listen(MarkerArray, "backbone_markers")
    publisher = graph.publisher(TendonTensions, "tendon_tensions")
    assert tip_rms(send_all(graph, publisher, states, run.inputs), run.markers) < 0.5
    last = states[-1]
    assert (header_stamp(last), last.model_id, len(last.orientations)) == (7 * SECOND, model.id, 84)
    graph.until(lambda: drawings and tips and header_stamp(tips[-1]) == 7 * SECOND)
    assert (
        tips[-1].pose.position.z == last.positions[-1] and len(drawings[0].markers[0].points) == 21
    )

    graph.until(
        lambda: "not finite" in graph.health("backbone_predictor")[1],
        graph.feed(publisher, [math.nan] * 3),
    )
    graph.until(
        lambda: "got 2" in graph.health("backbone_predictor")[1], graph.feed(publisher, [1, 2])
    )
    assert len(states) == len(run.inputs)
    assert graph.call(Trigger, "backbone_predictor/reset").success
    publisher.publish(conversions.tensions_message(7 * SECOND + STEP, [1, 2, 3]))
    graph.until(lambda: states[-1].reset_count == 1)


def test_the_predictor_follows_a_labs_types_and_best_effort(graph):
    graph.start("backbone_predictor", tension_scale=2, tendon_order=[2, 1, 0])
    states = graph.listen(BackboneState, "backbone_state")
    for value, message in enumerate([JointState(), Float32MultiArray(), TendonTensions()], start=1):
        field = {JointState: "effort", Float32MultiArray: "data", TendonTensions: "tensions"}[
            type(message)
        ]
        setattr(message, field, [0.0, 0.5, float(value)])
        publisher = graph.node.create_publisher(
            type(message), "tendon_tensions", qos_profile_sensor_data
        )
        graph.until(
            lambda v=value: states and list(states[-1].inputs) == [2 * v, 1, 0],
            lambda p=publisher, m=message: p.publish(m),
        )
        graph.until(
            lambda: "unstamped" in graph.health("backbone_predictor")[1],
            lambda p=publisher, m=message: p.publish(m),
        )
        graph.node.destroy_publisher(publisher)
    graph.node.create_publisher(String, "tendon_tensions", 1)
    graph.until(lambda: "std_msgs/msg/String" in graph.health("backbone_predictor")[1])


def test_the_predictor_reads_a_named_field_of_any_type(graph):
    graph.start("backbone_predictor", tension_field="point.x, point.y, point.z")
    states = graph.listen(BackboneState, "backbone_state")
    publisher = graph.publisher(PointStamped, "tendon_tensions")
    graph.until(
        lambda: states, lambda: publisher.publish(PointStamped(point=Point(x=1.0, y=2.0, z=3.0)))
    )
    assert list(states[0].inputs) == [1, 2, 3]


def test_a_model_of_the_measured_trunk_runs_in_the_predictor(graph, trunk_model, shared):
    test = beginning(shared / "trunk/test.csv", 2500)
    graph.start("backbone_predictor", model=str(trunk_model))
    states = graph.listen(BackboneState, "backbone_state")
    positions = send_all(
        graph, graph.publisher(TendonTensions, "tendon_tensions"), states, test.inputs
    )
    assert tip_rms(positions, test.markers) < 8
    assert not states[0].orientations and states[0].model_id == load_model(trunk_model).id


def test_the_deflection_server_refuses_bad_requests_and_serves_the_next(graph):
    server = graph.start("deflection_server")
    good = {"length": [2.0], "rigidity": [4.0], "tip_load": [1.0, 20.0], "stations": [0.0, 1.0]}
    for change, cause in [
        ({"length": [math.nan]}, "length"),
        ({"rigidity": []}, "0 of rigidity"),
        ({"model": "fem"}, "unknown model"),
        ({"uniform_load": [1.0] * 3}, "3 of uniform_load"),
        ({"tip_load": [1.0] * 10_001}, "limit"),
    ]:
        answer = graph.call(PredictDeflection, "predict_deflection", **{**good, **change})
        assert not answer.success and cause in answer.message
    answer = graph.call(PredictDeflection, "predict_deflection", **good)
    assert answer.success and answer.deflection[1] == pytest.approx(2 * 0.30172, abs=2e-5)
    assert (answer.in_envelope, list(answer.solver)) == ([True, False], [0, 1])
    assert (
        graph.call(PredictDeflection, "predict_deflection", **good, model="deform-mlp").in_envelope
        == [False] * 2
    )
    assert "libtorch" not in Path(f"/proc/{server.pid}/maps").read_text()


def test_the_monitor_gives_the_scenario_and_takes_only_good_parameters(graph):
    graph.start(
        "contact_monitor",
        include_arm=False,
        carrier_mass=9,
        latch_stiffness="4e5",
        hold_error=True,
        timeout=30,
        watchdog=30,
    )
    statuses = graph.listen(ContactStatus, "contact_status")
    publisher = graph.publisher(TwistStamped, "carrier_twist")

    def drive(speed, level):
        twist = TwistStamped()
        twist.twist.linear.x = speed
        statuses.clear()
        graph.until(
            lambda: statuses and statuses[-1].level == level and statuses[-1].tip_speed == speed,
            lambda: publisher.publish(conversions.stamped(twist, graph.now(), "")),
        )
        return statuses[-1]

    assert drive(0.03, OK).bound_force == pytest.approx(56.92, abs=0.01)
    assert drive(0.1, ERROR).bound_force == pytest.approx(189.74, abs=0.01)
    graph.until(
        lambda: any(
            d.status[0].message.startswith("an impact now could exceed") for d in graph.diagnostics
        )
    )
    assert drive(0.03, ERROR).speed_scale == 0
    assert graph.call(Trigger, "contact_monitor/reset").success
    assert drive(0.03, OK).speed_scale == 1

    refused = graph.set("contact_monitor", "force_limit", -5)
    assert not refused.successful and "force_limit must be at least" in refused.reason
    assert (
        graph.call(GetParameters, "contact_monitor/get_parameters", names=["force_limit"])
        .values[0]
        .double_value
        == 100
    )
    assert graph.set("contact_monitor", "force_limit", 60).successful
    assert drive(0.03, WARN).force_limit == 60
    assert graph.set(
        "contact_monitor", "plate_pose", [0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
    ).successful
    assert not graph.set("contact_monitor", "model", "other.npz").successful

    impact = {
        "contact_mass": 12.0,
        "payload_capacity": 3.0,
        "latch_stiffness": 4e5,
        "force_limit": 100.0,
    }
    answer = graph.call(EvaluateImpact, "evaluate_impact", speed=0.1, **impact)
    assert answer.rigid_peak == pytest.approx(189.7367) and math.isnan(answer.simulated_peak)
    assert (
        "speed must be finite"
        in graph.call(EvaluateImpact, "evaluate_impact", speed=math.nan, **impact).message
    )


def test_the_monitor_is_not_ok_without_valid_data_and_recovers(graph):
    graph.start("contact_monitor")
    statuses = graph.listen(ContactStatus, "contact_status")
    graph.until(lambda: statuses)
    assert (statuses[0].level, statuses[0].reason) == (STALE, ContactStatus.REASON_NO_INPUT)
    predictor = graph.start("backbone_predictor")
    publisher = graph.publisher(TendonTensions, "tendon_tensions")
    good = graph.feed(publisher, [5, 0, 0])

    def becomes(reason, meanwhile=None):
        """Wait for the next status with this reason, however briefly it holds."""
        graph.until(lambda: any(status.reason == reason for status in statuses), meanwhile)
        del statuses[: [status.reason for status in statuses].index(reason)]
        assert (statuses[0].level == OK) == (reason == 0) == (statuses[0].speed_scale > 0)

    for fault in (None, graph.feed(publisher, [math.nan, 0, 0])):
        becomes(ContactStatus.REASON_NONE, good)
        becomes(ContactStatus.REASON_OLD_INPUT, fault)
    becomes(ContactStatus.REASON_NONE, good)
    predictor.kill()
    becomes(ContactStatus.REASON_WATCHDOG, good)
    graph.start("backbone_predictor")
    becomes(ContactStatus.REASON_NONE, good)
    forged = graph.publisher(BackboneState, "backbone_state")
    becomes(
        ContactStatus.REASON_WRONG_MODEL, lambda: forged.publish(BackboneState(positions=[1.0]))
    )


@pytest.mark.parametrize("broken", [None, 30])
def test_a_monitor_that_fell_behind_judges_each_state_as_it_would_alone(graph, model, run, broken):
    graph.start("contact_monitor", timeout=30, watchdog=30)
    statuses = graph.listen(ContactStatus, "contact_status")
    publisher = graph.publisher(BackboneState, "backbone_state")
    graph.until(lambda: statuses)
    predictor, monitor, start = Predictor(model), Monitor(model), graph.now()
    states = [predictor.push(start + i * STEP, u) for i, u in enumerate(run.inputs[:100].tolist())]
    if broken:
        states[broken] = states[broken]._replace(state=np.zeros(2))
    for message in [conversions.fill_state(BackboneState(), state) for state in states]:
        publisher.publish(message)
    graph.until(lambda: header_stamp(statuses[-1]) == states[-1].stamp)
    found = {header_stamp(status): status.bound_force for status in statuses}
    alone = [monitor.judge(s.stamp, s, s.stamp)[-1].forces.bound_force for s in states]
    assert [found[state.stamp] for state in states] == pytest.approx(alone, abs=1e-6, nan_ok=True)
    assert np.isnan(alone).sum() == bool(broken)


def test_the_planner_serves_from_the_present_state_or_a_given_one(graph, model):
    graph.start("backbone_planner", timeout=30)
    graph.start("backbone_predictor")
    request = {
        "candidates": 2,
        "tensions": [5.0, 0.0, 0.0] * 10 + [9.0, 0.0, 0.0] * 10,
        "tip_only": True,
    }
    assert (
        "no backbone_state"
        in graph.call(PredictTrajectory, "predict_trajectory", **request).message
    )
    states = graph.listen(BackboneState, "backbone_state")
    feed = graph.feed(graph.publisher(TendonTensions, "tendon_tensions"), [5, 0, 0])
    graph.until(lambda: states and graph.call(Linearize, "linearize").success, feed)
    answer = graph.call(PredictTrajectory, "predict_trajectory", feed, **request)
    held, pulled = np.reshape(answer.positions, (2, answer.steps, 3))
    assert held == pytest.approx(np.tile(states[-1].positions[-3:], (10, 1)), abs=1e-6)
    assert pulled[-1, 0] > held[-1, 0] + 0.01
    linear = graph.call(Linearize, "linearize", feed)
    assert list(linear.tensions) == [5, 0, 0] and len(linear.a) == len(linear.state) ** 2
    given = {**request, "state": states[-1].state}
    assert graph.call(PredictTrajectory, "predict_trajectory", **given, model_id=model.id).success
    for change in ({"model_id": "other"}, {"candidates": 3}, {"candidates": 0}, {"state": [1.0]}):
        assert not graph.call(
            PredictTrajectory, "predict_trajectory", **{**given, **change}
        ).success
    graph.until(
        lambda: graph.health("backbone_planner")[1].startswith("refused"),
        lambda: graph.call(Linearize, "linearize", feed, model_id="other"),
    )
    solved = graph.call(SolveTensions, "solve_tensions", target=conversions.point(held[0].tolist()))
    assert list(solved.tensions) == pytest.approx([5, 0, 0], abs=0.02) and solved.distance < 1e-4


def test_two_simulated_arms_in_two_namespaces_do_not_hear_each_other(graph):
    for side in ("/left", "/right"):
        graph.start("arm_simulator", side)
        graph.start("backbone_predictor", side)
    left, right = (
        graph.listen(BackboneState, f"{side}/backbone_state") for side in ("left", "right")
    )
    markers = graph.listen(PoseArray, "left/markers")
    command = graph.publisher(TendonTensions, "left/tension_commands")
    graph.until(lambda: left and right)
    graph.feed(command, [math.nan, 0, 0])()

    def left_is_tracked():
        tips = {header_stamp(m): marker_values(m)[-3:] for m in markers[-50:]}
        return any(
            (state.inputs[0], state.mode) == (2, BackboneState.MODE_CORRECTED)
            and math.dist(state.positions[-3:], tips.get(header_stamp(state), [math.inf] * 3))
            < 1e-3
            and math.dist(state.positions[-3:], right[0].positions[-3:]) > 5e-3
            for state in left[-50:]
        )

    graph.until(left_is_tracked, graph.feed(command, [2, 0, 0]))
    pulled = header_stamp(left[-1])
    graph.until(lambda: header_stamp(right[-1]) > pulled + SECOND // 2)
    assert not any(any(state.inputs) for state in right)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_node_cleanly(graph, number):
    graph.fork = None  # so that each one's imports and the interpreter's finalisation count too
    processes = [graph.start(name) for name in NODE_SETTINGS]
    graph.until(lambda: all(graph.health(name)[1] for name in NODE_SETTINGS))
    for process in processes:
        process.send_signal(number)
    assert [process.wait(PATIENCE) for process in processes] == [0] * len(processes)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"force_limt": 50}, "Did you mean 'force_limit'"),
        ({"timeout": "soon"}, "timeout must be a number"),
        ({"model": "no.npz"}, "does not exist"),
    ],
)
def test_a_bad_parameter_stops_a_node_from_starting(graph, parameters, cause):
    process = graph.start("contact_monitor", **parameters)
    assert process.wait(PATIENCE) == 2 and cause in process.log.read_text()


def test_the_demo_raises_and_clears_an_alarm_and_leaves_a_picture(ros_context, tmp_path):
    command = [sys.executable, "-m", "softbot_models.cli.main", "demo"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=3 * PATIENCE
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    # The demo runs in real time, so a busy machine rightly puts STALE in between.
    assert re.search(r"Contact levels: .*ERROR.* > OK", done.stdout)
    assert "lowers its tip by 31.9" in done.stdout
    pushed, found = re.findall(r"([\d.]+) N at ([\d.]+) m", done.stdout)
    assert list(map(float, found)) == pytest.approx(list(map(float, pushed)), rel=0.25)
    assert (tmp_path / "softbot_demo.png").stat().st_size > 10_000


def test_the_demo_runs_the_arm_of_two_sections(ros_context, tmp_path):
    command = [sys.executable, "-m", "softbot_models.cli.main", "demo", "--arm", "two_sections"]
    done = subprocess.run(
        [*command, "--duration", "6"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert re.search(r"Contact levels: .*ERROR.* > OK", done.stdout)
    assert float(re.search(r"Tip error: ([\d.]+) mm", done.stdout)[1]) < 3


def test_the_example_controller_holds_its_path_and_stops_when_the_monitor_does(graph):
    """The test steps the clock, and each step waits for the nodes, however slow they are."""
    commands = graph.listen(TendonTensions, "tension_commands")
    statuses = graph.listen(ContactStatus, "contact_status")
    monitor, targets, markers = start_the_example(graph, simulated=True)
    clock, stamps = graph.publisher(Clock, "/clock"), itertools.count(SECOND, STEP)

    def step():
        now = next(stamps)
        streams = [markers, statuses, commands] if monitor.poll() is None else [markers, commands]
        graph.until(
            lambda: all(header_stamp(heard[-1]) >= now for heard in streams if heard and commands),
            lambda: clock.publish(clock_message(now)),
        )
        clock.publish(clock_message(now))
        graph.call(Linearize, "linearize")  # the planner keeps up too

    graph.until(lambda: commands, step)
    while len(targets) < 600:
        step()
    path, tips = path_and_tips(targets, markers)
    assert np.ptp(path[:, 1]) > 0.07
    assert tip_rms(tips[:, None], path[:, None]) < 3
    monitor.kill()
    monitor.wait()
    for _ in range(80):
        step()
    held = commands[-1].tensions
    assert all(command.tensions == held for command in commands[-40:]) and max(held) > 1
