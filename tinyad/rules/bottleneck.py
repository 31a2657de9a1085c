"""Bottleneck, which pandas, xarray and Astropy use in NumPy's place wherever it is installed."""

from __future__ import annotations

from typing import Any

import bottleneck
import numpy as np

from tinyad.recorder.library.arrays import methods
from tinyad.recorder.rules import replaces, unfollowed
from tinyad.rules._proxies import checked

_REDUCTIONS = "nansum nanmean nanstd nanvar nanmin nanmax median nanmedian ss"
_MOVING = "move_sum move_mean move_std move_var move_min move_max move_median push"


@replaces(*methods(f"{_REDUCTIONS} {_MOVING}", bottleneck))
def _accelerated(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It has each function in NumPy too, for the dtypes that it does not accelerate."""
    slow = getattr(bottleneck.slow, function.__name__)
    if not args or np.asarray(args[0]).dtype.kind != "f":
        return slow(*args, **kwargs)
    numbers, rest = np.asarray(args[0]), args[1:]
    value = unfollowed(function, numbers, *rest, **kwargs)
    return checked(value, slow(numbers, *rest, **kwargs), f"bottleneck.{function.__name__}", numbers)
