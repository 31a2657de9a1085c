"""A thread from before the call is not followed, so its answers are refused. Other threads are let be."""

import contextlib
import queue
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinyad

pytestmark = pytest.mark.usefixtures("recorded")


def assert_refused(function, match):
    with pytest.raises(tinyad.UnsupportedError, match=match):
        tinyad.grad(function)(1.5)


def test_a_thread_that_was_waiting_for_work():
    def square():
        answers.put(jobs.get() ** 2)

    def ask(x, start):
        if start:
            threading.Thread(target=square).start()
        jobs.put(x)
        return answers.get(timeout=60)

    jobs, answers = queue.Queue(), queue.SimpleQueue()
    assert tinyad.grad(ask)(1.5, True) == 3
    threading.Thread(target=square, daemon=True).start()
    while not jobs.not_empty._waiters:
        time.sleep(0.001)
    assert_refused(lambda x: ask(x, False), "started before the call")


@pytest.mark.parametrize("box", [[0.0], np.zeros(1)], ids=["list", "array"])
def test_an_earlier_thread_that_is_signalled(box):
    asked, answered = threading.Event(), threading.Event()

    def square():
        started.set()
        asked.wait()
        box[0] = box[0] ** 2
        answered.set()

    def ask(x):
        box[0] = x
        asked.set()
        answered.wait()
        return box[0]

    started = threading.Event()
    threading.Thread(target=square, daemon=True).start()
    started.wait()
    with pytest.raises(tinyad.UnsupportedError, match="started before the call"):
        tinyad.grad(ask)(1.5)


def spinning(box):
    while box["answer"] is None:
        pass
    return box["answer"]


def sleeping(box):
    tries = 0
    while True:
        answer = box.get("answer")
        if answer is not None:
            return answer
        tries += 1
        time.sleep(0.001)


@pytest.mark.parametrize("wait", [spinning, sleeping])
def test_a_thread_that_is_polled(wait, unforced):
    def square():
        started.set()
        while "job" not in box:
            time.sleep(0.001)
        box["answer"] = box.pop("job") ** 2

    def ask(x, worker, answers_early):
        box.update(answer=None, job=x)
        if not worker.is_alive() and box["answer"] is None:
            worker.start()
        if answers_early:
            sum(range(3_000_000))
        return wait(box)

    box, started = {}, threading.Event()
    own = threading.Thread(target=square)
    assert tinyad.grad(ask)(1.5, own, False) == 3
    own.join()
    for answers_early in (False, True):
        started.clear()
        (earlier := threading.Thread(target=square, daemon=True)).start()
        started.wait()
        with pytest.raises(tinyad.UnsupportedError, match="started before the call"):
            tinyad.grad(ask)(1.5, earlier, answers_early)
        earlier.join()


@contextlib.contextmanager
def repeating(step):
    """In a thread of its own."""

    def loop():
        started.set()
        while not stopped.wait(0.0005):
            step()

    started, stopped = threading.Event(), threading.Event()
    (thread := threading.Thread(target=loop)).start()
    started.wait()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def other_work():
    return sum(range(1000))


def through_a_dict():
    box = {}

    def serve():
        if "job" in box:
            box["answer"] = box.pop("job") ** 2

    def ask(x):
        box["job"] = x
        while "answer" not in box:
            other_work()
        return box.pop("answer")

    return serve, ask


def through_attributes():
    class Desk:
        def __init__(self):
            self.job = self.answer = None

        def serve(self):
            if self.job is not None:
                job, self.job = self.job, None
                self.answer = job**2

        def ask(self, x):
            self.job = x
            while self.answer is None:
                other_work()
            answer, self.answer = self.answer, None
            return answer

    desk = Desk()
    return lambda: desk.serve(), desk.ask


def through_an_array():
    def square(source, target):
        np.square(source, out=target)

    def ask(x):
        cells[0] = x
        while not cells[1]:
            other_work()
        return cells[1]

    cells = np.zeros(2)
    return lambda: square(cells[:1], cells[1:]), ask


def through_variables():
    job = answer = None

    def serve():
        nonlocal answer
        answer = job and job**2

    def ask(x):
        nonlocal job
        job = x
        while not answer:
            other_work()
        return answer

    return serve, ask


def through_a_namespace():
    def ask(x):
        space.job = x
        while not space.answer:
            other_work()
        return space.answer

    space = types.SimpleNamespace(job=0.0, answer=0.0)
    return lambda: setattr(space, "answer", space.job**2), ask


@pytest.mark.parametrize("make", [make for name, make in globals().items() if name.startswith("through_")])
def test_a_thread_that_answers_while_the_function_is_busy(make):
    serve, ask = make()
    with repeating(serve):
        assert_refused(ask, "started before the call")


class Model:
    def __init__(self):
        self.u, self.times, self.seen, self.readings = np.ones(3), [], [], [2.0]
        self.energy, self.is_cancelled, self.polls = 0.0, False, 0

    def __call__(self, x):
        self.u[:], self.is_cancelled = 1, False
        for k in range(2000):
            self.u[k % 3] = self.energy = x * x
            self.times.append(0.1 * k)
            if self.is_cancelled:
                break
        time.sleep(0.002)
        return self.energy

    def watch(self):
        self.seen.append((self.energy, self.u.max(), len(self.times)))
        self.is_cancelled = self.energy > 1e9
        self.polls += 1


def test_a_thread_that_only_watches():
    model = Model()
    with repeating(lambda: model.watch()):
        assert tinyad.grad(model)(1.5) == 3
    assert model.seen


def test_a_thread_that_only_supplies_data():
    readings = [2.0]
    with repeating(lambda: readings.append(2.0)):
        assert tinyad.grad(lambda x: x * readings[-1])(1.5) == 2


def test_workers_that_share_data_and_a_log():
    data, log = np.arange(3.0), []

    def scale(values, x):
        values[:] = x * values

    def loss(x):
        scale(values := data.copy(), x)
        log.append(x)
        return values @ values

    def task(x):
        loss(x)
        return tinyad.grad(loss)(x)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(task, map(float, range(60)))) == list(range(0, 600, 10))
