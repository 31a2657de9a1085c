"""Pynite (frames and plates by finite elements)."""

import numpy as np
from Pynite import FEModel3D


def portal(span, inertia, load):
    model = FEModel3D()
    model.add_material("steel", 200e6, 77e6, 0.3, 78.5)
    model.add_section("girder", 8e-3, 4e-5, 1e-4 * inertia, 1e-6)
    for name, x, y in [("A", 0, 0), ("B", 0, 4), ("C", span, 4), ("D", span, 0)]:
        model.add_node(name, x, y, 0)
    for start, end in ["AB", "BC", "CD"]:
        model.add_member(start + end, start, end, "steel", "girder")
    for foot in "AD":
        model.def_support(foot, True, True, True, True, True, True)
    model.add_member_dist_load("BC", "Fy", -load, -load)
    model.add_node_load("B", "FX", 15.0)
    return model


def sway(x):
    model = portal(*x)
    model.analyze_linear()
    return 1e3 * model.nodes["C"].DX["Combo 1"] + model.nodes["A"].RxnMZ["Combo 1"] / 10


def girder_moment(x):
    model = portal(*x)
    model.analyze(sparse=False)
    girder = model.members["BC"]
    return girder.min_moment("Mz") / 10 + 1e3 * girder.deflection("dy", x[0] / 3)


def second_order_sway(x):
    model = portal(*x)
    model.add_node_load("C", "FY", -40 * x[2])
    model.analyze_PDelta()
    return 1e3 * model.nodes["C"].DX["Combo 1"]


def natural_frequency(x):
    model = portal(*x)
    model.members["BC"].DistLoads.clear()  # Pynite cannot turn these into masses
    model.add_node_load("C", "FY", -x[2])
    model.analyze_modal(num_modes=2, mass_direction="Y", gravity=9.81)
    return model.frequencies[0]


def slab_deflection(x):
    model = FEModel3D()
    model.add_material("concrete", 30e6, 15e6 / (1 + x[1]), x[1], 24.0)
    model.add_rectangle_mesh("slab", 1.0, 2.0, 2.0, x[0], "concrete")
    model.meshes["slab"].generate()
    for name in model.quads:
        model.add_quad_surface_pressure(name, x[2])
    for name, node in model.nodes.items():
        model.def_support(name, *[node.X == 0] * 6)
    model.analyze_linear()
    return 1e3 * sum(node.DZ["Combo 1"] for node in model.nodes.values())


CASES = [
    (sway, (np.array([6.0, 1.5, 20.0]),), None),
    (girder_moment, (np.array([6.0, 1.5, 20.0]),), None),
    (second_order_sway, (np.array([6.0, 1.5, 20.0]),), None),
    (natural_frequency, (np.array([6.0, 1.5, 20.0]),), None),
    (slab_deflection, (np.array([0.2, 0.2, 5.0]),), None),
]
