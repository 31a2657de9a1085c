"""pygfunction (geothermal boreholes)."""

import numpy as np
import pygfunction as gt

DIFFUSIVITY = 1e-6
TIMES = 86400 * np.array([30.0, 365.0, 3650.0])


def neighbour_response(x):
    first = gt.boreholes.Borehole(x[0], 4.0, 0.075, 0.0, 0.0)
    second = gt.boreholes.Borehole(x[1], 3.0, 0.075, x[2], 1.0)
    return gt.heat_transfer.finite_line_source(TIMES[2], DIFFUSIVITY, first, second)


def field_response(x):
    field = [gt.boreholes.Borehole(x[0], 4.0, 0.075, east, north) for east, north in [(0, 0), (x[1], 0), (1.0, x[2])]]
    response = gt.gfunction.gFunction(field, DIFFUSIVITY, TIMES, method="similarities", options={"nSegments": 3})
    return response.gFunc[-1]


def outlet_temperature(x):
    borehole = gt.boreholes.Borehole(120.0, 4.0, 0.075, 0.0, 0.0)
    pipe = gt.pipes.SingleUTube([(-x[0], 0.0), (x[0], 0.0)], 0.015, 0.02, borehole, 2.0, x[1], 0.1)
    return pipe.get_outlet_temperature(5.0, 11.0, x[2], 4000.0)


def film_coefficient(x):
    fluid = gt.media.Fluid("MPG", x[0], x[1])
    return gt.pipes.convective_heat_transfer_coefficient_circular_pipe(
        x[2], 0.015, fluid.mu, fluid.rho, fluid.k, fluid.cp, 1e-6
    )


def aggregated_loads(loads):
    aggregation = gt.load_aggregation.ClaessonJaved(3600.0, 12 * 3600.0, cells_per_level=2)
    aggregation.initialize(np.log1p(aggregation.get_times_for_simulation() / 5000) / 12)
    total = 0.0
    for hour, load in enumerate(loads, 1):
        aggregation.next_time_step(3600.0 * hour)
        aggregation.set_current_load(load)
        total += aggregation.temporal_superposition() ** 2
    return total


CASES = [
    (neighbour_response, (np.array([120.0, 100.0, 6.0]),), None),
    (field_response, (np.array([120.0, 6.0, 8.0]),), None),
    (outlet_temperature, (np.array([0.04, 1.2, 0.25]),), None),
    (film_coefficient, (np.array([25.0, 12.0, 0.6]),), None),
    (aggregated_loads, (30 + 10 * np.sin(np.arange(12.0)),), None),
]
LIMITS = {outlet_temperature: "refused"}  # at the second call, since the package has kept the last result
