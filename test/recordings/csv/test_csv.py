import numpy as np
import pytest

from softbot_models.common import InputError
from softbot_models.recordings import Episode, ReadOptions, TensionMap, read_recording, write_csv

CLEAN = "t,u1,u2,x1,y1,z1\n0.0,1.5,2.0,0.1,0.2,0.3\n0.01,2.5,3.0,,,\n0.02,3.5,4.0,0.4,0.5,0.6\n"


def with_times(*times):
    head, *rows = CLEAN.splitlines()
    return "\n".join(
        [head, *(time + row[row.index(",") :] for time, row in zip(times, rows, strict=True))]
    )


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "upper case and spaces": CLEAN.upper().replace(",", " , ").encode(),
    "title and empty rows": ("Run 7, Monday\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n")).encode(),
    "reordered and extra columns": (
        "\n".join(",".join(["note", *row.split(",")[::-1]]) for row in CLEAN.splitlines()).encode()
    ),
    "comments": CLEAN.replace("0.01,", "# a pause\n#0.005,9,9,9,9,9\n0.01,").encode(),
    "a first column of #1": ("take," + CLEAN.replace("\n0", "\n#1,0")).encode(),
    "epoch seconds": with_times("1700000000.00", "1700000000.01", "1700000000.02").encode(),
    "epoch nanoseconds": with_times(*(f"17000000000{i}0000000" for i in range(3))).encode(),
    "iso date-times": with_times(
        "2025-03-04T09:59:59.99Z", "2025-03-04 12:00:00+02:00", "2025-03-04T05:00:00.010000000-0500"
    ).encode(),
    "a row of units": with_times("0", "10", "20")
    .replace("z1\n", "z1\n[ms],[N],[N],[cm],[cm],[cm]\n")
    .replace("0.1,0.2,0.3", "10,20,30")
    .replace("0.4,0.5,0.6", "40,50,60")
    .encode(),
    "a spare column twice": CLEAN.replace("\n", ",index,index\n").encode(),
    "a row without units": CLEAN.replace("z1\n", "z1\n,-,-,-,-,-\n").encode(),
    "marker_01_x": CLEAN.replace("x1,y1,z1", "marker_01_x,marker_01_y,marker_01_z").encode(),
    "x_tip": CLEAN.replace("x1,y1,z1", "x_tip,y_tip,z_tip").encode(),
    "TipX (m)": CLEAN.replace("x1,y1,z1", "TipX (m),TipY (m),TipZ (m)").encode(),
}


def read(tmp_path, data, **options):
    path = tmp_path / "run.csv"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_recording(path, ReadOptions(**options))


def assert_clean(episodes):
    (episode,) = episodes
    assert episode.times == pytest.approx([0, 0.01, 0.02], abs=1e-12)
    assert episode.inputs.tolist() == [[1.5, 2], [2.5, 3], [3.5, 4]]
    np.testing.assert_allclose(
        episode.markers[:, 0], [[0.1, 0.2, 0.3], [np.nan] * 3, [0.4, 0.5, 0.6]]
    )


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    assert_clean(read(tmp_path, SAVED[form]))


def test_flags_give_other_names_units_and_orders(tmp_path):
    text = "Zeit,B,A,x1,y1,z1\n0,1,0.75,100,200,300\n10,1.5,1.25,0,0,0\n20,2,1.75,400,500,600\n"
    columns, tensions = {"t": "Zeit", "u1": "B", "u2": "A"}, TensionMap(order=[1, 0], scale=[2])
    assert_clean(
        read(tmp_path, text, columns=columns, time_unit="ms", length_unit="mm", tensions=tensions)
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("2.5", "abc"), "row 3: u1 is 'abc'"),
        (("0.01", ""), "row 3: t is empty"),
        (("0.01", "#REF!"), "row 3: t is '#REF!'"),
        (("0.02", "0.005"), "row 4: time goes back"),
        (("1.5", "1,5"), "row 2: it has 7 cells"),
        (("y1", "x1"), "x1 appears twice"),
        (("x1,y1,z1", "x,y,z,x,y,z"), "x appears twice"),
        (("u1", "force"), "--columns"),
        (("0.0,", "04/03/2025 09:30,"), "row 2: the time '04/03/2025 09:30' is not an ISO 8601"),
        (("z1\n", "z1\ns,N,N,in,in,in\n"), "'x1' is in none of m, cm, mm"),
    ],
)
def test_what_is_ambiguous_gets_the_file_row_and_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=rf"run\.csv.*{cause}"):
        read(tmp_path, CLEAN.replace(*change))


def test_named_markers_go_by_their_numbers_and_other_vectors_are_none(tmp_path):
    names = ("m10_", "m2_", "m2_q", "vel_", "target_")
    header = ",".join(["t", "u1", *(name + axis for name in names for axis in "xyz")])
    with pytest.warns(UserWarning, match="left out 'target';"):
        (episode,) = read(tmp_path, header + "\n" + ",".join(map(str, range(17))))
    assert episode.markers.tolist() == [[[5, 6, 7], [2, 3, 4]]]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("names", "warning"),
    [
        ("a,b,c", "no markers among 'a', 'b', 'c'.*--columns"),
        ("p_x,p_y,c", "left out 'p_x', 'p_y'"),
        ("p_x [px],p_y [px],p_z [px]", "left out 'p';"),
    ],
)
def test_columns_that_may_be_markers_are_not_ignored_in_silence(tmp_path, names, warning):
    with pytest.warns(UserWarning, match=warning):
        assert not read(tmp_path, CLEAN.replace("x1,y1,z1", names))[0].markers.size


def test_a_file_cut_in_mid_row_gives_the_rest_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="row 5 is cut off"):
        assert_clean(read(tmp_path, CLEAN + "0.03,4."))


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path, "1" * 300_000)


def test_episodes_stay_apart_and_their_names_stay_text(tmp_path):
    times, inputs = np.arange(3.0), np.ones((3, 1))
    write_csv(
        [Episode(times, inputs, times, np.empty((3, 0, 3)), name) for name in ("=1+1", "b")],
        tmp_path / "a.csv",
    )
    assert "'=1+1" in (tmp_path / "a.csv").read_text()
    assert [len(episode.times) for episode in read_recording(tmp_path / "a.csv")] == [3, 3]
