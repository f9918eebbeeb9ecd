"""Rigid bodies' orientations in the capture programs' exports."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from softbot_models.recordings import ReadOptions, read_recording

pytestmark = pytest.mark.filterwarnings("ignore")
TURNED, STILL = (
    "0,0,0.6,0.8",
    "0,0,0,1",
)  # the tip is turned about z, and hidden in the second frame
MOTIVE = f"""Format Version,1.23,Length Units,Meters

,Type{",Rigid Body" * 14}
,Name{",tip" * 7}{",mid" * 7}
,{(",Rotation" * 4 + ",Position" * 3) * 2}
Frame,Time (Seconds){",X,Y,Z,W,X,Y,Z" * 2}
0,0.00,{TURNED},0,0,0.2,{STILL},0,0,0.1
1,0.01,{TURNED},,,,{STILL},0,0,0.1
"""
VICON = f"""Objects
100
,,Global Angle (Quaternion) tip:tip,,,,,,,Global Angle (Quaternion) mid:mid,,,,,,
Frame,Sub Frame{",RX,RY,RZ,RW,TX,TY,TZ" * 2}
,{",,,,,mm,mm,mm" * 2}
1,0,{TURNED},0,0,200,{STILL},0,0,100
2,0,{TURNED},,,,{STILL},0,0,100
"""
BODY = ",X,Y,Z,Roll,Pitch,Yaw,Residual" + "".join(f",Rot[{index}]" for index in range(9))
QUALISYS = f"""NO_OF_FRAMES,2
FREQUENCY,100
BODY_NAMES,tip,mid
Frame,Time{BODY * 2}
1,0.00,0,0,200,0,0,73.74,1,0.28,0.96,0,-0.96,0.28,0,0,0,1,0,0,100,0,0,0,1,1,0,0,0,1,0,0,0,1
2,0.01,0,0,0,0,0,0,-1,0,0,0,0,0,0,0,0,0,0,0,100,0,0,0,1,1,0,0,0,1,0,0,0,1
""".replace(",", "\t")
FIELDS = [f"orientation/{axis}" for axis in "xyzw"] + [f"position/{axis}" for axis in "xyz"]
SERIES = ",".join(f"/{body}/pose/{field}" for body in ("tip", "mid") for field in FIELDS)
PLOTJUGGLER = f"__time,{SERIES}\n0,{TURNED},0,0,0.2,{STILL},0,0,0.1\n0.01,,,,,,,,{STILL},0,0,0.1\n"


@pytest.mark.parametrize(
    "text", [MOTIVE, VICON, QUALISYS, PLOTJUGGLER], ids=["motive", "vicon", "qualisys", "juggler"]
)
def test_a_body_that_is_seen_and_turned_has_its_orientation_in_its_markers_place(tmp_path, text):
    (inputs := tmp_path / "inputs.csv").write_text("t,u1\n0,1\n1,1\n")
    (take := tmp_path / "take.csv").write_text(text)
    options = ReadOptions(marker_file=take, marker_names=["mid", "tip"], marker_delay=0.5)
    times, values = read_recording(inputs, options)[0].measurements["orientations"]
    assert times.tolist() == [0.5]
    assert_allclose(values, [[np.nan] * 4 + [0, 0, 0.6, 0.8]], atol=1e-9)
