"""PYPOWER (power flow in electricity grids)."""

import numpy as np
from pypower import api
from pypower.idx_brch import BR_X, PF, PT, TAP
from pypower.idx_bus import PD, QD, VM
from pypower.idx_gen import PG, VG
from pypower.totcost import totcost


def options(**chosen):
    return api.ppoption(VERBOSE=0, OUT_ALL=0, PF_TOL=1e-12, **chosen)


def line_losses(x):
    case = api.case14()
    case["gen"][1, PG], case["gen"][1, VG], case["branch"][7, TAP] = x
    solved, _ = api.runpf(case, options())
    return np.sum(solved["branch"][:, PF] + solved["branch"][:, PT])


def voltage_profile(x):
    case = api.case14()
    case["bus"][:, [PD, QD]] *= x
    solved, _ = api.runpf(case, options(PF_ALG=2, PF_MAX_IT_FD=100))
    return np.sum((solved["bus"][:, VM] - 1) ** 2)


def direct_current_cost(x):
    case = api.case30()
    case["bus"][:, PD] *= x[0]
    case["branch"][2, BR_X] = x[1]
    solved, _ = api.rundcpf(case, options())
    return totcost(case["gencost"], solved["gen"][:, PG]).sum() / 100 + solved["branch"][2, PF]


def transfer_factors(x):
    case = api.ext2int(api.case14())
    case["branch"][:3, BR_X] = x
    return np.sum(api.makePTDF(case["baseMVA"], case["bus"], case["branch"], 0) ** 2)


def optimal_dispatch(x):
    case = api.case30()
    case["bus"][:, PD] *= x[0]
    case["gencost"][0, 5] = x[1]
    return api.rundcopf(case, options())["f"]


CASES = [
    (line_losses, (np.array([40.0, 1.045, 0.978]),), None),
    (voltage_profile, (np.array([1.1, 0.9]),), None),
    (direct_current_cost, (np.array([1.05, 0.17]),), None),
    (transfer_factors, (np.array([0.06, 0.22, 0.2]),), None),
    (optimal_dispatch, (np.array([1.05, 2.0]),), None),
]
