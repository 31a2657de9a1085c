"""EoN (epidemics on networks)."""

import EoN
import networkx as nx
import numpy as np

CLUB = nx.karate_club_graph()


def pairwise_peak(x):
    susceptible = 1000 - x[2]
    pairs = 5 * susceptible * x[2] / 1000, 5 * susceptible**2 / 1000
    return EoN.SIR_homogeneous_pairwise(susceptible, x[2], 0, *pairs, 5, x[0], x[1], tmax=10, tcount=41)[2].max()


def edge_based_size(x):
    return EoN.EBCM_from_graph(CLUB, x[0], x[1], rho=x[2], tmax=8, tcount=17)[3][-1]


def endemic_prevalence(x):
    return EoN.SIS_individual_based(CLUB, x[0], x[1], rho=0.1, tmax=3, tcount=7)[2].mean()


def attack_rate(x):
    degrees = {k: np.exp(-k / x[1]) for k in range(1, 8)}
    shares = {k: weight / sum(degrees.values()) for k, weight in degrees.items()}
    return EoN.Attack_rate_discrete(shares, x[0], rho=0.01) + EoN.Epi_Prob_discrete(shares, x[0])


def simulated_outbreak(x):
    times, _, infected, _ = EoN.fast_SIR(CLUB, x[0], x[1], initial_infecteds=[0, 33], rng=np.random.default_rng(1))
    return np.sum(infected[:-1] * np.diff(times))


CASES = [
    (pairwise_peak, (np.array([0.5, 1.0, 10.0]),), None),
    # Differences of EoN's `odeint` are off by 8e-6, so these were taken with its tolerances at 1e-13.
    (edge_based_size, (np.array([0.4, 1.0, 0.05]),), [34.840110, -12.495870, 33.010000]),
    (endemic_prevalence, (np.array([0.4, 1.0]),), None),
    (attack_rate, (np.array([0.6, 4.0]),), None),
    (simulated_outbreak, (np.array([0.7, 1.0]),), None),
]
