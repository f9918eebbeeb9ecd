"""The gate by itself, on drives that are a few lines long."""

import math
from collections import deque

import numpy as np
import pytest
from plant_support import drawing_of, hardware_arm, play_on, random_script
from support import SECOND, STEP

from softbot_models.common import InputError
from softbot_models.control import CommandGate, CommandMap, DriveLimits
from softbot_models.control.gate.script import ScriptRun
from softbot_models.recordings import Episode

LIMITS = DriveLimits([0, 0, 0], [35, 35, 35])


class Bench:
    """A gate and a servo. ``sensed`` changes the readings, and ``powered`` stops the servo."""

    def __init__(self, start=10.0, lag=0.0, delay=0, top_speed=1e9, limits=LIMITS, **options):
        self.gate, self.now = CommandGate(limits, **options), SECOND
        self.inputs = np.zeros(3) + start
        self.queue = deque([self.inputs] * (delay + 1), maxlen=delay + 1)
        self.share, self.most = -math.expm1(-0.01 / lag) if lag else 1, top_speed / 100
        self.sensed, self.powered, self.confirmed = (lambda inputs: inputs), True, False
        self.run(50)

    def tick(self, command):
        if command is not None:
            self.queue.append(command)
        change = np.clip(self.share * (self.queue[0] - self.inputs), -self.most, self.most)
        self.inputs, self.now = self.inputs + self.powered * change, self.now + STEP
        self.gate.read(self.now, self.sensed(self.inputs), self.confirmed)
        return command

    def run(self, steps, wanted=None):
        commands = [self.tick(self.gate.command(self.now, wanted)) for _ in range(steps)]
        return np.array([each for each in commands if each is not None])

    def start(self):
        return self.gate.start(self.now)

    def play(self, run, steps=10_000):
        commands = []
        while len(commands) < steps and (command := run.step(self.now)) is not None:
            commands.append(self.tick(command))
        return np.array(commands)


def test_the_map_places_scales_and_offsets_each_input():
    mapping = CommandMap(["c", 0, "b"], [100, -100, 50], [1], ["a", "b", "c"])
    assert mapping.to_message(np.array([0.01, 0.02, 0.04])) == [-1, 3, 2]
    assert mapping.to_inputs([-1, 3, 2]).tolist() == [0.01, 0.02, 0.04]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"order": [0, 1, 3]}, "each index from 0 to 2"),
        ({"order": [0, 0, 1]}, "once"),
        ({"order": ["a", "b", "x"], "joints": "abc"}, "must be a list"),
        ({"order": [1, 0]}, "needs 3 entries"),
        ({"joints": ["a", "a", "b"]}, "twice"),
        ({"scale": [1, 2]}, "one value or 3"),
        ({"scale": [0]}, "value of 0"),
        ({"offset": [math.nan]}, "finite"),
    ],
)
def test_a_map_that_would_leave_a_hole_or_a_nan_is_refused(fields, words):
    with pytest.raises(InputError, match=words):
        CommandGate(LIMITS, CommandMap(**fields))


def test_it_gives_nothing_until_started_and_then_the_present_inputs():
    bench = Bench([25, 3, 0])
    assert bench.gate.command(bench.now, [0, 0, 0]) is None
    assert bench.start().tolist() == [25, 3, 0]
    commands = bench.run(40, [-5, 50, 0])
    assert commands[-1].tolist() == [0, 35, 0]
    assert np.abs(np.diff(commands, axis=0)).max() == pytest.approx(1.4)


@pytest.mark.parametrize(
    ("sensed", "words"),
    [
        (lambda inputs: inputs * [0, 1, 1], "input 1 reads 0, but the drive's last command is 25"),
        (lambda inputs: inputs + np.array([0, 36, 0]), "input 2 reads 61, outside its limits"),
        (lambda inputs: inputs * math.nan, "not known"),
        (lambda inputs: inputs[:2], "not known"),
    ],
)
def test_it_does_not_start_from_a_bad_reading(sensed, words):
    bench = Bench(25)
    bench.gate.overhear(bench.now, [25, 25, 25])
    bench.sensed = sensed
    bench.run(100)
    with pytest.raises(InputError, match=words):
        bench.start()
    assert not len(bench.run(3))


@pytest.mark.parametrize("ago", [0, 1, 20])
def test_it_does_not_start_beside_a_spike(ago):
    bench = Bench()
    bench.gate.read(bench.now + 1, [10, 10, 30])
    bench.run(ago)
    with pytest.raises(InputError, match="input 3 is not steady"):
        bench.start()
    bench.run(50)
    assert bench.start().tolist() == [10, 10, 10]


def test_it_starts_from_a_reading_that_markers_confirm_against_the_last_command():
    bench = Bench(0)
    bench.gate.overhear(bench.now, [25, 0, 0])
    bench.confirmed = True
    bench.run(50)
    assert bench.start().tolist() == [0, 0, 0]


def test_it_tells_another_publisher_from_its_own_echo():
    bench = Bench(mapping=CommandMap(scale=[2]))
    gate = bench.gate
    bench.start()
    for command in bench.run(5, [12, 10, 10])[::2]:  # some are lost
        gate.overhear(bench.now, gate.mapping.to_message(command))
    assert len(bench.run(1)) == 1
    for _ in range(2):
        gate.overhear(bench.now, [25, 20, 20])
    assert not len(bench.run(5)) and "another publisher" in gate.fault
    with pytest.raises(InputError, match="another publisher"):
        bench.start()
    bench.run(50)
    assert bench.start().tolist() == [12.5, 10, 10] and not gate.fault


@pytest.mark.parametrize(
    "servo",
    [{"lag": 0.5, "delay": 5}, {"lag": 0.04, "delay": 15}, {"lag": 0.2, "top_speed": 5}],
    ids=str,
)
def test_a_slow_servo_is_no_error(servo):
    bench, rng = Bench(**servo), np.random.default_rng(0)
    bench.sensed = lambda inputs: rng.normal(1.03 * inputs + 0.3, 0.05)
    bench.start()
    for _ in range(30):
        bench.run(rng.integers(5, 150), rng.uniform(0, 35, 3))
    assert bench.run(900, [35, 0, 20])[-1].tolist() == [35, 0, 20] and not bench.gate.fault


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_stalled_drive_is_not_wound_up_and_gets_its_readings_back(confirmed):
    bench = Bench()
    bench.start()
    bench.powered, bench.confirmed = False, confirmed
    commands = bench.run(150, [35, 10, 5])
    assert commands.max() < 14 and commands[-1] == pytest.approx([10, 10, 10])
    assert "following error: input 1 reads 10 under a command of 12.8" in bench.gate.fault
    bench.powered = True
    assert not np.ptp(bench.run(50, [35, 10, 5]), axis=0).any()


@pytest.mark.parametrize(
    ("options", "confirmed", "end"), [({}, False, 25), ({}, True, 0), ({"may_release": True}, 0, 0)]
)
def test_a_command_goes_to_a_reading_of_zero_only_if_that_is_confirmed_or_allowed(
    options, confirmed, end
):
    bench = Bench(25, **options)
    bench.start()
    bench.sensed, bench.confirmed = lambda inputs: inputs * [0, 1, 1], confirmed
    assert bench.run(400)[-1].tolist() == [end, 25, 25] and bench.gate.fault


def test_a_drive_that_comes_back_with_a_bias_is_not_chased():
    bench = Bench(20)
    bench.confirmed, bench.sensed = True, lambda inputs: inputs + 0.9
    bench.start()
    bench.powered = False
    bench.run(60, [30, 20, 20])
    bench.powered = True
    assert bench.gate.fault and np.ptp(bench.run(1000)[100:], axis=0).max() < 2


def test_limits_that_exclude_the_present_command_are_refused():
    bench = Bench(20)
    bench.start()
    with pytest.raises(InputError, match="command of input 1 is 20, outside"):
        bench.gate.limits = DriveLimits([0] * 3, [10] * 3)
    assert bench.gate.limits is LIMITS


@pytest.mark.parametrize("seed", range(20))
def test_no_fault_of_drive_sensor_clock_or_request_breaks_a_limit(seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(-1, 0.2, 3)
    limits = DriveLimits(low, rng.uniform(1, 3, 3), rng.uniform(0.5, 9), delay=seed % 2 / 9)
    bench = Bench(0.5, rng.choice([0, 0.2]), seed % 3, limits=limits, may_release=seed % 4 == 0)
    gate, wanted, last, count = bench.gate, None, None, 0
    wild = [math.nan, math.inf, -1e300, 0.0, 60.0, -1.0, 1.0, 1.0]
    for _ in range(1500):
        event = rng.integers(250)
        if event == 0:
            bench.powered = rng.random(3) < 0.7
        elif event == 1:
            factors = rng.choice(wild, 3)
            bench.sensed = lambda inputs, factors=factors: (inputs + 1e-9) * factors
        elif event < 6:
            bench.sensed, bench.powered = (lambda inputs: inputs), True
        elif event == 6:
            bench.confirmed = not bench.confirmed
        elif event < 10:
            bench.now += int(rng.choice([-SECOND, -STEP, -STEP // 2, 3 * STEP, 100 * SECOND]))
        elif event == 10:
            gate.overhear(bench.now, rng.choice(wild, rng.integers(2, 4)))
        elif event == 11:
            gate.stop()
        elif event < 20:
            wanted = rng.choice(wild, 3) if event < 14 else rng.uniform(-2, 4, 3)
        elif event < 60 and (gate.fault or not gate.is_open):
            try:
                last = bench.now, bench.start()
            except InputError:
                gate.overhear(bench.now - SECOND, [])  # as for a program that is started again
        stamp, command = bench.now, gate.command(bench.now, wanted)
        bench.tick(command)
        if command is not None:
            allowed = limits.rate * np.clip((stamp - last[0]) / SECOND, 0, 0.05)
            assert np.all((limits.low <= command) & (command <= limits.high))
            assert np.all(np.abs(command - last[1]) <= allowed + 1e-9)
            last, count = (stamp, command), count + 1
    assert count > 100


def script(seconds=3.0):
    times = np.arange(round(100 * seconds) + 1) / 100
    return Episode.from_rows(times, np.outer(1 - np.cos(2 * times), [8, 2, 0]))


def test_a_script_ramps_from_a_bent_arm_and_sends_every_row():
    bench = Bench([25, 0, 0])
    commands = bench.play(ScriptRun(bench.gate, bench.start(), [script()]))
    assert commands[0, 0] > 24.9 and np.abs(np.diff(commands, axis=0)).max() < 0.25
    assert commands[-301:].tolist() == script().inputs.tolist()


def test_a_script_resumes_where_it_stalled_and_sends_no_burst():
    bench = Bench(0)
    run = ScriptRun(bench.gate, bench.start(), [script()])
    bench.play(run, 100)
    bench.now += SECOND
    assert run.step(bench.now).tolist() == script().inputs[100].tolist()
    assert run.due >= bench.now + STEP // 2


def test_a_script_waits_for_a_drive_that_is_off_for_a_moment():
    bench = Bench(0)
    run = ScriptRun(bench.gate, bench.start(), [script()])
    bench.play(run, 50)
    bench.powered = False
    before = bench.play(run, 40)
    bench.powered = True
    commands = np.vstack([before, bench.play(run)])
    assert not bench.gate.fault and np.abs(np.diff(commands, axis=0)).max() < 0.17


def test_a_released_script_ramps_down_to_zero():
    bench = Bench(0)
    run = ScriptRun(bench.gate, bench.start(), [script()], loop=True)
    bench.play(run, 500)
    run.release()
    commands = bench.play(run)
    assert len(commands) == 200 and not commands[-1].any()
    assert np.all(np.diff(commands, axis=0) <= 0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", "AB")
def test_the_servos_of_the_test_arm_raise_no_following_error(kind, tmp_path):
    plant = hardware_arm().Plant(7, kind, age=600)
    arm = drawing_of(plant, tmp_path)
    fault, seconds = play_on(plant, arm, random_script(arm, 10, 0, steps=True))
    assert not fault and seconds > 10
