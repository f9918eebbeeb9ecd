"""Poses for the tests of frames, computed with scipy and not with the package."""

import numpy as np
from scipy.spatial.transform import Rotation


def placed(position=(0, 0, 0), turn=(0, 0, 0)):
    """Return the matrix of a position and a rotation vector."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(turn).as_matrix(), position
    return matrix


def pose(matrix):
    return [*matrix[:3, 3].tolist(), *Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()]


def moved(matrix, points):
    return np.reshape(points, (-1, 3)) @ matrix[:3, :3].T + matrix[:3, 3]


WORLD_FROM_BASE = placed((1.0, -2.0, 0.7), (0.4, -1.1, 0.8))
PLATE_IN_BASE = placed((0.05, 0.0, 0.56), (0.3, 0.2, 0.0))
