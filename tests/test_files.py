import os
import signal
import subprocess
import sys

import pytest

import gatework as gw
from gatework.files import write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and named pipes")

# The system signals the child once it has written 10,000 bytes, and it then kills itself before any clean-up.
KILLED_WHILE_SAVING = """
import os, resource, signal, sys
import gatework as gw

net = gw.Sequential(100, [gw.Dense(100)])
signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
net.save(sys.argv[1])
"""


@pytest.fixture
def path(tmp_path):
    gw.Sequential(2, [gw.Dense(1)]).save(tmp_path / "net.safetensors")
    return tmp_path / "net.safetensors"


@posix
def test_a_kill_in_the_middle_of_a_save_leaves_the_old_file(path):
    before = path.read_bytes()
    child = subprocess.run([sys.executable, "-B", "-c", KILLED_WHILE_SAVING, path], timeout=100)
    assert child.returncode == -signal.SIGKILL
    assert [partial.stat().st_size for partial in path.parent.glob(".*.partial")] == [10_000]
    assert path.read_bytes() == before and gw.load(path).params["0.W.y"].shape == (1, 2)


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*net\.safetensors"):
        gw.Sequential(1, [gw.Dense(1)]).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"content")
        assert pipe.is_fifo() and reader.read() == b"content"
