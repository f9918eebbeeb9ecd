"""The files of capture programs, MATLAB and PlotJuggler, and markers in a second file."""

import time

import lab_exports as lab
import numpy as np
import pytest
from lab_exports import EPOCH, INPUTS, MARKERS, NAMES, TIMES

from softbot_models.common import InputError
from softbot_models.recordings import Episode, ReadOptions, TensionMap, read_recording, write_bag
from softbot_models.recordings.reading import read_samples

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def save(tmp_path):
    def save(data, name="run.dat"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return tmp_path / name

    return save


@pytest.fixture
def read(save):
    """Read one file, or with a second the markers from that."""

    def read(data, markers=None, **options):
        if markers is not None:
            options["marker_file"] = save(markers, "markers.dat")
        (episode,) = read_recording(save(data), ReadOptions(**options))
        return episode

    return read


@pytest.fixture
def zone(monkeypatch):
    """Be two hours east of Greenwich."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


def assert_run(episode, delay=0.0, markers=MARKERS):
    rows = np.floor(episode.times * 100 + 1e-3).astype(int)
    assert set(rows) == set(range(6))
    np.testing.assert_allclose(episode.inputs, INPUTS[rows])
    np.testing.assert_allclose(episode.marker_times, TIMES + delay, atol=1e-6)
    np.testing.assert_allclose(episode.markers, markers, atol=1e-8)


def european(text):
    return text.replace(",", ";").replace(".", ",")


WHOLE = {
    "vicon": lab.vicon,
    "vicon, cropped": lambda: lab.vicon(first=501),
    "vicon with decimal commas": lambda: european(lab.vicon()),
    "vicon without empty rows": lambda: lab.vicon().replace("\r\n\r\n", "\r\n"),
    "vicon in utf-16": lambda: lab.vicon().encode("utf-16"),
    "plotjuggler": lab.plotjuggler,
    "plotjuggler with text and infinity": lambda: (
        lab.plotjuggler().replace(",7,", ",inf,").replace(",8,", ",idle,")
    ),
    "c3d of floats": lab.c3d_file,
    "c3d of integers": lambda: lab.c3d_file(scale=0.5),
    "c3d in m": lambda: lab.c3d_file(unit="m", per_metre=1),
    "mat": lab.mat_file,
    "mat with time along the rows": lambda: lab.mat_file(
        t=TIMES, u=INPUTS.T, y=MARKERS.reshape(6, 9).T
    ),
    "mat with a struct": lambda: lab.mat_file(run={"t": TIMES, "u": INPUTS, "y": MARKERS}),
    "mat with vectors": lambda: lab.mat_file(
        time=EPOCH * 1000 + np.arange(6) * 10,
        **{f"u{i + 1}": INPUTS[:, i] for i in range(2)},
        **{f"{a}{i + 1}": MARKERS[:, i, j] for i in range(3) for j, a in enumerate("xyz")},
    ),
}
MARKERS_ALONE = {
    "motive": lab.motive,
    "motive in m": lambda: lab.motive("Meters", 1),
    "motive in cm": lambda: lab.motive("Centimeters", 100),
    "motive with rigid bodies": lambda: lab.motive(kind="Rigid Body"),
    "motive 1.21": lambda: lab.motive().replace(",Type,", ",,").replace(",Name,", ",,"),
    "motive with parents": lambda: lab.motive().replace("\n,,Rot", "\n,Parent,,\r\n,,Rot"),
    "motive with decimal commas": lambda: european(lab.motive()),
    "qualisys": lab.qualisys,
    "qualisys without time": lambda: lab.qualisys(timed=False),
    "qualisys without columns' names": lambda: lab.qualisys(named=False, hidden="NULL"),
    "qualisys without either": lambda: lab.qualisys(timed=False, named=False, hidden=""),
    "qualisys without keys": lambda: lab.qualisys(keys=False),
    "csv": lambda: lab.text(
        [["Time", *(f"{n}.{a} [mm]" for n in NAMES for a in "XYZ")]]
        + [[7 + TIMES[row], *lab.cells(row)] for row in range(6)]
    ),
}


@pytest.mark.parametrize("form", WHOLE)
def test_a_file_with_inputs_and_markers_needs_no_flags(read, form):
    assert_run(read(WHOLE[form]()))


@pytest.mark.parametrize("form", [*WHOLE, *MARKERS_ALONE])
def test_every_format_serves_as_a_marker_file(read, form):
    with pytest.warns(UserWarning, match="assumed to start together"):
        assert_run(read(lab.tension_log(), {**WHOLE, **MARKERS_ALONE}[form]()))


@pytest.mark.parametrize("form", MARKERS_ALONE)
def test_markers_alone_are_no_recording(read, form):
    with pytest.raises(InputError, match="--marker-file"):
        read(MARKERS_ALONE[form]())


def test_what_is_left_out_is_named(read):
    with pytest.warns(UserWarning, match="left out 'Base', 'Base:Marker1', 'Unlabeled 1007'"):
        read(lab.tension_log(), lab.motive())
    with pytest.warns(UserWarning, match="left out 'Plate - Force:Fz'"):
        read(lab.vicon())


def test_a_reflection_is_no_marker_among_unlabelled_ones(read):
    take = lab.motive().replace("Arm:", "Unlabeled ").replace("Rigid Body,", "Bone Marker,")
    with pytest.warns(UserWarning, match="took 'Unlabeled disk1'"):
        assert_run(read(lab.tension_log(), take))


@pytest.mark.parametrize("form", ["motive", "qualisys", "vicon", "c3d of floats", "csv"])
@pytest.mark.parametrize("prefix", ["", "Arm:"])
def test_names_pick_and_order_the_markers(read, form, prefix):
    data, names = {**WHOLE, **MARKERS_ALONE}[form](), [f"{prefix}tip", f"{prefix}disk1"]
    assert_run(read(lab.tension_log(), data, marker_names=names), markers=MARKERS[:, [2, 0]])
    with pytest.raises(InputError, match=r"names 'elbow', and the file has .*disk1"):
        read(lab.tension_log(), data, marker_names=["elbow"])


def test_several_subjects_need_names(read):
    with pytest.raises(InputError, match=r"several subjects.*--marker-names"):
        read(lab.vicon(subject="Wand"))
    assert_run(read(lab.vicon(subject="Wand"), marker_names=NAMES))


@pytest.mark.parametrize("make", [lab.vicon, lab.c3d_file])
def test_columns_name_analog_channels(read, make):
    episode = read(make(), columns={"u1": "T2", "u2": "t1"}, tensions=TensionMap(scale=[2]))
    np.testing.assert_allclose(episode.inputs[::2], 2 * INPUTS[:, ::-1])


def test_channels_that_are_not_forces_are_not_guessed(read):
    volts = lab.vicon().replace("N,N,N", "N,V,V")
    with pytest.raises(InputError, match=r"unclear which of .*T1.*--columns"):
        read(volts)
    with pytest.warns(UserWarning, match="--tension-scale"):
        assert_run(read(volts, columns={"u1": "T1", "u2": "T2"}))


def test_rigid_bodies_of_tracker_and_qualisys(read):
    seen = [np.reshape(lab.cells(row), (3, 3)) for row in range(6)]
    tracker = [
        ["Objects"],
        [100],
        ["", "", *(c for name in NAMES for c in [f"Global Angle {name}:{name}", *[""] * 5])],
        ["Frame", "Sub Frame", *["RX", "RY", "RZ", "TX", "TY", "TZ"] * 3],
        ["", "", *lab.thrice(["rad", "mm"]) * 3],
        *([row + 1, 0, *(c for xyz in seen[row] for c in [1, 2, 3, *xyz])] for row in range(6)),
    ]
    assert_run(read(lab.tension_log(), lab.text(tracker)))
    qualisys = [
        ["NO_OF_FRAMES", 6],
        ["BODY_NAMES", *NAMES],
        ["Frame", "Time", *(c for name in NAMES for c in [f"{name} X", "Y", "Z", "Roll", ""])],
        *([row, TIMES[row], *(c for xyz in seen[row] for c in [*xyz, 9, ""])] for row in range(6)),
    ]
    assert_run(read(lab.tension_log(), lab.text(qualisys, "\t")))


def test_the_analog_file_of_qualisys(read):
    keys = [["NO_OF_SAMPLES", 6], ["FREQUENCY", 100], ["TIME_STAMP", "2025-03-04, 09:29:59.990"]]
    analog = lab.text([*keys, ["CHANNEL_NAMES", "A", "B"], *INPUTS], "\t")
    assert_run(read(analog, lab.qualisys(), columns={"u1": "A", "u2": "B"}), delay=0.01)


def test_plotjuggler_with_a_topic_for_each_cell_and_body(read):
    cells = [f"/cell_{i}/wrench/force/z" for i in (1, 2)]
    rows = [["__time", *cells, *(f"/{n}/pose/position/{a}" for n in NAMES for a in "xyz")]]
    for row in range(6):
        values = [*INPUTS[row], *lab.cells(row, 1)]
        for step, (start, end) in enumerate([(0, 1), (1, 2), (2, 5), (5, 8), (8, 11)]):
            sparse = [""] * start + values[start:end] + [""] * (11 - end)
            rows.append([f"{TIMES[row] + step * 1e-4:.4f}", *sparse])
    topics = {"tension_topic": ["/cell_1", "/cell_2"], "tensions": TensionMap("wrench.force.z")}
    episode = read(lab.text(rows), **topics)
    np.testing.assert_allclose(episode.inputs[::2], INPUTS)
    np.testing.assert_allclose(episode.markers, MARKERS)


def test_plotjuggler_takes_the_flags_of_a_joint_state(read):
    episode = read(lab.plotjuggler(), tensions=TensionMap("position", order=["b", "a"]))
    assert episode.inputs.tolist() == [[8, 7]] * 6


def test_mat_variables_with_other_names(read):
    data = lab.mat_file(clock=TIMES, force=INPUTS[:, ::-1], pos=MARKERS.reshape(6, 9) * 1000)
    with pytest.raises(InputError, match=r"'clock', 'force', 'pos'.*--columns"):
        read(data)
    columns = {"t": "clock", "u1": "force(2)", "u2": "force(1)", "y": "pos"}
    assert_run(read(data, columns=columns, length_unit="mm"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"MATLAB 7.3 MAT-file".ljust(600, b"\0"), "'-v7'"),
        (lab.mat_file(t=TIMES, u=INPUTS[1:]), r"u has the size \(5, 2\)"),
        (lab.vicon().replace("4.5,5.5", "4.5,x", 1), "row 15: Cells - Force:T2 is 'x'"),
        (lab.vicon().replace("4.5,5.5", "4,5,5,5"), "row 15: it has 7 cells"),
        (lab.vicon().replace("\n3,0,99", "\n1,0,99"), "time goes back"),
        (lab.vicon().replace(",1,99", ",,99"), "the same frame and sub frame"),
        ("1741080600,0,,a,b,0.5,1.5\n1741080600,10,,a,b,2.5,3.5\n", "no header row"),
    ],
    ids=["mat 7.3", "sizes", "text", "commas", "order", "sub frames", "echo"],
)
def test_a_refusal_names_its_cause(read, data, cause):
    with pytest.raises(InputError, match=rf"run\.dat.*{cause}"):
        read(data)


def test_rows_that_end_early_may_end_in_a_delimiter(read):
    padded = read(lab.vicon().replace("\r\n", ",\r\n"))
    np.testing.assert_array_equal(padded.markers, read(lab.vicon()).markers)


def test_a_file_that_is_cut_off_gives_the_rest(read):
    with pytest.warns(UserWarning, match="row 13 is cut off"):
        assert len(read(lab.tension_log(), lab.motive()[:-30]).markers) == 5
    with pytest.warns(UserWarning, match="cut off after 2 of 6 frames"):
        assert len(read(lab.c3d_file()[: -512 + 200]).markers) == 2


def test_the_limit_on_values_holds_for_every_format(read, monkeypatch):
    for module, make in (
        ("table", lab.vicon),
        ("c3d_file", lab.c3d_file),
        ("mat_file", lab.mat_file),
    ):
        monkeypatch.setattr(f"softbot_models.recordings.exports.{module}.MAX_VALUES", 50)
        with pytest.raises(InputError, match="over 50 values"):
            read(make())


def test_two_files_line_up_by_their_dates(read, zone):
    log = lab.tension_log(EPOCH + 5 * 3600 - 0.02)
    assert_run(read(log, lab.motive(start="2025-03-04 04.30.00.000 PM")), delay=0.02)
    with pytest.warns(UserWarning, match="time zones 7 h apart"):
        assert_run(read(log, lab.qualisys()), delay=0.02)
    with pytest.warns(UserWarning, match="do not overlap, so they are assumed to start together"):
        assert_run(read(lab.tension_log(EPOCH + 100), lab.qualisys()))


@pytest.mark.parametrize("delay", [-0.025, 0.025])
def test_a_delay_beats_dates_and_no_marker_is_lost(read, delay):
    assert_run(read(lab.tension_log(EPOCH), lab.motive(), marker_delay=delay), delay)


def test_each_of_two_files_takes_the_columns_that_it_has(read):
    log = lab.tension_log().replace("t,u1,u2", "Zeit,A,B")
    columns = {"t": "Zeit", "u1": "A", "u2": "B", "x1": "tip.x", "y1": "tip.y", "z1": "tip.z"}
    assert_run(read(log, MARKERS_ALONE["csv"](), columns=columns), markers=MARKERS[:, 2:])


def test_a_bag_may_be_either_of_two_files(save, tmp_path):
    other = Episode(TIMES, INPUTS, TIMES, MARKERS + 1, "", EPOCH * 10**9)
    write_bag([other], tmp_path / "bag")
    options = ReadOptions(marker_file=save(lab.motive()), marker_delay=0.015)
    assert_run(*read_recording(tmp_path / "bag", options), 0.015)
    samples = list(read_samples(tmp_path / "bag", options))
    assert "".join(sample.topic[0] for sample in samples) == "ttmtmtmtmt"
    assert samples[2].values == pytest.approx(MARKERS[0].ravel())
    assert np.diff([sample.clock for sample in samples]).min() >= 0
    options = ReadOptions(marker_file=tmp_path / "bag")
    assert_run(*read_recording(save(lab.tension_log()), options), markers=MARKERS + 1)


def test_an_export_gives_the_samples_of_the_same_run_in_csv(save):
    header = ["t", "u1", "u2", *(f"{axis}{i}" for i in "123" for axis in "xyz")]
    rows = [[TIMES[row], *INPUTS[row], *lab.cells(row, 1)] for row in range(6)]
    ours = list(read_samples(save(lab.text([header, *rows]))))
    two = ReadOptions(marker_file=save(lab.qualisys(), "markers.tsv"))
    for data, options in ((lab.mat_file(), None), (lab.tension_log(), two)):
        for sample, expected in zip(read_samples(save(data), options), ours, strict=True):
            assert sample._replace(values=()) == expected._replace(values=())
            np.testing.assert_allclose(sample.values, expected.values)


@pytest.mark.parametrize(
    ("recording", "markers"),
    [
        ("c3d/trial.c3d", ""),
        ("iso_time/iso.csv", ""),
        ("matlab_mat/run.mat", ""),
        ("own_marker_names/run.csv", ""),
        ("plotjuggler_csv/export.csv", ""),
        ("vicon_nexus_csv/trial.csv", ""),
        ("motive_csv/tensions.csv", "motive_csv/take.csv"),
        ("qualisys_tsv/tensions.csv", "qualisys_tsv/measurement.tsv"),
        ("two_files/tensions.csv", "two_files/markers.csv"),
    ],
)
def test_the_outside_samples(shared, recording, markers):
    if "c3d" in recording:
        pytest.importorskip("c3d")
    folder, delay = shared / "lab_files", 0.3 if "two" in markers else None
    options = ReadOptions(marker_file=markers and folder / markers, marker_delay=delay)
    (episode,) = read_recording(folder / recording, options)
    (expected,) = read_recording(folder / "expected.csv")
    rows, seen = (
        np.floor(t * 100 + 1e-3).astype(int) for t in (episode.times, episode.marker_times)
    )
    true = expected.markers[seen]
    if "motive" in markers:
        true = true[..., [0, 2, 1]] * [1, 1, -1]
    assert (rows[-1], len(seen) >= 135) == (299, True)
    np.testing.assert_allclose(episode.inputs, expected.inputs[rows], atol=1e-5)
    np.testing.assert_allclose(episode.markers, true, atol=1e-7)
