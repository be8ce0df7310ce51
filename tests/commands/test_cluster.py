import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client
from driving import TINY, VQG, cli, contents, run_here, started, wait_until

from vqg.flows.servers import free_port
from vqg.storage.workspace import Workspace

SWEEP = ("seeds=[0,1]", "features.shard_size=8")


@contextmanager
def dask_cluster(folder, prefixes):
    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    loopback = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(started([*dask, "scheduler", "--host", address, *loopback], folder / "scheduler.log"))
        worker = [
            *dask,
            "worker",
            address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            2,
            "--no-nanny",
            "--memory-limit",
            0,
            *loopback,
        ]
        workers = [
            stack.enter_context(started([*prefix, *worker], folder / f"worker{place}.log"))
            for place, prefix in enumerate(prefixes)
        ]
        with Client(address, timeout=120) as client:
            client.wait_for_workers(len(workers), timeout=120)
        yield address, workers


def test_a_cluster_that_loses_a_worker_gives_the_single_process_results(workspace, scenes, tmp_path):
    run_here(workspace, scenes, *SWEEP)
    shared, log = Workspace(tmp_path / "shared"), tmp_path / "log"
    with dask_cluster(tmp_path, [[], []]) as (address, workers):
        command = [*VQG, "run", "demo", *TINY, *SWEEP, "--data", scenes, "-w", shared.root, "--dask", address]
        with started(command, log) as run:
            wait_until(lambda: len(list(shared.cache.glob("shards/*/*.h5"))) >= 2 or run.poll() is not None, every=0.01)
            workers[0].kill()
            assert run.wait(400) == 0, log.read_text()
    assert "epoch 1:" not in log.read_text()  # The training was the worker's.
    assert contents(shared) == contents(workspace)


WORKER_WITH_THREE_GPUS = """
import os, sys
from unittest.mock import Mock
sys.modules["torch"] = Mock(**{"cuda.device_count.return_value": 3})
from vqg.flows.cluster import _call
print(_call(os.environ.get, "CUDA_VISIBLE_DEVICES", 1), flush=True)
input()
"""


def test_a_worker_takes_a_free_gpu_whenever_it_joins(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": "4,5,6"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:

        def join():
            command = [sys.executable, "-c", WORKER_WITH_THREE_GPUS]
            worker = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
            stack.callback(worker.kill)
            return worker, worker.stdout.readline().strip()

        (first, first_gpu), (_, second_gpu) = join(), join()
        first.kill()
        first.wait()
        assert (first_gpu, second_gpu, join()[1]) == ("4", "5", "4")


@pytest.mark.slow
def test_a_local_cluster_gives_the_same_meteor(workspace, scenes, tmp_path):
    run_here(workspace, scenes, *SWEEP, "score.meteor=true")
    cli(
        "run",
        "demo",
        *TINY,
        *SWEEP,
        "score.meteor=true",
        "--data",
        scenes,
        "-w",
        tmp_path / "shared",
        "--dask",
        "local",
    )
    assert contents(Workspace(tmp_path / "shared")).items() <= contents(workspace).items()


@pytest.mark.slow
def test_a_worker_that_cannot_see_the_workspace_is_named(scenes, tmp_path):
    (tmp_path / "w").mkdir()
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs vqg-test "$0" && exec "$@"', tmp_path / "w"]
    if subprocess.run([*hidden, "true"], capture_output=True).returncode:
        pytest.skip("hiding a folder from one process needs root")
    with dask_cluster(tmp_path, [[], hidden]) as (address, _):
        error = cli("run", "demo", *TINY, "--data", scenes, "-w", tmp_path / "w", "--dask", address, code=1).stderr
    assert error.count("cannot see") == 1
    assert "tcp://127.0.0.1" in error
    assert not Workspace(tmp_path / "w").store.all("merge")
