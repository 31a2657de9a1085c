"""A number that leaves by shared memory, a file or a native object does not come back as a constant."""

import array
import contextlib
import ctypes
import functools
import importlib.util
import io
import linecache
import mmap
import os
import runpy
import socket
import sqlite3
import struct
import traceback
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from scipy import ndimage
from scipy.integrate import quad
from scipy.io import netcdf_file
from scipy.spatial.distance import cdist

import tinyad

pytestmark = pytest.mark.usefixtures("recorded")
X = np.array([3.1, 1.7])
LENDERS = {
    "bytearray": lambda: bytearray(16),
    "array": lambda: array.array("d", [0, 0]),
    "ctypes": lambda: (ctypes.c_double * 2)(),
    "mmap": lambda: mmap.mmap(-1, 16),
}


def assert_refused_only_if_used(way, *args):
    assert way(X, *args) == X[0]
    with pytest.raises(tinyad.UnsupportedError, match="the result depends on"):
        tinyad.grad(way)(X, *args)
    assert tinyad.grad(lambda x: [way(x, *args), x[0] * x[1]][1])(X).tolist() == [X[1], X[0]]


@pytest.mark.parametrize("name", LENDERS)
def test_an_array_and_the_object_whose_memory_it_has(name):
    def out_of_the_array(x):
        np.frombuffer(lender := LENDERS[name]())[:] = x
        return struct.unpack_from("d", lender)[0]

    def into_the_array(x):
        borrower = np.ndarray(2, float, lender := LENDERS[name]())
        struct.pack_into("d", lender, 0, x[0])
        return borrower[0]

    assert_refused_only_if_used(out_of_the_array)
    assert_refused_only_if_used(into_the_array)


def test_a_workspace_that_holds_the_answer_already():
    copy = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
        ctypes.cast(ctypes.memmove, ctypes.c_void_p).value
    )
    workspace = np.zeros(2)

    def through_workspace(x):
        copy(workspace.ctypes.data, x.ctypes.data, 16)
        return workspace[0]

    assert_refused_only_if_used(through_workspace)


def native(result, *parameters):
    """`memmove`, with this signature."""
    return ctypes.CFUNCTYPE(result, *parameters, ctypes.c_size_t)(ctypes.cast(ctypes.memmove, ctypes.c_void_p).value)


def test_a_workspace_of_a_routine_that_also_returns_a_value():
    copy, workspace = native(ctypes.c_size_t, *[np.ctypeslib.ndpointer(float)] * 2), np.zeros(2)
    assert_refused_only_if_used(lambda x: copy(workspace, x, 16) and workspace[0])


def test_a_workspace_of_a_routine_that_also_changes_another_array():
    copy, workspace = native(None, *[np.ctypeslib.ndpointer(float)] * 2), np.zeros(2)

    def through_a_part(x):
        workspace[0] = 7
        copy(workspace, x[::-1].copy(), 16)
        return workspace[1]

    assert_refused_only_if_used(through_a_part)


def test_a_workspace_whose_address_was_taken_before_the_call():
    workspace = np.zeros(2)
    fill = functools.partial(native(None, ctypes.c_void_p, np.ctypeslib.ndpointer(float)), workspace.ctypes.data)
    assert_refused_only_if_used(lambda x: fill(x, 16) or workspace[0])


@pytest.mark.parametrize("by_pointer", [False, True])
def test_an_update_in_place_that_changes_nothing_at_this_point(by_pointer):
    def scale(address, factor):
        np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_double)), (2,))[:] *= factor

    def scaled(x):
        u = 1 * x
        routine(u.ctypes.data_as(ctypes.c_void_p) if by_pointer else u, x[1] / X[1])
        return u[0]

    address = ctypes.cast(callback := ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_double)(scale), ctypes.c_void_p)
    routine = ctypes.CFUNCTYPE(None, ctypes.c_void_p if by_pointer else np.ctypeslib.ndpointer(float), ctypes.c_double)
    routine = routine(address.value)
    assert_refused_only_if_used(scaled)
    del callback


def test_a_read_only_array_is_no_workspace():
    library = ctypes.CFUNCTYPE(None, *[np.ctypeslib.ndpointer(float)] * 2)(lambda x, data: None)
    (data := X.copy()).flags.writeable = False
    assert tinyad.grad(lambda x: library(x, data) or x @ data)(X).tolist() == X.tolist()


@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_file_that_was_open_before_it_was_written(tmp_path, is_mapped):
    def through_the_file(x):
        with open(tmp_path / "x", "r+b") as file:
            file.write(x.tobytes())
        return mapped[0] if is_mapped else reader.seek(0) or np.frombuffer(reader.read())[0]

    np.zeros(2).tofile(tmp_path / "x")
    mapped = np.memmap(tmp_path / "x", float, "r")
    with open(tmp_path / "x", "rb", buffering=0) as reader:
        assert_refused_only_if_used(through_the_file)


def test_two_objects_of_a_library_may_stand_for_one_file(tmp_path):
    def through_the_file(x):
        file["x"][...] = x
        return file["x"][0]

    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = np.zeros(2)
        assert_refused_only_if_used(through_the_file)


@pytest.mark.parametrize(
    "fill",
    [
        lambda x, out: ndimage.generic_filter(np.outer(x, x), np.sum, 2, output=out),
        lambda x, out: cdist(np.outer(x, x) + 1, np.eye(2), "jensenshannon", out=out),
        lambda x, out: np.random.default_rng(0).standard_gamma(x[0], out=out),
    ],
)
def test_an_output_that_holds_the_answer_already(fill):
    def total(x):
        fill(x, out)
        return out.sum()

    out = np.zeros((2, 2))
    total(X)
    with pytest.raises(tinyad.UnsupportedError, match="the result depends on"):
        tinyad.grad(total)(X)


def by_archive(x, path):
    np.savez_compressed(path / "x.npz", x)
    with np.load(path / "x.npz") as archive:
        return archive["arr_0"][0]


def by_archive_in_memory(x, path):
    np.savez_compressed(stream := io.BytesIO(), x)
    stream.seek(0)
    return np.load(stream)["arr_0"][0]


def by_mapped_bytes(x, path):
    with netcdf_file(path / "x.nc", "w") as file:
        file.createDimension("n", 2)
        file.createVariable("x", "d", ("n",))[:] = x
    with netcdf_file(path / "x.nc") as file:
        return float(file.variables["x"][0])


def by_line_cache(x, path):
    np.savetxt(path / "x.txt", x)
    linecache.clearcache()
    return float(linecache.getline(str(path / "x.txt"), 1))


def by_module(x, path):
    (path / "settings.py").write_text(f"x = {x[0]:.3f}")
    spec = importlib.util.spec_from_file_location("settings", path / "settings.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.x


def by_unclosed_file(x, path):
    open(path / "script.py", "w").write(f"x = {x[0]:.3f}")  # noqa: SIM115
    return runpy.run_path(path / "script.py")["x"]


def by_socket(x, path):
    near, far = socket.socketpair()
    with near, far:
        near.send(x.tobytes())
        far.recv_into(received := np.empty(2))
    return received[0]


def by_kept_callback(x, path):
    found = []
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.create_function("f", 0, lambda: found.append(1 * x[0]))
        database.execute("select f()")
    return found[0]


def by_parser(x, path):
    text = ElementTree.tostring(ElementTree.Element("point", x=f"{x[0]:.3f}"))
    return float(ElementTree.fromstring(text).get("x"))


def by_single_bytes(x, path):
    return np.frombuffer(bytes(list(x.tobytes())))[0]


def by_message(x, path):
    return float(traceback.format_exception_only(ValueError(x[0]))[0].split()[-1])


def by_traceback(x, path):
    try:
        raise ValueError(x[0])
    except ValueError:
        return float(traceback.format_exc().split()[-1])


def by_described_error(x, path):
    return float([*traceback.TracebackException.from_exception(ValueError(x[0])).format()][-1].split()[-1])


def by_file_name(x, path):
    np.save(path / f"{x[0]:.3f}.npy", np.ones(2))
    return float(next(path.iterdir()).stem)


def by_folder_name(x, path):
    os.makedirs(f"{path}/{x[0]:.3f}", exist_ok=True)
    return float(os.listdir(path)[0])


def by_letters(x, path):
    return float("".join(letter for letter in f"{x[0]:.3f} m" if letter != "m"))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Cannot close a netcdf_file")
@pytest.mark.parametrize("way", [way for name, way in globals().items() if name.startswith("by_")])
def test_a_way_back(way, tmp_path):
    assert_refused_only_if_used(way, tmp_path)


def test_another_folder_can_be_listed(tmp_path):
    def function(x):
        np.save(tmp_path / f"{x[0]}.npy", x)
        return x[0] * float(os.listdir(tmp_path / "data")[0])

    (tmp_path / "data" / "2.5").mkdir(parents=True)
    os.utime(tmp_path / "data", (0, 0))
    assert tinyad.grad(function)(X).tolist() == [2.5, 0]


def by_integrand(x):
    text = f"{x[0]:.9f}"
    return quad(lambda t: x[1] * t + float(text), 0, 1)[0]


@pytest.mark.parametrize(
    "function",
    [
        by_integrand,
        lambda x: tinyad.jit(lambda text, y: float(text) * y)(f"{x[0]:.9f}", x[1]),
        lambda x: tinyad.jit(lambda keys, y: sum(map(float, keys)) * y)({f"{x[0]:.9f}": 1}, x[1]),
        lambda x: tinyad.jit(lambda bits, y: bits[0] * y)(x.view(np.int64), x[1]),
    ],
)
def test_a_compiled_part_does_not_take_text_or_bits_for_constants(function, unforced):
    with pytest.raises(tinyad.UnsupportedError):
        tinyad.grad(function)(X)
