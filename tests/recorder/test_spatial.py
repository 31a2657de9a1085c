"""scipy.spatial: rotations, nearest neighbours and distances."""

import numpy as np
import pytest
from scipy import spatial
from scipy.spatial import KDTree, cKDTree, distance
from scipy.spatial.transform import Rotation

import tinyad
from tests.recorder.differences import assert_derivatives, noise

X = noise(0, 5, 3)
FIXED = Rotation.from_rotvec([0.3, -1.0, 0.2])


def described(rotation):
    return rotation.as_matrix(), rotation.as_rotvec(), rotation.as_quat(), rotation.as_euler("ZYX"), rotation.as_mrp()


def composed(x):
    many, one = Rotation.from_euler("xzx", 40 * x, degrees=True), Rotation.from_quat(x.ravel()[:4])
    return (FIXED * many * one.inv())[1:].apply(x[0]), FIXED.apply(x, inverse=True), Rotation.from_mrp(x[0]).magnitude()


def neighbours(x):
    distances, _ = KDTree(x.tolist()).query(x[:2] / 2, 3, distance_upper_bound=1.1)
    periodic = cKDTree(x % 2, boxsize=2 + (x[0, 0] - X[0, 0]))
    return distances[np.isfinite(distances)], periodic.query([0.1, 1.9, 0.2], p=1)[0], periodic.maxes


def polytope(x):
    planes = np.array([[-1.0, 0, 0], [0, -1, 0], [1, 2, -4], [2, 1, -4], [1, 1, -9]]) + 0.05 * x
    found = spatial.HalfspaceIntersection(planes, 0.5 + 0.01 * x[0, :2])
    return found.intersections[np.argsort(found.intersections @ [1.0, 0.3])], found.halfspaces, found.interior_point


CASES = {
    "rotation vectors": lambda x: described(Rotation.from_rotvec(x)),
    "no rotation": lambda x: described(Rotation.from_rotvec(x[0] - X[0])),
    "matrices": lambda x: Rotation.from_matrix(FIXED.as_matrix() @ Rotation.from_rotvec(x).as_matrix()).as_rotvec(),
    "composition": composed,
    "neighbours": neighbours,
    "near pairs": lambda x: KDTree(x).sparse_distance_matrix(KDTree(x / 2), 1.0),
    "squareform": lambda x: distance.squareform(distance.pdist(x, "cosine")),
    "hull": lambda x: ((hull := spatial.ConvexHull(x[:, :2])).volume, hull.area, hull.equations, hull.points),
    "polytope": polytope,
    "hausdorff": lambda x: spatial.distance.directed_hausdorff(x[:2], x[2:])[0],
}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=pytest.mark.thorough) if x == "composition" else x for x in CASES]
)
def test_case(name):
    assert_derivatives(CASES[name], X, step=1e-4)


def test_a_corner_at_which_too_many_planes_meet():
    def pyramid(height):
        sides = [[1.0, 0, 1, -height], [-1, 0, 1, -1], [0, 1, 1, -1], [0, -1, 1, -1]]
        return spatial.HalfspaceIntersection([*sides, [0, 0, -1, 0]], [0, 0, 0.2])

    assert tinyad.grad(lambda height: pyramid(height).intersections[:, 0].max())(1.0) == pytest.approx(1)
    for lost in (lambda height: pyramid(height).intersections[:, 2].max(), lambda height: pyramid(height).dual_volume):
        with pytest.raises(tinyad.UnsupportedError, match="HalfspaceIntersection"):
            tinyad.grad(lost)(1.0)
