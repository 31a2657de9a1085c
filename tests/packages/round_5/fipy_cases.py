"""FiPy (finite volumes)."""

import fipy
import numpy as np


def wall_temperature(conductivities):
    mesh = fipy.Grid1D(nx=8, dx=0.05)
    temperature = fipy.CellVariable(mesh=mesh, value=0.0)
    temperature.constrain(20.0, mesh.facesLeft)
    temperature.constrain(-5.0, mesh.facesRight)
    conductivity = fipy.CellVariable(mesh=mesh, value=conductivities)
    fipy.DiffusionTerm(coeff=conductivity.harmonicFaceValue).solve(var=temperature)
    return temperature.value[3]


def pollutant_plume(x):
    mesh = fipy.Grid2D(nx=6, ny=5, dx=0.2, dy=0.2)
    east, north = mesh.cellCenters.value
    plume = fipy.CellVariable(mesh=mesh, value=np.exp(-10 * ((east - 0.4) ** 2 + (north - 0.5) ** 2)))
    wind = fipy.PowerLawConvectionTerm(coeff=(x[1], x[2]))
    equation = fipy.TransientTerm() + wind == fipy.DiffusionTerm(coeff=x[0]) - fipy.ImplicitSourceTerm(coeff=x[3])
    for _ in range(3):
        equation.solve(var=plume, dt=0.1)
    return np.sum(plume.value * east * north)


def nonlinear_conduction(x):
    mesh = fipy.Grid1D(nx=10, dx=0.1)
    heat = fipy.CellVariable(mesh=mesh, value=0.5)
    heat.constrain(x[0], mesh.facesLeft)
    heat.faceGrad.constrain([x[1]], mesh.facesRight)
    equation = fipy.DiffusionTerm(coeff=1 + x[2] * heat.faceValue**2)
    for _ in range(4):
        equation.sweep(var=heat)
    return float(heat.cellVolumeAverage)


def phase_field(x):
    mesh = fipy.PeriodicGrid1D(nx=12, dx=0.5)
    phase = fipy.CellVariable(mesh=mesh, value=0.5 + 0.3 * np.sin(np.pi * mesh.x.value / 3), hasOld=True)
    driving = x[1] * phase * (1 - phase) * (phase - x[2])
    equation = fipy.TransientTerm() == fipy.ExplicitDiffusionTerm(coeff=x[0]) + driving
    for _ in range(4):
        phase.updateOld()
        equation.solve(var=phase, dt=0.1)
    return (phase.grad.mag**2 + phase**2).sum().value


def pipe_insulation(x):
    mesh = fipy.CylindricalGrid1D(dr=x[0] * np.linspace(1, 2, 6), origin=(x[1],))
    temperature = fipy.CellVariable(mesh=mesh, value=0.0)
    temperature.constrain(90.0, mesh.facesLeft)
    temperature.constrain(15.0, mesh.facesRight)
    (fipy.DiffusionTerm(coeff=0.04) + x[2]).solve(var=temperature)
    return temperature.faceGrad.value[0, -1]


CASES = [
    (wall_temperature, (np.linspace(0.5, 1.9, 8),), None),
    (pollutant_plume, (np.array([0.05, 0.6, -0.2, 0.3]),), None),
    (nonlinear_conduction, (np.array([1.0, -0.4, 0.7]),), None),
    (phase_field, (np.array([0.3, 2.0, 0.4]),), None),
    (pipe_insulation, (np.array([0.01, 0.1, 50.0]),), None),
]
