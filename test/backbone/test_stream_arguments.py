import numpy as np
import pytest
from support import STEP

from softbot_models.backbone import CorrectedStream, Stream
from softbot_models.common import InputError


@pytest.mark.parametrize("kind", [Stream, CorrectedStream])
def test_a_reused_buffer_a_list_and_a_changed_result_make_no_difference(model, run, kind):
    buffer = run.inputs[0].copy()
    reusing, listing = kind(model, 0, buffer), kind(model, 0, buffer.tolist())
    for index, row in enumerate(run.inputs[:150]):
        buffer[:] = row
        reusing.push(index * STEP, buffer)[:] = np.nan
        state = listing.push(index * STEP, row.tolist())
    assert np.array_equal(reusing.push(149 * STEP, buffer), state)
    assert state == pytest.approx(model.run(run.times[:150], run.inputs[:150])[0][-1], abs=1e-9)


@pytest.mark.parametrize("bad", [[1, np.nan, 2], [20.0], "abc", [[1, 2, 3]], None, [1e9, 0, 0]])
def test_bad_inputs_are_refused_and_leave_the_stream_as_it_was(model, bad):
    stream, twin = (Stream(model, 0, [1, 2, 3]) for _ in range(2))
    with pytest.raises(InputError):
        Stream(model, 0, bad)
    with pytest.raises(InputError):
        stream.push(STEP, bad)
    assert np.array_equal(stream.push(2 * STEP, [3, 2, 1]), twin.push(2 * STEP, [3, 2, 1]))


@pytest.mark.parametrize("stamp", [0.01, np.nan, None, -1, 10**18])
def test_a_bad_stamp_is_refused(model, stamp):
    with pytest.raises(InputError):
        Stream(model, 0, [1, 2, 3]).push(stamp, [1, 2, 3])


def test_markers_are_copied_and_checked(model, run):
    streams = [CorrectedStream(model, 0, run.inputs[0]) for _ in range(2)]
    buffer = run.markers[1] + 1e-4
    streams[0].observe(STEP, buffer.tolist())
    streams[1].observe(STEP, buffer)
    buffer[:] = 0.3
    assert np.array_equal(*(stream.push(STEP, run.inputs[1]) for stream in streams))
    with pytest.raises(InputError, match="10 rows"):
        streams[0].observe(2 * STEP, buffer[1:])
