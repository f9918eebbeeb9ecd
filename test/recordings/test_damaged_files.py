"""Whatever happens to a file, reading it gives a result or a clear error."""

import io
import json

import lab_exports
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT

from softbot_models.backbone import CorrectedStream, load_model
from softbot_models.common import InputError
from softbot_models.pipeline.monitor.settings import MonitorSettings
from softbot_models.pipeline.parameters.node_parameters import read_parameters
from softbot_models.recordings import ReadOptions, read_recording
from softbot_models.rod import load_arm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PIECES = [
    b"",
    b"\0",
    b"\n",
    b",",
    b";",
    b'"',
    b"-",
    b"nan",
    b"1e999",
    b"\xff\xfe",
    b": ",
    b"[",
    b"&a ",
    b"*a",
    b"!!",
    b"9" * 30,
]
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.sampled_from([0, 1, 5, 10**9]),
        st.sampled_from(PIECES) | st.binary(max_size=4),
    ),
    min_size=1,
    max_size=4,
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def outcome(read, path, data, edits=()):
    """Return what was read, or None after an error that names the file."""
    for place, cut, piece in edits:
        at = int(place * len(data))
        data = data[:at] + piece + data[at + cut :]
    path.write_bytes(data)
    try:
        return read(path)
    except InputError as error:
        assert path.name in str(error)
        return None


@given(EDITS)
def test_a_damaged_csv_file(folder, edits):
    data = (ROOT / "test/formats/model_1.csv").read_bytes()[:1500]
    for episode in outcome(read_recording, folder / "run.csv", data, edits) or []:
        assert np.isfinite(episode.inputs).all() and np.all(np.diff(episode.times) >= 0)


@pytest.mark.parametrize(
    "make",
    [
        lab_exports.motive,
        lab_exports.vicon,
        lab_exports.qualisys,
        lab_exports.plotjuggler,
        lab_exports.c3d_file,
        lab_exports.mat_file,
    ],
)
@settings(max_examples=40)
@given(edits=EDITS)
def test_a_damaged_export(folder, make, edits):
    data, log = make(), folder / "log.csv"
    data = data if isinstance(data, bytes) else data.encode()
    log.write_text(lab_exports.tension_log())
    for read in (read_recording, lambda path: read_recording(log, ReadOptions(marker_file=path))):
        for episode in outcome(read, folder / "export.dat", data, edits) or []:
            assert np.isfinite(episode.inputs).all() and not np.isinf(episode.markers).any()


def test_a_mat_file_that_crashes_its_library(folder):
    data = bytearray(lab_exports.mat_file(compressed=False))
    data[177] = 0x7F  # in the type of the first variable's numbers
    assert outcome(read_recording, folder / "run.mat", bytes(data)) is None


@given(EDITS)
def test_a_damaged_arm_file(folder, edits):
    arm = outcome(
        load_arm, folder / "arm.yaml", (ROOT / "config/reference_arm.yaml").read_bytes(), edits
    )
    assert arm is None or arm.bending_stiffness > 0


@given(EDITS)
def test_a_damaged_parameter_file(folder, edits):
    data = (ROOT / "config/demo.yaml").read_bytes()
    values = outcome(
        lambda path: read_parameters(path, "contact_monitor"), folder / "params.yaml", data, edits
    )
    assert values is None or MonitorSettings().changed(values).force_limit > 0


@settings(max_examples=40)
@given(EDITS)
def test_a_damaged_bag(folder, edits):
    data = (ROOT / "resource/example_bag/example_bag.mcap").read_bytes()[:20_000]
    for episode in outcome(read_recording, folder / "run.mcap", data, edits) or []:
        assert np.isfinite(episode.inputs).all()


@given(EDITS)
def test_a_damaged_model_file(folder, edits):
    source = ROOT / "test/formats/model_1.npz"
    model = outcome(load_model, folder / "model.npz", source.read_bytes(), edits)
    assert model is None or model.id == load_model(source).id


@pytest.mark.slow
@given(st.data())
def test_a_model_file_with_a_wrong_entry(folder, data):
    arrays = dict(np.load(ROOT / "test/formats/model_1.npz"))
    header = json.loads(arrays["header"].tobytes())
    name = data.draw(st.sampled_from([*header, *arrays]))
    if name in header:
        header[name] = data.draw(JSON)
    else:
        arrays[name] = data.draw(
            st.sampled_from(
                [
                    arrays[name][1:],
                    arrays[name].T,
                    np.zeros(0),
                    np.array("x"),
                    np.nan * arrays[name],
                ]
            )
        )
    if name != "header":
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(buffer := io.BytesIO(), **arrays)
    if model := outcome(load_model, folder / "model.npz", buffer.getvalue()):
        stream = CorrectedStream(model, 0, np.zeros(3))
        assert np.isfinite(model.markers(stream.push(10**7, np.zeros(3)))).all()
