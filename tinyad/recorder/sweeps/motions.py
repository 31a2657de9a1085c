"""How a value moves when the argument does, found while the recording is still under way."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import memory, tape
from tinyad.recorder.entries import Opaque
from tinyad.recorder.sweeps.plain import Sweep

_GOLDEN = (5**0.5 - 1) / 2


def direction_at(point: Any, start: int = 0) -> Any:
    """It parts equal numbers. Each moves by about its own size, and a zero by about 1."""
    with tape.Pause():
        spread = np.arange(start, start + np.size(point)) * _GOLDEN % 1  # so that neighbours are never alike by chance
        factors = spread + np.random.default_rng(start).uniform(0.2, 0.4, len(spread))
        return np.where(point == 0, 1, np.abs(point)) * factors.reshape(np.shape(point))


def motion_of(value: Any) -> Any:
    """Its tangent, when the arguments of all open recordings go in such directions. 0 where that is not finite."""
    with tape.lock:
        tape.seal()
        stretches = [stretch for stretch in tape.open_stretches if not stretch.has_ended]
        so_far = stretches[0].with_chunks(list(stretches[0].chunks))
        so_far.end = tape.state.top
    with tape.Pause():
        sweep = _Motions(so_far)
        for k, (argument, point) in (pair for stretch in stretches for pair in enumerate(stretch.arguments)):
            sweep.seed(argument, direction_at(point, k))
        sweep.run(is_forward=True)
        found = sweep.result(place) if (place := memory.place_of(value)) else np.zeros(np.shape(value))
        return np.where(np.isfinite(found), found, 0)


class _Motions(Sweep):
    def opaque(self, entry: Opaque) -> None:
        try:
            super().opaque(entry)
        except UnsupportedError:  # it has a rule for reverse mode only
            for k, place in enumerate(filter(None, entry.outputs)):
                self.add(place, direction_at(np.zeros(place.shape), k))
