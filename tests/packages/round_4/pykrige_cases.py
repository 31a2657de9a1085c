"""PyKrige (geostatistics)."""

import numpy as np
from pykrige import OrdinaryKriging, OrdinaryKriging3D, UniversalKriging

EAST, NORTH, DEPTH = np.random.default_rng(3).uniform(0, 5, (3, 14))
GRADES = np.sin(EAST / 2) + 0.3 * NORTH + 0.1 * np.random.default_rng(4).normal(size=14)
GRID = np.linspace(0.5, 4.5, 4)


def mapped_grades(x):
    variogram = {"sill": x[0], "range": x[1], "nugget": x[2]}
    model = OrdinaryKriging(EAST, NORTH, GRADES, "spherical", variogram, anisotropy_scaling=x[3], anisotropy_angle=30)
    estimate, variance = model.execute("grid", GRID, GRID)
    return np.sum(estimate**2) + variance.mean()


def next_borehole(x):
    model = OrdinaryKriging(np.r_[EAST, x[0]], np.r_[NORTH, x[1]], np.r_[GRADES, 1.0], "gaussian", [1.0, 3.0, 0.05])
    return model.execute("grid", GRID, GRID, backend="loop", n_closest_points=6)[1].sum()


def cross_validation(x):
    model = OrdinaryKriging(EAST, NORTH, GRADES, "exponential", list(x), enable_statistics=True)
    return model.Q1 + model.cR


def regional_drift(x):
    wells = np.array([[x[0], x[1], x[2]]])
    drifts = ["regional_linear", "point_log"]
    model = UniversalKriging(EAST, NORTH, GRADES, "linear", [0.4, 0.02], drift_terms=drifts, point_drift=wells)
    return model.execute("masked", GRID, GRID, mask=np.eye(4, dtype=bool))[0].sum()


def ore_body(grades):
    model = OrdinaryKriging3D(EAST, NORTH, DEPTH, grades, "power", [0.5, 1.2, 0.01], pseudo_inv=True)
    return np.sum(model.execute("points", GRID, GRID[::-1], GRID)[0] ** 2)


CASES = [
    (mapped_grades, (np.array([1.0, 3.3, 0.05, 1.4]),), None),
    (next_borehole, (np.array([2.2, 3.1]),), None),
    (cross_validation, (np.array([1.0, 4.0, 0.05]),), None),
    (regional_drift, (np.array([2.4, 1.3, -1.0]),), None),
    (ore_body, (GRADES.copy(),), None),
]
