"""A lab's own topics in a bag give the reading of the same run in our types."""

import warnings

import bag_support as bags
import numpy as np
import pytest
from support import SECOND, STEP

from softbot_models.common import InputError
from softbot_models.pipeline.parameters.input_settings import InputSettings
from softbot_models.recordings import ReadOptions, TensionMap
from softbot_models.recordings.bags.mended_samples import mended_samples
from softbot_models.recordings.markers import hide_unseen
from softbot_models.recordings.reading import read_samples
from softbot_models.recordings.samples import MARKERS, TENSIONS, TF

START, ROWS, MS = 1_700_000_000 * SECOND, 80, 1_000_000
STAMPS = START + STEP * np.arange(ROWS)
NAMES, JOINTS = ["disk1", "disk2", "disk10", "tip"], ["tendon_1", "tendon_2", "tendon_3"]
INPUTS = 1 + np.arange(3.0 * ROWS).reshape(ROWS, 3) / 16
_ALONG, _PHASE = np.arange(1, 5) / 10, np.arange(ROWS)[:, None] / 20
TRUE = np.stack(
    [_ALONG**2 * np.sin(_PHASE), _ALONG**2 * np.cos(_PHASE) / 2, _ALONG + 0 * _PHASE], axis=-1
)
SEEN = TRUE.copy()
SEEN[:5, 3] = SEEN[30:55, 1] = np.nan


def each(make, rows=INPUTS, delay=MS):
    """Return the messages that ``make`` gives for each row, as (topic, message)."""
    return [
        (topic, stamp + delay + index, message)
        for stamp, row in zip(STAMPS.tolist(), rows, strict=True)
        for index, (topic, message) in enumerate(make(stamp, row))
    ]


def visible(row, names=NAMES):
    """Return the bodies that are seen, tip first."""
    return {name: p for name, p in zip(names[::-1], row[::-1], strict=True) if np.isfinite(p[0])}


OURS = each(lambda stamp, row: [("/tendon_tensions", bags.tensions(stamp, row))])


def array(rows, shift=0, delay=MS):
    return each(lambda stamp, row: [("/markers", bags.markers(stamp + shift, row))], rows, delay)


def read(path, messages=None, **options):
    """Return stamps and values of the tensions and the markers, and the warnings."""
    path = bags.record(path / "bag", messages) if messages else path
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        samples = [s for s in mended_samples(path, ReadOptions(**options)) if s.values]
    tables = [
        ([s.stamp for s in samples if s.topic == t], [s.values for s in samples if s.topic == t])
        for t in (TENSIONS, MARKERS)
    ]
    return *tables, " ".join(str(warning.message) for warning in caught)


def check(table, values, stamps=STAMPS):
    assert table[0] == stamps.tolist()
    read = hide_unseen(np.reshape(table[1], (-1, 3)))
    np.testing.assert_array_equal(read, hide_unseen(values.reshape(-1, 3)))


def per_body(stamp, row, names=NAMES):
    return [(f"/vrpn/{n}/pose", bags.body(stamp, p)) for n, p in visible(row, names).items()]


def on_tf(stamp, row, names=NAMES):
    return [("/tf", bags.frames(stamp, visible(row, names)))]


def on_tf_apart(stamp, row):
    others = [("/tf", bags.frames(stamp - 7, {"base_link": (1, 0, 0)}, "odom"))]
    return others + [("/tf", bags.frames(stamp, {f"Arm/{n}": p})) for n, p in visible(row).items()]


def labelled(stamp, row):
    dots = [
        bags.make("mocap4r2_msgs/Marker", 0, 0, f"Arm:{name}", bags.pose(point).position)
        for name, point in visible(np.nan_to_num(row)).items()
    ]
    return [("/markers", bags.make("mocap4r2_msgs/Markers", bags.header(stamp), 0, dots))]


def own_type(stamp, row):
    dots = [
        bags.make("lab_msgs/Dot", name, bool(np.isnan(point[0])), np.nan_to_num(point, nan=9))
        for name, point in zip(NAMES, row, strict=True)
    ]
    return [("/dots", bags.make("lab_msgs/Dots", bags.header(stamp), dots[::-1]))]


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (per_body, {}),
        (per_body, {"marker_names": NAMES}),
        (per_body, {"marker_topic": [f"/vrpn/{name}/pose" for name in NAMES]}),
        (
            per_body,
            {"marker_topic": [f"vrpn/{n}/pose" for n in NAMES[::-1]], "marker_names": NAMES},
        ),
        (on_tf, {}),
        (on_tf, {"marker_topic": "/tf"}),
        (on_tf, {"marker_names": [f"Arm:{name}" for name in NAMES]}),
        (on_tf_apart, {"marker_names": NAMES}),
        (labelled, {}),
        (labelled, {"marker_names": NAMES}),
        (own_type, {"marker_field": "dots.xyz"}),
        (own_type, {"marker_field": "dots.xyz", "marker_topic": "/dots", "marker_names": NAMES}),
    ],
)
def test_each_form_of_markers_reads_as_a_pose_array_does(tmp_path, make, options):
    _, markers, warned = read(tmp_path, OURS + each(make, SEEN), **options)
    check(markers, SEEN)
    told = "marker_names" in options or isinstance(options.get("marker_topic"), list)
    assert warned == "" if told else "from base to tip" in warned


def test_a_rigid_body_that_repeats_is_hidden_also_in_a_replay(tmp_path):
    def bodies(stamp, row):
        parts = [
            bags.make("mocap4r2_msgs/RigidBody", str(index + 1), [], bags.pose(point))
            for index, point in enumerate(row)
        ]
        unlabelled = bags.make("mocap4r2_msgs/Markers", bags.header(stamp), 0, [])
        message = bags.make("mocap4r2_msgs/RigidBodies", bags.header(stamp), 0, parts)
        return [("/markers", unlabelled), ("/rigid_bodies", message)]

    frozen, expected = TRUE.copy(), TRUE.copy()
    frozen[30:50, 2], expected[30:50, 2] = TRUE[29, 2], np.nan
    path = bags.record(tmp_path / "bag", OURS + each(bodies, frozen))
    with pytest.warns(UserWarning) as caught:
        seen = [s.values for s in read_samples(path) if s.topic == MARKERS]
    np.testing.assert_array_equal(np.reshape(seen, TRUE.shape), expected)
    assert "the body 3 repeats its last position in 20 samples" in str(caught[-1].message)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda s, row: per_body(s, row, ["red", "green", "blue", "wand"]), "/vrpn/wand/pose"),
        (lambda s, row: on_tf(s, row, ["red", "green", "blue", "wand"]), "wand"),
        (lambda s, row: on_tf(s, row, ["m4", "m3", "m2", "m1"]), "--marker-names"),
        (lambda s, row: on_tf(s, row, ["m1", "m3", "m2", "m4"]), "--marker-names"),
        (on_tf_apart, "Arm/tip"),
        (lambda s, row: [("/mocap", own_type(s, row)[0][1])], "--marker-field"),
    ],
)
def test_markers_in_doubt_are_not_read_and_not_passed_over(tmp_path, make, words):
    _, markers, warned = read(tmp_path, OURS + each(make, TRUE))
    assert not markers[0] and "no markers" in warned and words in warned
    assert read(tmp_path / "bag", marker_topic="none")[2] == ""


@pytest.mark.parametrize("options", [{}, {"marker_topic": "/tf"}])
def test_a_name_that_is_absent_is_refused_with_those_that_are_there(tmp_path, options):
    with pytest.raises(InputError, match="disk10"):
        read(tmp_path, OURS + each(on_tf, TRUE), marker_names=["disk1", "tpi"], **options)


def test_bodies_in_different_frames_are_refused(tmp_path):
    def chain(stamp, row):
        return [
            ("/tf", bags.frames(stamp, {name: point}, parent))
            for name, parent, point in zip(NAMES, ["world", *NAMES], row, strict=False)
        ]

    with pytest.raises(InputError, match="different frames"):
        read(tmp_path, OURS + each(chain, TRUE), marker_names=NAMES)


def in_frames(frames):
    def make(stamp, row):
        messages = per_body(stamp, row)
        for topic, message in messages:
            message.header.frame_id = frames[NAMES.index(topic.split("/")[2])]
        return messages

    return OURS + each(make, SEEN)


@pytest.mark.parametrize("frames", [["0A", "0B", "0C", "0D"], [f"disk{n}" for n in range(4)]])
def test_frames_that_only_name_their_sensors_are_one_frame(tmp_path, frames):
    _, markers, warned = read(tmp_path, in_frames(frames), marker_names=NAMES)
    check(markers, SEEN)
    assert "a frame of its own" in warned


@pytest.mark.parametrize("frames", [["vicon", *NAMES], ["a", "a", "b", "b"], ["map", *"abc"]])
def test_topics_in_frames_of_reference_that_differ_are_refused(tmp_path, frames):
    with pytest.raises(InputError, match="different frames"):
        read(tmp_path, in_frames(frames), marker_names=NAMES)


def test_a_small_cloud_is_refused_and_a_cameras_is_not(tmp_path):
    for size in (4, 5000):
        data = np.zeros(0, np.uint8)
        cloud = bags.make(
            "sensor_msgs/PointCloud2", bags.header(START), 1, size, [], 0, 0, 0, data, 1
        )
        bags.record(tmp_path / str(size), [*OURS, ("/points", START, cloud)])
    with pytest.raises(InputError, match="unlabelled"):
        read(tmp_path / "4")
    check(read(tmp_path / "4", marker_topic="none")[0], INPUTS)
    check(read(tmp_path / "5000")[0], INPUTS)


@pytest.mark.parametrize("hidden", [slice(0, 60), slice(20, 40), slice(60, 80)])
@pytest.mark.parametrize("which", [1, 3])
def test_a_pose_array_that_leaves_a_marker_out_and_lists_it_last_is_put_right(
    tmp_path, hidden, which
):
    expected = TRUE.copy()
    expected[hidden, which] = np.nan
    later = [*np.delete(np.arange(4), which), which]
    rows = [row[later] if i >= hidden.start else row for i, row in enumerate(expected)]
    _, markers, warned = read(tmp_path, OURS + array([r[np.isfinite(r[:, 0])] for r in rows]))
    check(markers, expected)
    assert "told the 4 markers apart" in warned


def test_a_reflection_is_no_marker(tmp_path):
    rows = [np.vstack([[2, 2, 2], row]) if 10 < i < 30 else row for i, row in enumerate(TRUE)]
    check(read(tmp_path, OURS + array(rows))[1], TRUE)


def test_a_frozen_marker_of_a_pose_array_is_hidden(tmp_path):
    frozen, expected = TRUE.copy(), TRUE.copy()
    frozen[1:40, 3], expected[1:40, 3] = TRUE[0, 3], np.nan
    _, markers, warned = read(tmp_path, OURS + array(frozen))
    check(markers, expected)
    assert "marker 4 repeats" in warned


@pytest.mark.parametrize(
    "rows",
    [
        TRUE.round(3),
        (TRUE[0] + (TRUE - TRUE[0]) * np.exp(-3 * _PHASE)[..., None]).round(4),
        np.concatenate([TRUE[:, :1] * 0 + 0.01, TRUE], axis=1),
        TRUE[np.arange(ROWS) // 4 * 4],
        TRUE[np.arange(ROWS) // 4 * 4]
        + 1e-4 * np.eye(4)[0, :, None] * (np.arange(ROWS) % 2)[:, None, None],
        TRUE[np.random.default_rng(0).permutation(ROWS)] * [3, 3, 1],
    ],
    ids=[
        "rounded",
        "coming to rest",
        "fixed base",
        "repeated messages",
        "held poses",
        "unrelated poses",
    ],
)
def test_sound_markers_stay_as_they_are(tmp_path, rows):
    _, markers, warned = read(tmp_path, OURS + array(rows))
    check(markers, rows)
    assert not warned


def wrenches(stamp, row, axis=2):
    forces = np.outer(row, np.eye(3)[axis])
    return [(f"/cell_{i + 9}", bags.wrench(stamp + i * MS // 5, f)) for i, f in enumerate(forces)]


def reordered(stamp, row):
    order = np.roll([0, 1, 2], (stamp - START) // STEP)
    return [("/joint_states", bags.joints(stamp, [JOINTS[i] for i in order], row[order]))]


def split(stamp, row, names=JOINTS):
    return [("/joint_states", bags.joints(stamp, [names[i]], [row[i]])) for i in (2, 0, 1)]


def shared_topic(stamp, row, make=reordered, efforts=(5.0, 6.0, 7.0)):
    return [("/joint_states", bags.joints(stamp, ["x", "y", "z"], efforts)), *make(stamp, row)]


CELLS = ["/cell_9", "/cell_10", "/cell_11"]


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (wrenches, {}),
        (lambda s, row: wrenches(s, row, 0), {"tension_topic": CELLS}),
        (wrenches, {"tension_topic": CELLS[::-1], "tensions": TensionMap("force.z", [2, 1, 0])}),
        (reordered, {}),
        (reordered, {"tensions": TensionMap(order=JOINTS)}),
        (split, {}),
        (lambda s, row: split(s, row, "cab"), {"tensions": TensionMap(order=list("cab"))}),
        (shared_topic, {}),
        (lambda s, row: shared_topic(s, row, split), {}),
        (lambda s, row: shared_topic(s, row, efforts=np.zeros(0)), {}),
        (shared_topic, {"tensions": TensionMap(order=JOINTS)}),
    ],
)
def test_each_form_of_tensions_reads_as_our_own_does(tmp_path, make, options):
    check(read(tmp_path, each(make), **options)[0], INPUTS)


def numbers(_, row):
    return [(topic, bags.make("std_msgs/Float64", v)) for topic, v in zip(CELLS, row, strict=True)]


def test_unstamped_cells_count_at_their_receipt(tmp_path):
    check(read(tmp_path, each(numbers), tension_topic=CELLS)[0], INPUTS, STAMPS + MS)


def test_a_slower_cell_is_held_and_a_dead_one_is_not(tmp_path):
    def cells(stamp, row):
        index = (stamp - START) // STEP
        return wrenches(stamp, row)[: 2 + (index % 2 == 0 and index <= 30)]

    (stamps, values), _, warned = read(tmp_path, each(cells))
    held = np.minimum(np.arange(len(stamps)) // 2 * 2, 30)
    assert len(stamps) == 56 and "/cell_11 has fallen silent" in warned
    np.testing.assert_array_equal(values, np.column_stack([INPUTS[:56, :2], INPUTS[held, 2]]))


def test_joints_keep_the_order_of_their_message_as_in_the_release(tmp_path):
    def scrambled(stamp, row):
        return [("/joint_states", bags.joints(stamp, JOINTS[::-1], row))]

    tensions, _, warned = read(tmp_path, each(scrambled))
    check(tensions, INPUTS)
    assert "in this order; --tendon-order" in warned


def test_joints_that_leave_a_doubt_are_listed(tmp_path):
    with pytest.raises(InputError, match=r"back, left, right.*--tendon-order"):
        read(tmp_path, each(lambda s, row: split(s, row, ["left", "right", "back"])))


def test_a_clock_since_boot_is_moved_also_after_a_restart(tmp_path):
    def booted(stamp, row):
        since = stamp - START + (73 * SECOND if stamp < STAMPS[50] else 0)
        return [("/tendon_tensions", bags.tensions(since, row))]

    tensions, markers, warned = read(tmp_path, each(booted) + array(TRUE))
    check(tensions, INPUTS)
    check(markers, TRUE)
    assert "/tendon_tensions are 1699999927.000 s behind" in warned


@pytest.mark.parametrize(
    ("shift", "delay", "kept"),
    [(800, 1, 0), (-40_000, 1, 0), (0, 700, 0), (-120, 1, -120), (30, 1, 30)],
)
def test_a_capture_clock_is_moved_and_a_delay_or_a_lag_is_not(tmp_path, shift, delay, kept):
    _, markers, warned = read(tmp_path, OURS + array(TRUE, shift * MS, delay * MS))
    check(markers, TRUE, STAMPS + kept * MS)
    assert ("moved them" in warned) == (shift != kept)


def test_a_capture_clock_on_tf_is_moved(tmp_path):
    ahead = each(lambda stamp, row: on_tf_apart(stamp + SECOND, row), SEEN)
    stamps = read(tmp_path, OURS + ahead, marker_names=NAMES)[1][0]
    assert np.abs(stamps - STAMPS).max() < 10


def test_transforms_come_as_samples_on_request(tmp_path):
    path = bags.record(tmp_path / "bag", OURS + each(on_tf, TRUE))
    options = ReadOptions(transforms=True, marker_names=NAMES)
    first, *others = (s for s in read_samples(path, options) if s.topic == TF)
    assert first == (TF, START, START + MS, [*TRUE[0, 3], 0, 0, 0, 1], "world", "tip")
    assert len(others) == 4 * ROWS - 1


def test_parameters_say_what_the_flags_leave_open():
    settings = InputSettings(tension_topics="a, /b", marker_names=[1, 2], tendon_order=[1, 0])
    options = settings.reading(ReadOptions(marker_topic="/tf"), namespace="/arm")
    assert (options.tension_topics, options.marker_topic) == (("/arm/a", "/b"), "/tf")
    assert (options.marker_names, options.tensions.order) == (("1", "2"), (1, 0))
    with pytest.raises(InputError, match="no topic's name"):
        InputSettings(marker_topics=["/1"])


@pytest.mark.parametrize(
    "case",
    [
        *("boot_clock", "capture_clock_ahead", "frozen_body", "joint_order", "joint_split", "tf"),
        *("mocap4r2_markers", "mocap4r2_rigid_bodies", "pose_per_body", "short_from_start"),
        *("unlabelled_order", "wrench_per_cell"),
    ],
)
def test_a_labs_bags_need_no_flags(shared, case):
    table = np.genfromtxt(shared / "lab_files/expected.csv", delimiter=",", skip_header=1)
    tensions, markers, _ = read(shared / "lab_files" / case / "bag")
    stamps = tensions[0][0] + STEP * np.arange(len(table))
    check(tensions, table[:, 1:4], stamps)
    if lost := {"frozen_body": slice(100, 200), "short_from_start": slice(0, 100)}.get(case):
        table[lost, -3:], table[100:120, 10:13] = np.nan, np.array(markers[1])[100:120, 6:9]
        assert np.isfinite(table[:, 10:13]).all()
    check(markers, table[:, 4:], stamps)
