"""Gives the points of a bracket the derivative of the zero that it closes in on. This is both compiled and recorded.

A test's *residual* is the number whose sign it takes. Once the last three residuals lie on a line, a secant step from
the probe has the derivative of the zero, to within the bracket's width. The points take that derivative and keep their
values. Each later residual corrects what error is left, and makes the derivative of one more order right.

This starts only when the bracket is very narrow. A search that stops sooner has steps that finite differences can see,
and keeps the derivative of the code as it ran.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tinyad.api.custom import calls as staged_rules
from tinyad.api.transforms import stop_gradient
from tinyad.frontend.calls import also_compiled, call, compiled
from tinyad.frontend.registry import implements
from tinyad.frontend.stage import builder
from tinyad.frontend.values import number_type
from tinyad.ir.ops import ad
from tinyad.lib.core import arrays
from tinyad.recorder.calls import lets_be
from tinyad.recorder.rules import derivative_order, with_derivative_of

_FINE = 1e-5  # a move, relative to the largest probe
_GRAIN = 1e-13  # a move, relative to the probe, below which rounding decides the slope
_AGREEMENT, _AGREEMENTS = 0.01, 3  # of two slopes, and how many in a row
_SHRINKING = 0.9  # a search's moves shrink faster
_REACH = 3.0  # how many moves away a zero within the bracket can be
_MANY_TURNS = 10
_ZERO, _ONE, _NAN = np.float64(0), np.float64(1), np.float64(np.nan)


class _History(NamedTuple):
    """Of one test, with an element for each of the searches that it serves. It has no derivative."""

    probe: Any
    residual: Any
    scale: Any
    move: Any
    slope: Any
    doubts: Any  # how many more slopes must agree, since two can do so by chance
    turns: Any  # how often it has come back towards the zero
    is_close: Any  # whether the slope is good for a step to the zero
    corrections: Any  # how often it has been close
    is_at_zero: Any  # or at a jump over zero


class _Track(NamedTuple):
    history: _History
    residuals: Any  # their sum, which depends on all that they do, even if the last has no slope
    zero: Any
    has_run: bool = True


@also_compiled
def started(end: Any = None) -> _Track:
    """It has the shape of the bracket, since compiled code is much larger if that changes."""
    unknown = np.full(end.shape, np.nan) if _is_array(end) and _is_float(end) else _NAN
    no = unknown > 0
    return _Track(
        _History(unknown, unknown, unknown, unknown, unknown, 0 * no, 0 * no, no, 0 * no, no),
        0 * _ONE * no,
        unknown,
        False,
    )


@also_compiled
def sampled(track: _Track, probe: Any, left: Any, right: Any = 0.0) -> _Track:
    if not _are_numbers(probe, left, right):
        return track
    history = _extended(track.history, probe, left, right)
    if not _is_array(history.is_close):
        if not history.is_at_zero | (history.corrections > 0):
            return _Track(history, _ZERO, _NAN)
        residual = _ONE * left - right
        residuals = residual if _is_array(track.residuals) else residual + track.residuals
        return _Track(history, residuals, probe - residual / history.slope if history.is_close else _NAN)
    with np.errstate(all="ignore"):
        residual = _ONE * left - right
        step = np.where(history.is_close, residual, 0) / np.where(history.is_close, history.slope, 1)
        residuals = residual + track.residuals if _fits(track.residuals, residual) else residual
        return _Track(history, residuals, probe - step)


@also_compiled
def compared(track: _Track, first: Any, second: Any, left: Any, right: Any, is_kept: bool) -> _Track:
    """A minimum is a zero of the slope between two probes.

    One that is kept for the next test, with its value, has an older derivative than the other once that is
    corrected. Their slope would magnify rounding beyond use, so the first correction then stands.
    """
    if not (_is_float(first) and _fits(second, first) and _fits(left, first) and _fits(right, first)):
        return track
    with np.errstate(all="ignore"):
        gap = first - second
        new = sampled(track, first - gap / 2, (left - right) / (gap + (gap == 0)))
    if not is_kept:
        return new
    stands = track.history.is_close
    if not _is_array(new.zero):
        return track if stands else new
    is_close = stands | new.history.is_close
    history = new.history._replace(is_close=is_close, corrections=1 * is_close)
    return _Track(history, new.residuals, np.where(stands, track.zero, new.zero))


@also_compiled
def adjusted(point: Any, is_in_place: bool, *tracks: _Track) -> Any:
    for track in tracks:
        point = _moved(point, is_in_place, track.history.is_close, track.zero)
    return point


@also_compiled
def ended(point: Any, is_in_place: bool, *tracks: _Track) -> Any:
    """A search may stop before it has had enough slopes, or close in on a jump. Its derivative is then NaN."""
    point = adjusted(point, is_in_place, *tracks)
    for track in tracks:
        is_lost = track.history.is_at_zero | (track.history.corrections > 0)
        for other in tracks:
            if _fits(other.zero, track.zero):
                is_lost = is_lost & (other.history.corrections < derivative_order())
        if _is_array(is_lost) or is_lost:
            with np.errstate(all="ignore"):
                unknown = np.sin(np.where(is_lost, track.residuals, 0)) * np.nan  # in every order
            point = _moved(point, is_in_place, is_lost, unknown)
    return point


@also_compiled
def _moved(point: Any, is_in_place: bool, where: Any, model: Any) -> Any:
    if not _is_array(where):
        return with_derivative_of(point, model) if where and _fits(point, model) else point
    if not _fits(point, model):
        return point
    moved = np.where(where, with_derivative_of(point, model), point)
    if is_in_place:
        point[...] = moved
    return point if is_in_place else moved


def _extended(last: _History, probe: Any, left: Any, right: Any) -> _History:
    with np.errstate(all="ignore"):
        residual = _ONE * left - right
        if _is_array(probe) and not _fits(residual, probe):
            return started().history
        if _is_array(last.probe) and not _fits(last.probe, residual):
            last = started(residual).history
        probe = probe * (np.ones_like(residual) if _is_array(residual) else _ONE)  # many searches may start as one
        move, change, size = probe - last.probe, residual - last.residual, abs(residual)
        slope = change / move
        is_homing = (np.sign(change) * np.sign(last.residual) <= 0) & (abs(move) < _SHRINKING * abs(last.move))
        turns = last.turns + (is_homing & (np.sign(move) * np.sign(last.move) < 0))
        scale, bend = np.fmax(last.scale, abs(probe)), abs(slope - last.slope) / abs(slope)
        is_fine = (turns > 0) & (abs(move) < _FINE * scale)
        is_hit = (size <= 1e-9 * abs(last.residual)) | ((size < 1e-15) & np.isnan(last.residual))
        doubts = (bend >= _AGREEMENT) * _AGREEMENTS + (bend < _AGREEMENT) * np.maximum(last.doubts - 1, 0)
        is_straight = is_fine & (bend < _AGREEMENT) & (doubts == 0) & (abs(move) > _GRAIN * abs(probe))
        is_straight = is_straight | (is_hit & (bend < _FINE) & ~is_fine)
        is_close = is_homing & is_straight & (size <= _REACH * abs(change))
        is_at_zero = is_hit | (is_fine & (turns >= _MANY_TURNS))
        return _History(
            probe, residual, scale, move, slope, doubts, turns, is_close, last.corrections + is_close, is_at_zero
        )


@also_compiled
def _are_numbers(probe: Any, left: Any, right: Any) -> bool:
    return _is_float(probe) and (_is_float(left) or _is_integer(left)) and (_is_float(right) or _is_integer(right))


@also_compiled
def _fits(value: Any, model: Any) -> bool:
    """Whether it holds floats, in the shape of the other."""
    return _is_float(value) and getattr(value, "shape", ()) == getattr(model, "shape", ())


@also_compiled
def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray


@also_compiled
def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating) or (_is_array(value) and value.ndim > 0 and value.dtype.kind == "f")


@also_compiled
def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) or (_is_array(value) and value.dtype.kind == "i")


@implements(with_derivative_of)
def _with_derivative_of(value: Any, model: Any) -> Any:
    given = number_type(value)
    dtype = given.dtype if given else value.dtype
    if dtype.kind != "f":  # an end that began as an integer, on a path where the test of its type is left to run time
        return value
    made = arrays.elementwise(lambda *both: builder().emit(ad.surrogate, *both), [value, model], [dtype] * 2, dtype)
    return call(float, made) if given and given.weak else made


# A history is made where no derivative can follow.
lets_be(started, _extended, _are_numbers, _fits, _is_array)
implements(derivative_order)(staged_rules.derivative_order)
implements(_extended)(lambda *args: compiled(_extended)(*stop_gradient(args)))
