"""PythTB (tight-binding models of crystals)."""

import numpy as np
from pythtb import tb_model, wf_array


def honeycomb(mass, hopping, flux=0.0):
    model = tb_model(2, 2, [[1, 0], [0.5, np.sqrt(0.75)]], [[1 / 3, 1 / 3], [2 / 3, 2 / 3]])
    model.set_onsite([-mass, mass])
    for cell in ([0, 0], [-1, 0], [0, -1]):
        model.set_hop(hopping, 0, 1, cell)
    for cell in ([1, 0], [-1, 1], [0, -1]):
        model.set_hop(0.15 * np.exp(1j * flux), 0, 0, cell)
        model.set_hop(0.15 * np.exp(-1j * flux), 1, 1, cell)
    return model


def band_structure(x):
    model = honeycomb(*x)
    path = model.k_path([[0.05, 0], [2 / 3, 1 / 3], [0.5, 0.5]], 9, report=False)[0]
    return np.sum(model.solve_all(path)[0] ** 2)


def polarization(x):
    chain = tb_model(1, 1, [[1.0]], [[0.0], [x[3]]])
    chain.set_onsite([x[0], -x[0]])
    chain.set_hop(x[1], 0, 1, [0])
    chain.set_hop(x[2], 1, 0, [1])
    states = wf_array(chain, [11])
    states.solve_on_grid([0.0])
    return states.berry_phase([0])


def berry_curvature(x):
    states = wf_array(honeycomb(*x), [5, 5])
    states.solve_on_grid([0.03, 0.01])
    return np.sum(states.berry_flux([0], individual_phases=True) ** 2)


def ribbon_edge_state(x):
    ribbon = honeycomb(*x).cut_piece(4, 1, glue_edgs=False)
    energies, states = ribbon.solve_one([0.4], eig_vectors=True)
    return energies[3] + ribbon.position_expectation(states, 1)[3]


def spin_orbit_splitting(x):
    wire = tb_model(1, 1, [[1.0]], [[0.0]], nspin=2)
    wire.set_onsite([[0.0, x[0], 0.0, x[1]]])
    wire.set_hop([-1.0, 0.0, 1j * x[2], 0.0], 0, 0, [1])
    energies = wire.make_supercell([[2]]).solve_one([0.3])
    return energies[1] - energies[0]


CASES = [
    (band_structure, (np.array([0.3, -1.0, 0.8]),), None),
    (polarization, (np.array([0.4, -1.0, -0.6, 0.45]),), None),
    (berry_curvature, (np.array([0.3, -1.0, 0.8]),), None),
    (ribbon_edge_state, (np.array([0.3, -1.0, 0.8]),), None),
    (spin_orbit_splitting, (np.array([0.2, 0.1, 0.35]),), None),
]
