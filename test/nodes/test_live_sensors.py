"""Load cells, orientations and IMUs in a running predictor."""

import itertools

import numpy as np
import pytest
from sensed_arm import ALL, SensedArm, sensed_model
from support import STEP

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import Imu, JointState

from softbot_models.backbone import save_model
from softbot_models.msg import BackboneState, TendonTensions
from softbot_models.nodes import conversions, player
from softbot_models.pipeline.replay.replay import Replay
from softbot_models.pipeline.state import State
from softbot_models.recordings.samples import MARKERS, TENSIONS, Sample
from softbot_models.recordings.streams import ORIENTATIONS


def test_orientations_are_played_in_their_markers_or_in_hidden_ones():
    place, turn = [1.0, 2.0, 3.0], [0.6, 0.0, 0.0, 0.8]
    rows = [(MARKERS, 1, place), (MARKERS, 2, place), (ORIENTATIONS, 2, turn)]
    rows += [(MARKERS, 3, place), (ORIENTATIONS, 4, turn), (MARKERS, 5, place)]
    samples = (Sample(topic, stamp, stamp, values) for topic, stamp, values in rows)
    poses = [player._message(*each).poses[0] for each in player._by_message(samples)]
    assert [pose.orientation.x for pose in poses] == [0, 0.6, 0, 0.6, 0]
    assert [pose.position.x == 1 for pose in poses] == [True, True, True, False, True]


def test_every_sensor_is_merged_as_offline_and_a_silent_one_is_named(graph, tmp_path):
    """The cells come first as the inputs' efforts, and then on a topic of their own."""
    save_model(sensed_model(), tmp_path / "model.npz")
    model = str(tmp_path / "model.npz")
    graph.start("backbone_predictor", model=model, use_sim_time=True, merge_window=2)
    states, arm = graph.listen(BackboneState, "backbone_state"), SensedArm()
    kinds = {TENSIONS: JointState, MARKERS: PoseArray, "imu1": Imu, "imu2": Imu}
    outlets = {topic: graph.publisher(kind, topic) for topic, kind in kinds.items()}
    names = [f"motor{number}" for number in range(1, 7)]

    def play(samples):
        graph.until(lambda: all(each.get_subscription_count() for each in outlets.values()))
        graph.meet()
        expected, efforts = len(states) + sum(s.topic == TENSIONS for s in samples), []
        for sample, orientations in player._by_message(iter(samples)):
            if sample.topic == TENSIONS:
                joints = JointState(name=names, position=sample.values, effort=efforts)
                outlets[TENSIONS].publish(conversions.stamped(joints, sample.stamp, ""))
                efforts = []
            elif sample.topic in outlets:
                outlets[sample.topic].publish(player._message(sample, orientations))
            else:
                efforts = sample.values
        graph.until(lambda: len(states) == expected)
        return samples

    graph.until(lambda: graph.health("backbone_predictor")[1])
    sent = play(arm.samples(0.4))
    outlets["load_cells"] = graph.publisher(TendonTensions, "load_cells")
    sent += play(arm.samples(0.6, set(ALL) - {"imu1"}))
    replay = Replay(sensed_model())
    offline = [each.message for each in replay.run(sent) if isinstance(each.message, State)]
    assert set(replay.predictor.sensors.states) == set(ALL)
    for live, state in zip(states, offline, strict=True):
        assert live.mode == state.mode
        assert np.abs(np.array(live.positions) - state.positions.ravel()).max() < 1e-9
    last, stamps = sent[-1].values, itertools.count(arm.stamp + STEP, STEP)
    joints = JointState(name=names, position=last)
    graph.until(
        lambda: "imu1: silent" in graph.health("backbone_predictor")[1],
        lambda: outlets[TENSIONS].publish(conversions.stamped(joints, next(stamps), "")),
    )
