"""What the standard library calls back is followed, however it got hold of that."""

import ast
import asyncio
import collections
import contextlib
import contextvars
import functools
import io
import logging
import math
import queue
import sys
import threading
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tinyad

pytestmark = pytest.mark.usefixtures("recorded")


def by_timer(callback):
    timer = threading.Timer(0, function=callback)
    timer.start()
    timer.join()


def by_initializer(callback):
    with ThreadPoolExecutor(1, initializer=callback) as pool:
        pool.submit(int)


def by_condition(callback):
    with (condition := threading.Condition()):
        condition.wait_for(lambda: callback() or True)


def by_event_loop(callback):
    async def main():
        asyncio.get_running_loop().call_soon(callback)
        await asyncio.sleep(0)

    asyncio.run(main())


def by_log_filter(callback):
    logger = logging.Logger("own")
    logger.addFilter(callback)
    logger.error("")


def by_warning(callback):
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = callback
        warnings.warn("", stacklevel=1)


CALLERS = {
    "context": lambda callback: contextvars.copy_context().run(callback),
    "to_thread": lambda callback: asyncio.run(asyncio.to_thread(callback)),
    "barrier": lambda callback: threading.Barrier(1, callback).wait(),
    "finalize": lambda callback: weakref.finalize(callback, callback)(),
    "call_tracing": lambda callback: sys.call_tracing(callback, ()),
}
CALLERS |= {name: caller for name, caller in globals().items() if name.startswith("by_")}


@pytest.mark.parametrize("name", CALLERS)
def test_a_callback(name):
    def cube(x):
        found = []
        CALLERS[name](lambda *_: found.append(x**3))
        return found[0]

    assert tinyad.grad(cube)(2.0) == 12


def test_native_callbacks():
    def total(x):
        return contextvars.Context().run(math.sin, x) + collections.defaultdict(functools.partial(math.exp, x))[0]

    assert tinyad.grad(total)(0.0) == 2


class Evaluator(ast.NodeVisitor):
    __class_getitem__ = classmethod(types.GenericAlias)

    def __init__(self, x):
        self.x = 2 * x

    def visit_BinOp(self, node):
        return self.visit(node.left) * self.visit(node.right)

    def visit_Name(self, node):
        return self.x


def test_a_visitor_of_a_formula():
    formula = ast.parse("x * x * x", mode="eval").body
    assert tinyad.grad(lambda x: Evaluator[float](x).visit(formula))(1.0) == 24


def test_a_method_that_overrides_a_librarys():
    class Squares(queue.Queue):
        def _put(self, item):
            self.queue.append(item * item)

    line = Squares()
    assert tinyad.grad(lambda x: line.put(x) or line.get())(3.0) == 6


def test_a_handler_from_before_the_call_gets_the_callers_line(unforced):
    class Squaring(logging.Handler):
        def emit(self, record):
            self.square, self.caller = record.args[0] ** 2, record.funcName

    def logs(x):
        logger.error("%g", x)
        return handler.square

    logger, handler = logging.Logger("own"), Squaring()
    logger.addHandler(handler)
    assert tinyad.grad(logs)(3.0) == 6
    assert handler.caller == "logs"


def test_what_is_logged_or_printed_does_not_come_back_as_a_constant():
    class Words(list):
        write = list.append

    def logged(x):
        logger, text = logging.Logger("own"), io.StringIO()
        logger.addHandler(logging.StreamHandler(text))
        logger.error("%.3f", x)
        return float(text.getvalue())

    def printed(x):
        with contextlib.redirect_stdout(Words()) as words:
            print(x, 1)
        return float(words[0])

    for function in (logged, printed):
        with pytest.raises(tinyad.UnsupportedError):
            tinyad.grad(function)(1.5)
