"""Nearest neighbours and hulls. Which points they are is piecewise constant, and their distances are not."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np
from scipy import sparse, spatial

from tinyad.api.transforms import stop_gradient
from tinyad.recorder import moves
from tinyad.recorder.calls import lets_be
from tinyad.recorder.rules import constant, replaces, unfollowed, with_derivative_of, without_derivative
from tinyad.rules import _rotations
from tinyad.rules._proxies import checked
from tinyad.rules._scipy_private import private

__all__ = ["_rotations"]

if not private("plain rotations", "from_quat"):
    importlib.import_module("tinyad.rules._native_rotations")

_TREE = ("data", "leafsize", "compact_nodes", "copy_data", "balanced_tree", "boxsize")


lets_be(spatial.cKDTree.__new__)


@replaces(spatial.cKDTree)
def _new_tree(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    tree = unfollowed(kind.__new__, kind)
    _build(spatial.cKDTree.__init__, tree, *args, **kwargs)
    return tree


@replaces(spatial.KDTree.__init__)
def _build(original: Any, tree: Any, /, *args: Any, **kwargs: Any) -> None:
    """The tree's own arrays, which may be read-only, are given the derivatives of its points."""
    given = dict(zip(_TREE, args, strict=False)) | kwargs
    points = np.array(given["data"], float, order="C", copy=given.get("copy_data") or None)
    unfollowed(original, tree, **given | {"data": points, "copy_data": False})
    if not np.may_share_memory(tree.data, points):
        moves.like(tree.data, points)
    if len(points):
        moves.like((tree.mins, tree.maxes), (points.min(0), points.max(0)))
    if tree.boxsize is not None:
        moves.like(tree.boxsize, np.broadcast_to(given["boxsize"], tree.m))


def _lengths(tree: Any, offsets: Any, p: Any) -> Any:
    if tree.boxsize is not None:
        turns = unfollowed(lambda: np.round(offsets / np.where(tree.boxsize > 0, tree.boxsize, np.inf)))
        offsets = offsets - turns * tree.boxsize
    return np.sqrt(np.sum(offsets * offsets, -1)) if p == 2 else np.linalg.norm(offsets, p, -1)


@replaces(spatial.cKDTree.query)
def _query(original: Any, tree: Any, x: Any, k: Any = 1, eps: Any = 0, p: Any = 2, *args: Any, **kwargs: Any) -> Any:
    distances, nearest = unfollowed(original, tree, x, k, eps, p, *args, **kwargs)
    if not tree.n:
        return distances, nearest
    x = np.asarray(x, float).reshape(-1, 1, tree.m)
    rows = np.reshape(nearest, (len(x), -1))
    lengths = _lengths(tree, x - tree.data[np.minimum(rows, tree.n - 1)], p)
    return checked(distances, np.where(rows < tree.n, lengths, np.inf), "scipy.spatial.KDTree.query"), nearest


@replaces(spatial.cKDTree.sparse_distance_matrix)
def _near_pairs(
    original: Any, tree: Any, other: Any, max_distance: Any, p: Any = 2.0, *args: Any, **kwargs: Any
) -> Any:
    found = unfollowed(original, tree, other, max_distance, p, *args, **kwargs)
    pairs = unfollowed(original, tree, other, max_distance, p, "ndarray")
    lengths = _lengths(tree, tree.data[pairs["i"]] - other.data[pairs["j"]], p)
    lengths = checked(pairs["v"].copy(), lengths, "scipy.spatial.KDTree.sparse_distance_matrix")
    if sparse.issparse(found):
        matrix = sparse.coo_array if isinstance(found, sparse.sparray) else sparse.coo_matrix
        return matrix((lengths, (pairs["i"], pairs["j"])), found.shape).asformat(found.format)
    if isinstance(found, dict):
        return dict(zip(found, lengths.tolist(), strict=True))
    found["v"] = lengths
    return found


@replaces(spatial.distance.directed_hausdorff)
def _hausdorff(original: Any, u: Any, v: Any, *args: Any, **kwargs: Any) -> Any:
    length, i, j = constant(original, u, v, *args, **kwargs)
    return with_derivative_of(length, np.linalg.norm(np.asarray(u)[i] - np.asarray(v)[j])), i, j


@replaces(spatial.ConvexHull)
def _hull(kind: Any, points: Any, *args: Any, **kwargs: Any) -> Any:
    """Which points make each facet is constant. The volume is that of the cones over the facets."""
    points = np.array(points, float)
    hull, count = unfollowed(kind, stop_gradient(points), *args, **kwargs), points.shape[1]
    corners, outward = points[hull.simplices], hull.equations[:, :-1]
    edges = corners[:, 1:] - corners[:, :1]
    normals = np.stack([(-1) ** k * np.linalg.det(np.delete(edges, k, 2)) for k in range(count)], 1)
    normals = normals * np.sign(np.sum(normals * outward, 1, keepdims=True)) / math.factorial(count - 1)
    areas, heights = np.linalg.norm(normals, axis=1), np.sum(normals * (corners[:, 0] - points.mean(0)), 1)
    planes = np.column_stack([normals, -np.sum(normals * corners[:, 0], 1)]) / areas[:, None]
    for name, proxy in {"area": areas.sum(), "volume": heights.sum() / count, "equations": planes}.items():
        setattr(hull, name, checked(getattr(hull, name), proxy, "scipy.spatial.ConvexHull"))
    moves.like((hull.points, hull.min_bound, hull.max_bound), (points, points.min(0), points.max(0)))
    return hull


@replaces(spatial.HalfspaceIntersection)
def _polytope(kind: Any, halfspaces: Any, interior_point: Any, *args: Any, **kwargs: Any) -> Any:
    """Which planes meet at each corner is constant. Where too many do, the corner may split, and has no derivative."""
    planes, inside = np.array(halfspaces, float), np.array(interior_point, float)
    name = "scipy.spatial.HalfspaceIntersection"
    found = unfollowed(kind, stop_gradient(planes), stop_gradient(inside), *args, **kwargs)
    corners, facets = found.intersections, found.dual_facets
    for part in ("intersections", "dual_points", "dual_equations", "dual_area", "dual_volume"):
        setattr(found, part, without_derivative(getattr(found, part), name, planes, inside))
    if simple := [k for k, facet in enumerate(facets) if len(facet) == len(inside) and np.isfinite(corners[k]).all()]:
        meeting = planes[np.array([facets[k] for k in simple])]
        proxy = np.linalg.solve(meeting[..., :-1], -meeting[..., -1:])
        found.intersections[simple] = checked(corners[simple], proxy, name)
    moves.like((found.halfspaces, found.interior_point), (planes, inside))
    return found
