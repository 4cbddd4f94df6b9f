import copy
import pickle

import numpy as np
import pytest
import torch
from network.specimens import IDS, POOLED, STEPS, X
from oracles import assert_close, randomize

import gatework as gw


def test_streams():
    stream = STEPS.stream()
    assert_close(np.stack([stream.step(X[:, i]) for i in range(12)], 1), STEPS(X))
    with pytest.raises(ValueError, match="batch of 2 as before"):
        stream.step(X[0, 0])
    stream.reset()
    first = [stream.step(x) for x in X[0, :6].astype(np.float32)]
    stream = pickle.loads(pickle.dumps(stream))
    assert_close(first + [stream.step(x.tolist()) for x in X[0, 6:]], STEPS(X)[0])
    stream = POOLED.stream()
    assert_close([stream.step(x) for x in X[0]], [POOLED(X[:1, : i + 1])[0] for i in range(12)])
    stream = IDS.stream()
    assert_close([stream.step(1), stream.step(np.int64(6)), stream.step(2)], IDS(np.array([[1, 6, 2]]))[0])
    with pytest.raises(ValueError, match="from 0 to 6"):
        stream.step(7)


def test_a_stream_follows_the_parameters():
    net = gw.Sequential(1, [gw.Dense(1, init={"W.y": 1})])
    stream, x = net.stream(), np.ones(1, np.float32)
    assert stream.step(x) == stream.step(x) == 1
    net.params["0.W.y"] = [[2]]
    assert stream.step(x) == 2


def test_generate_feeds_outputs_back(rng):
    ids = [1, 2]
    for _ in range(5):
        ids.append(IDS([ids])[0][-1].argmax())
    assert IDS.generate([1, 2], 5).tolist() == ids[2:]
    samples = IDS.generate(np.ones((4000, 1), int), 1, temperature=1, seed=0)
    assert_close(np.bincount(samples[:, 0]) / 4000, torch.softmax(torch.tensor(IDS([[1]])[0][0]), 0), 0.1)
    net = randomize(gw.Sequential(3, [gw.Elman(3)]), rng)
    future = net.generate(X, 4)
    assert_close(net(np.concatenate([X, future], 1))[:, 11:-1], future)


@pytest.mark.parametrize(("net", "prefix"), [(IDS, 1), (IDS, []), (gw.Sequential(3, [gw.GRU(3)]), X[0, 0])])
def test_generate_says_what_a_prefix_is(net, prefix):
    with pytest.raises(ValueError, match=r"expected a prefix of shape \(time,"):
        net.generate(prefix, 2)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda both: pickle.loads(pickle.dumps(both))])
def test_a_copy_of_a_used_stream_and_its_network_shares_nothing_with_them(duplicate):
    net = gw.Sequential(3, [gw.GRU(4), gw.Dense(1)], seed=0)
    stream, expected = net.stream(), net(X)
    net.gradients(X, expected)
    stream.step(X[:, 0])
    twin_net, twin = duplicate((net, stream))
    twin_net.params["1.b.y"] = [5]
    for step in range(1, 4):
        assert_close(twin.step(X[:, step]), expected[:, step] + 5)
        assert_close(stream.step(X[:, step]), expected[:, step])


def test_long_delays_stream_through_rings(rng):
    layers = [gw.Conv1d(40, 3, dilation=37), gw.GRU(40), gw.Conv1d(3, 4, dilation=29), gw.Conv1d(2, 2, dilation=2)]
    net, x = gw.Sequential(40, layers, seed=0), rng.normal(size=(3, 150, 40))
    assert [
        a.shape != b.shape
        for a, b in zip(*(f.values() for f in (net.model.state_fields, net.programs.step_fields)), strict=True)
    ].count(True) == 2
    stream = net.stream(net.run(x[:, :11])[1])
    assert_close(np.stack([stream.step(x[:, i]) for i in range(11, 100)], 1), net(x)[:, 11:100])
    assert_close(stream.state.values, net.run(x[:, :100])[1].values)
    stream.reset([1])
    expected = net(x)[:, 100:]
    expected[1] = net(x[1:2, 100:])[0]
    assert_close(np.stack([stream.step(x[:, i]) for i in range(100, 150)], 1), expected)
