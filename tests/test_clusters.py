"""The examples that use several processes. All their traffic stays on the loopback interface."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import joblib
from dask.distributed import Client, get_task_stream
from numpy.testing import assert_allclose

import gatework as gw

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_two_processes_equal_one_on_the_joined_batch(tmp_path):
    # The processes meet through files, since PyTorch's TCP store would listen on every interface.
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path / 'agents'}"]
    script = [EXAMPLES / "data_parallel.py", tmp_path / "model", f"--init-method={(tmp_path / 'workers').as_uri()}"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    subprocess.run([*torchrun, *meeting, *script], env=environment, check=True, timeout=200)

    example = runpy.run_path(EXAMPLES / "data_parallel.py")
    alone = example["new_module"]()
    assert example["train"](alone) < 0.05
    together = gw.load(tmp_path / "model")
    for name, value in alone.network().params.items():
        assert_allclose(together.params[name], value, atol=1e-5)


def test_a_grid_search_on_dask_equals_a_local_one_and_gives_each_worker_one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "")  # so that the variable is restored after Dask has set it
    monkeypatch.delenv("OMP_NUM_THREADS")
    example = runpy.run_path(EXAMPLES / "dask_search.py")
    with example["cluster"](2) as cluster, Client(cluster) as client, joblib.parallel_config("dask", n_jobs=-1):
        with get_task_stream() as tasks:
            remote = example["search"]().cv_results_["mean_test_score"]
        assert tasks.data
        assert list(client.run(gw.get_threads).values()) == [1, 1]
    gw.set_threads(1)
    assert_allclose(remote, example["search"]().cv_results_["mean_test_score"])
    assert remote.min() > 0.8
