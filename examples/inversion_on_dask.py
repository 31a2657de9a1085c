"""The waveform inversion, with one Dask task for each source's gradient.

    python examples/inversion_on_dask.py [--scheduler ADDRESS]

Without an address it starts a local cluster. Each worker needs tinyad and tqdm, and compiles the gradient once.
"""

import contextlib
import functools

import inversion
from dask.distributed import Client, LocalCluster

import tinyad


def summed_on_cluster(client, truth, sources, survey):
    """Like `inversion.summed_over_sources`. The data stays on the workers that record it."""
    survey, truth = client.scatter([survey, truth], broadcast=True, hash=False)
    observed = [client.submit(tinyad.jit(inversion.record), truth, source, survey) for source in sources]
    one_source = tinyad.value_and_grad(inversion.misfit)

    def objective(speed):
        shared = client.scatter(speed, broadcast=True, hash=False)
        pairs = zip(sources, observed, strict=True)
        shots = client.gather([client.submit(one_source, shared, source, survey, data) for source, data in pairs])
        return tuple(map(sum, zip(*shots, strict=True)))

    return objective


@contextlib.contextmanager
def local_cluster(workers):
    """On the loopback address, with no dashboard."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # its health pages take any free port
    with LocalCluster(n_workers=workers, env={"TINYAD_NUM_THREADS": "1"}, **options) as cluster:
        yield cluster.scheduler_address


def main(size=128, sources=12, iterations=30, scheduler=None, workers=2, output="inversion.png"):
    cluster = contextlib.nullcontext(scheduler) if scheduler else local_cluster(workers)
    with cluster as address, Client(address) as client:
        if scheduler:
            client.upload_file(inversion.__file__)
        return inversion.invert(functools.partial(summed_on_cluster, client), size, sources, iterations, output)


if __name__ == "__main__":
    parser = inversion.make_parser(__doc__)
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    parser.add_argument("--workers", type=int, help="of the local cluster")
    main(**vars(parser.parse_args()))
