import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from safetensors.numpy import load_file, save_file

import gatework as gw
from gatework import storage

X = np.arange(6).reshape(2, 3)
NET = gw.Sequential(
    6, [gw.Embedding(3), gw.Normalize(), gw.Dropout(0.1), gw.Bidirectional(gw.Elman(2)), gw.Last()], seed=0
)


@pytest.fixture
def path(tmp_path):
    NET.save(tmp_path / "net.safetensors")
    return tmp_path / "net.safetensors"


def test_a_custom_cell_loads_without_its_source(tmp_path):
    @gw.cell
    def Doubler(x: gw.Input, h: gw.State, g: gw.Gains) -> gw.Vec:
        h[gw.t] = g.x * x[gw.t] + 2 * h[gw.t - 1]
        return h[gw.t]

    gw.Sequential(1, [Doubler(1)]).save(tmp_path / "net")
    script = "import sys, gatework; print(gatework.load(sys.argv[1])([[[1], [1], [1]]])[0].ravel().tolist())"
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "net"], text=True).strip()
        == "[1.0, 3.0, 7.0]"
    )


def test_round_trip(path):
    loaded = gw.load(path)
    np.testing.assert_array_equal(loaded(X), NET(X))
    assert loaded.frozen == NET.frozen and repr(loaded) == repr(NET).replace("Sequential", "Network")
    np.testing.assert_array_equal(load_file(path)["parameters/0.E.x"], NET.params["0.E.x"])


def test_damaged_foreign_and_newer_files(path, monkeypatch):
    whole = path.read_bytes()
    for content, message in [(whole[:-5], "not a whole"), (b"", "not a whole"), (whole[:-1] + b"\x55", "altered")]:
        path.write_bytes(content)
        with pytest.raises(gw.ModelFileError, match=message):
            gw.load(path)
    save_file({"weight": np.zeros(2)}, path)
    with pytest.raises(gw.ModelFileError, match="no gatework model"):
        gw.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        NET.save(path)
    with pytest.raises(gw.ModelFileError, match="newer"):
        gw.load(path)


def test_a_large_sparse_wiring_stays_out_of_the_header(path, rng, monkeypatch):
    monkeypatch.setattr(storage, "MAX_HEADER_CONTENT", 5000)
    x, y, present = gw.Layer(100), gw.Layer(100), rng.random((100, 100)) < 0.05
    x.project(y, present)
    net = gw.Network(x, [], y, seed=0)
    net.save(path)
    assert int.from_bytes(path.read_bytes()[:8], "little") < 1000
    loaded, inputs = gw.load(path), rng.normal(size=(1, 2, 100))
    assert loaded.model.structure == net.model.structure
    np.testing.assert_array_equal(loaded(inputs), net(inputs))


def test_a_graph_past_the_limit(path):
    tree = NET.to_tree()
    tree["model"]["graph"]["nodes"] *= 1000
    storage.write(path, "Network", tree)
    with pytest.raises(gw.ModelFileError, match="at most 20,000 nodes"):
        gw.load(path)


def places(tree, place=()):
    yield place
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield from places(tree[key], (*place, key))


MODEL = json.loads(json.dumps(NET.model.to_json()))
JUNK = [None, True, 0.5, 2**40, 1e400, "", "add", "total", "input", "delay", "slice", "x", [], [1], [[]], [3, 3], {}]


@settings(max_examples=settings.default.max_examples * 3)
@given(place=st.sampled_from(list(places(MODEL))[1:]), junk=st.integers(-2, 30) | st.sampled_from(JUNK))
def test_a_forged_file_is_refused_or_runs(place, junk, tmp_path_factory):
    """The checksum is right here, so only the verifier stands between the file and the compiler."""
    branch = model = json.loads(json.dumps(MODEL))
    for key in place[:-1]:
        branch = branch[key]
    branch[place[-1]] = junk
    path = tmp_path_factory.getbasetemp() / "forged"
    storage.write(path, "Network", {"model": model, "parameters": dict(NET.params)})
    try:
        net = gw.load(path)
    except gw.ModelFileError:
        return
    assert len(net(X)) == 2
