"""A pool of threads keeps a derivative, and no way back from another process drops one."""

import math
import multiprocessing
import operator
import struct
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.pool import ThreadPool
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest

import tinyad

pytestmark = [pytest.mark.usefixtures("recorded"), pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]
X = np.array([3.0, 2.0])
PROCESSES = multiprocessing.get_context("fork" if "fork" in multiprocessing.get_all_start_methods() else "spawn")


def by_a_thread(pool, x):
    found = []
    thread = threading.Thread(target=lambda a, b: found.append(a * b), args=x)
    thread.start()
    thread.join()
    return found[0]


@pytest.mark.parametrize(
    "product",
    [
        lambda pool, x: pool.apply(operator.mul, x),
        lambda pool, x: pool.apply_async(lambda: x[0] * x[1]).get(),
        lambda pool, x: pool.starmap(operator.mul, [x])[0],
        lambda pool, x: math.prod(pool.map_async(func=abs, iterable=x).get()),
        lambda pool, x: math.prod(pool.imap(abs, x)),
        by_a_thread,
    ],
)
def test_threads(product):
    def in_own_pool(x):
        with ThreadPool(2) as pool:
            return product(pool, x)

    assert tinyad.grad(in_own_pool)(X).tolist() == [2, 3]
    with ThreadPool(2) as earlier:
        assert tinyad.grad(lambda x: product(earlier, x))(X).tolist() == [2, 3]


def in_a_process(target, *args):
    process = PROCESSES.Process(target=target, args=args)
    process.start()
    process.join()


def by_queue(x, path):
    in_a_process((line := PROCESSES.SimpleQueue()).put, x[0])
    return line.get()


def by_pipe(x, path):
    near, far = PROCESSES.Pipe()
    near.send(x[0])
    return far.recv()


def by_value(x, path):
    in_a_process(setattr, value := PROCESSES.Value("d"), "value", x[0])
    return value.value


def by_file(x, path):
    in_a_process(np.save, path / "x.npy", x)
    return np.load(path / "x.npy")[0]


def fill(name, x):
    block = SharedMemory(name)
    struct.pack_into("2d", block.buf, 0, *x)


def by_block(x, path):
    block = SharedMemory(create=True, size=16)
    try:
        in_a_process(fill, block.name, x)
        return np.ndarray(2, float, block.buf)[0]
    finally:
        block.unlink()


def by_iterator(x, path):
    with PROCESSES.Pool(1) as pool:
        return sum(pool.imap(math.sin, x))


def by_callback(x, path):
    found = []
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        pool.submit(math.sin, x[0]).add_done_callback(lambda future: found.append(future.result()))
    return found[0]


@pytest.mark.parametrize("answer", [by_queue, by_pipe, by_value, by_file, by_block, by_iterator, by_callback])
def test_processes(answer, tmp_path):
    with pytest.raises(tinyad.UnsupportedError, match=r"depends on (multiprocessing|concurrent)"):
        tinyad.grad(answer)(X, tmp_path)
    assert tinyad.grad(lambda x: [answer(x, tmp_path), x[0] * x[1]][1])(X).tolist() == [2, 3]


def test_an_array_over_bytes():
    with pytest.raises(tinyad.UnsupportedError, match="pack"):
        tinyad.grad(lambda x: np.ndarray(2, float, struct.pack("2d", *x)).sum())(X)
