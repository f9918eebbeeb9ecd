"""The commands that a recording holds beside its measured inputs."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbot_models.recordings import read_recording, write_csv

OTHERS = "tension1,tension2,qx1,qy1,qz1,qw1,imu1_qx,imu1_qy,imu1_qz,imu1_qw"


@pytest.mark.parametrize("markers", [0, 1])
def test_commands_are_read_and_written_and_no_optional_column_is_a_marker(tmp_path, markers):
    path, tail = tmp_path / "run.csv", ",0.1,0.2,0.3" * markers + ",7" * 10
    header = "t,command2,u1,u2,Command_1" + ",x1,y1,z1" * markers + f",{OTHERS}"
    path.write_text(f"{header}\n0,,1,2,{tail}\n0.1,6,1,2,5{tail}\n0.2,8,1,2,7{tail}\n")
    for _ in range(2):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            [episode] = read_recording(path)
        assert (episode.inputs.shape, episode.markers.shape) == ((3, 2), (3, markers, 3))
        assert_allclose(
            np.column_stack(episode.measurements["commands"]), [[0.1, 5, 6], [0.2, 7, 8]]
        )
        write_csv([episode], path)


def test_commands_that_do_not_match_the_inputs_are_left_out_aloud(tmp_path):
    (path := tmp_path / "run.csv").write_text("t,u1,u2,command1\n0,1,2,go\n")
    with pytest.warns(UserWarning, match="left out 'command1'"):
        assert not read_recording(path)[0].measurements
