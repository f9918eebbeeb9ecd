"""Bags as labs record them, written with rosbags alone."""

import sqlite3

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support import ROOT

MOTOR, MOTORS = "float32 force\n", "std_msgs/Header header\nMotor[] motors\n"
STORE = get_typestore(Stores.ROS2_JAZZY)
for name, text in {
    "lab_msgs/msg/Motor": MOTOR,
    "lab_msgs/msg/Motors": MOTORS,
    "lab_msgs/msg/Dot": "string label\nbool occluded\nfloat64[3] xyz\n",
    "lab_msgs/msg/Dots": "std_msgs/Header header\nDot[] dots\n",
    "mocap4r2_msgs/msg/Marker": (
        "int8 id_type\nint32 marker_index\nstring marker_name\ngeometry_msgs/Point translation\n"
    ),
    "mocap4r2_msgs/msg/Markers": "std_msgs/Header header\nuint32 frame_number\nMarker[] markers\n",
    "mocap4r2_msgs/msg/RigidBody": (
        "string rigid_body_name\nMarker[] markers\ngeometry_msgs/Pose pose\n"
    ),
    "mocap4r2_msgs/msg/RigidBodies": (
        "std_msgs/Header header\nuint32 frame_number\nRigidBody[] rigidbodies\n"
    ),
    "softbot_models/msg/TendonTensions": (ROOT / "msg/TendonTensions.msg").read_text(),
}.items():
    STORE.register(get_types_from_msg(text, name))


def make(kind, *values):
    return STORE.types[kind.replace("/", "/msg/")](*values)


def header(stamp, frame=""):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def tensions(stamp, values):
    return make("softbot_models/TendonTensions", header(stamp), np.array(values, dtype=float))


def joints(stamp, names, values):
    return make(
        "sensor_msgs/JointState", header(stamp), names, np.zeros(0), np.zeros(0), np.array(values)
    )


def floats(values, bits=64):
    layout = make("std_msgs/MultiArrayLayout", [], 0)
    return make(f"std_msgs/Float{bits}MultiArray", layout, np.array(values, dtype=f"float{bits}"))


def motors(stamp, values):
    return make(
        "lab_msgs/Motors", header(stamp), [make("lab_msgs/Motor", value) for value in values]
    )


def markers(stamp, points):
    upright = make("geometry_msgs/Quaternion", 0, 0, 0, 1)
    poses = [make("geometry_msgs/Pose", make("geometry_msgs/Point", *p), upright) for p in points]
    return make("geometry_msgs/PoseArray", header(stamp), poses)


def pose(point):
    upright = make("geometry_msgs/Quaternion", 0, 0, 0, 1)
    return make("geometry_msgs/Pose", make("geometry_msgs/Point", *point), upright)


def body(stamp, point, frame="world"):
    return make("geometry_msgs/PoseStamped", header(stamp, frame), pose(point))


def frames(stamp, points, parent="world"):
    """Return a message of /tf, from a point for each child frame."""
    return make(
        "tf2_msgs/TFMessage",
        [
            make(
                "geometry_msgs/TransformStamped",
                header(stamp, parent),
                name,
                make(
                    "geometry_msgs/Transform",
                    make("geometry_msgs/Vector3", *point),
                    pose(point).orientation,
                ),
            )
            for name, point in points.items()
        ],
    )


def wrench(stamp, force):
    parts = (make("geometry_msgs/Vector3", *each) for each in (force, (0, 0, 0)))
    return make("geometry_msgs/WrenchStamped", header(stamp), make("geometry_msgs/Wrench", *parts))


def plate(stamp, height, frame=""):
    point, upright = (
        make("geometry_msgs/Point", 0, 0, height),
        make("geometry_msgs/Quaternion", 0, 0, 0, 1),
    )
    return make(
        "geometry_msgs/PoseStamped",
        header(stamp, frame),
        make("geometry_msgs/Pose", point, upright),
    )


def twist(stamp, speed, frame=""):
    parts = (make("geometry_msgs/Vector3", 0, 0, z) for z in (speed, 0))
    return make(
        "geometry_msgs/TwistStamped", header(stamp, frame), make("geometry_msgs/Twist", *parts)
    )


def record(path, messages, storage="MCAP", compression="NONE"):
    """Write (topic, time of receipt, message) in the order of receipt."""
    writer, connections = Writer(path, version=8, storage_plugin=StoragePlugin[storage]), {}
    writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        for topic, time, message in sorted(messages, key=lambda each: each[1]):
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=STORE
                )
            writer.write(
                connections[topic], time, STORE.serialize_cdr(message, message.__msgtype__)
            )
    return path


def as_humble(path):
    """Take the type definitions out of an SQLite bag."""
    database = sqlite3.connect(next(path.glob("*.db3")))
    database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3;")
    database.close()
    return path


def drive(stamp, names, positions, efforts):
    positions, efforts = (np.array(each, dtype=float) for each in (positions, efforts))
    return make("sensor_msgs/JointState", header(stamp), names, positions, np.zeros(0), efforts)


def imu(stamp, turn=(0, 0, 0, 1), rates=(0, 0, 0), force=(0, 0, 0), absent=()):
    """Return an Imu. ``absent`` has the indices of the three fields that are marked so."""
    kinds = ("Quaternion", "Vector3", "Vector3")
    fields = []
    for index, (kind, values) in enumerate(zip(kinds, (turn, rates, force), strict=True)):
        fields += make(f"geometry_msgs/{kind}", *values), np.r_[-float(index in absent), [0] * 8]
    return make("sensor_msgs/Imu", header(stamp), *fields)


def turned(message, *turns):
    """Return a message of poses or transforms, with these orientations."""
    turns = [make("geometry_msgs/Quaternion", *turn) for turn in turns]
    lists = (getattr(message, name, None) for name in ("poses", "transforms", "rigidbodies"))
    for each, turn in zip(next(filter(None, lists), [message]), turns, strict=True):
        if hasattr(each, "transform"):
            each.transform.rotation = turn
        else:
            getattr(each, "pose", each).orientation = turn
    return message
