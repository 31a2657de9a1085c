"""Nashpy (games of two players)."""

import nashpy
import numpy as np

ROWS = np.array([[0.1, -1.2, 1.0], [1.1, 0.2, -0.9], [-0.8, 1.3, 0.05]])
COLUMNS = np.array([[0.0, 1.1, -1.3], [-0.7, 0.15, 1.2], [0.9, -1.0, -0.1]])
STAKES = np.array([1.0, 2.0, 4.0])


def mixed_equilibrium(payoffs):
    game = nashpy.Game(payoffs, COLUMNS)
    row, column = next(game.support_enumeration())
    return game[row, column][0] + column @ STAKES


def pivoted_equilibrium(payoffs):
    return nashpy.Game(payoffs, COLUMNS).lemke_howson(initial_dropped_label=0)[1] @ STAKES


def vertex_equilibrium(payoffs):
    return next(nashpy.Game(payoffs, COLUMNS).vertex_enumeration())[1] @ STAKES


def minimax_strategy(payoffs):
    return nashpy.Game(payoffs).linear_program()[0] @ STAKES


def evolving_population(payoffs):
    shares = nashpy.Game(payoffs).replicator_dynamics(y0=np.array([0.5, 0.3, 0.2]), timepoints=np.linspace(0, 2, 9))
    return shares[-1] @ STAKES


# Differences of Nashpy's `odeint` are off by 3e-6, so these were taken with its tolerances at 1e-13.
SLOPES = [-0.3843369, -0.3828090, -0.2071733, 0.1811916, 0.1446573, 0.0812109, 0.2031453, 0.2381517, 0.1259623]
CASES = [
    (mixed_equilibrium, (ROWS.copy(),), None),
    (pivoted_equilibrium, (ROWS.copy(),), None),
    (vertex_equilibrium, (ROWS.copy(),), None),
    (minimax_strategy, (ROWS.copy(),), None),
    (evolving_population, (ROWS.copy(),), SLOPES),
]
