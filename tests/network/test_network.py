import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from oracles import assert_close, randomize

import gatework as gw
from gatework import Input, State, Vec, Weights, t


@gw.cell
def Lagged(x: Input, h: State, W: Weights) -> Vec:
    h[t] = gw.tanh(W.x @ x[t - 1] + W.h @ gw.dropout(h[t - 2], 0.5))
    return h[t]


POOLING = gw.Parallel([gw.Last(), gw.Mean(), gw.Max()])
STEPS = gw.Sequential(3, [gw.LSTM(5), Lagged(4)], seed=0)
POOLED = gw.Sequential(3, [gw.GRU(5), POOLING], seed=0)
IDS = gw.Sequential(7, [gw.Embedding(4), gw.GRU(5), gw.Dense(7)], seed=0)
X = np.random.default_rng(0).normal(size=(2, 12, 3))


@given(cuts=st.lists(st.integers(0, 12), max_size=4), net=st.sampled_from([STEPS, POOLED]))
def test_any_chunking_equals_one_pass(cuts, net):
    state, pieces = None, []
    for chunk in np.split(X, sorted(cuts), 1):
        y, state = net.run(chunk, pickle.loads(pickle.dumps(state)))
        pieces.append(y)
    assert_close(pieces[-1] if net is POOLED else np.concatenate(pieces, 1), net(X))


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


def test_pooling_and_lists():
    ragged = [X[0], X[1, :4], X[1, :0]]
    expected = [np.r_[x[-1], x.mean(0), x.max(0)] for x in ragged[:2]] + [np.zeros(9)]
    assert_close(gw.Sequential(3, [POOLING])(ragged), expected)
    assert [y.shape for y in STEPS(ragged)] == [(12, 4), (4, 4), (0, 4)]
    assert_close(STEPS(ragged)[1], STEPS(X)[1, :4])


def test_last_takes_each_directions_own_end():
    layers = [gw.Bidirectional(gw.GRU(2)), gw.Dropout(0.5)]
    steps = gw.Sequential(3, layers, seed=0)(X, [12, 5])
    net = gw.Sequential(3, [*layers, gw.Last()], seed=0)
    assert_close(net(X, [12, 5])[1], np.r_[steps[1, 4, :2], steps[1, 0, 2:]])
    for refused in (net.stream, lambda: net.run(X, net.run(X)[1]), lambda: gw.Trainer(net).fit(X, X[:, 0], truncate=2)):
        with pytest.raises(ValueError, match="backward layer"):
            refused()


def test_any_array_will_do():
    x = np.arange(72).reshape(2, 12, 3) % 5
    expected = STEPS(np.float32(x))
    read_only = np.float32(x)
    read_only.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + np.float32(x).tobytes(), np.float32, offset=1).reshape(x.shape)
    strided = [np.float32(x[:, ::-1])[:, ::-1], np.asfortranarray(x, np.float32), np.float32(x.repeat(2, 2))[..., ::2]]
    for variant in (x, np.float64(x), x.astype(">f4"), np.float16(x), read_only, unaligned, torch.tensor(x), *strided):
        np.testing.assert_array_equal(STEPS(variant), expected)


def test_empty_batches_and_sequences():
    assert STEPS(X[:0]).shape == (0, 12, 4) and STEPS(X[:, :0]).shape == (2, 0, 4) and STEPS([]) == []
    assert POOLED([]).shape == (0, 15) and not POOLED(X[:, :0]).any()
    loss, gradients = STEPS.gradients(X[:0], np.zeros((0, 12, 4)))
    assert loss == 0 and not any(g.any() for g in gradients.values())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: STEPS(X[0]), r"\(batch, time, 3\).*got \(12, 3\)"),
        (lambda: STEPS(X[..., :2]), r"got \(2, 12, 2\)"),
        (lambda: STEPS([X[0], X[0, :, :1]]), r"x\[1\] of shape \(time, 3\)"),
        (lambda: STEPS(X.astype(str)), "real numbers"),
        (lambda: STEPS(X + 1j), "real numbers"),
        (lambda: STEPS(X, [1]), "2 lengths"),
        (lambda: STEPS(X, [1, 13]), "0 to 12, got 13 for sequence 1"),
        (lambda: STEPS(X, [1.5, 2]), "whole lengths"),
        (lambda: STEPS.run(X, STEPS.run(X[:1])[1]), "for 2 sequences"),
        (lambda: STEPS.run(X, POOLED.run(X)[1]), "other layers"),
        (lambda: IDS(np.array([[0, 7]])), "0 to 6, got 7 at sequence 0, step 1"),
        (lambda: IDS([[0], [1, -1]]), "got -1 at sequence 1, step 1"),
        (lambda: IDS(np.array([[0.5]])), "whole ids"),
        (lambda: IDS.gradients([[1]], [[9]], "cross_entropy"), "classes"),
        (lambda: STEPS.gradients(X, np.zeros((2, 4))), r"\(2, 12, 4\), got \(2, 4\).*Last"),
        (lambda: STEPS.gradients(X, np.zeros((2, 12, 4)), "hinge"), "among mse"),
        (lambda: STEPS.gradients(list(X), [np.zeros((12, 4)), np.zeros((3, 4))]), "12 steps like x"),
        (lambda: STEPS.params.update({"0.W.i": np.zeros((3, 5))}), r"\(5, 3\), got \(3, 5\)"),
        (lambda: gw.Sequential(3, [gw.Last(), gw.GRU(2)]), "before Last"),
        (lambda: gw.Sequential(3, [gw.GRU(2), gw.Embedding(2)]), "Embedding first"),
        (lambda: gw.Sequential(3, [gw.Residual(gw.GRU(2))]), "like its input"),
        (lambda: gw.GRU(0), "1 or more"),
    ],
)
def test_errors_say_what_was_expected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_padding_ids_are_not_checked():
    assert_close(IDS(np.array([[3, -1]]), [1])[0, :1], IDS([[3]])[0])


def test_parameters_are_read_only_snapshots():
    net = gw.Sequential(3, [gw.Dense(2)])
    before = net.params["0.b.y"]
    with pytest.raises(ValueError, match="read-only"):
        before[0] = 1
    net.params["0.b.y"] = [1, 2]
    assert not before.any() and net(np.zeros((1, 1, 3))).ravel().tolist() == [1, 2]
    assert "0: Dense(2)" in repr(net) and "0.W.y (2, 3)" in repr(net)


def test_dropout_needs_a_seed():
    def loss(**options):
        return STEPS.gradients(X, np.zeros((2, 12, 4)), **options)[0]

    assert loss() == pytest.approx((STEPS(X) ** 2).mean())
    assert loss(seed=1) == loss(seed=1) != loss(seed=2)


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


@pytest.mark.parametrize("snapshot", [copy.copy, copy.deepcopy, lambda params: pickle.loads(pickle.dumps(params))])
def test_a_copy_of_the_parameters_is_a_snapshot_that_can_be_put_back(snapshot):
    net = gw.Sequential(3, [gw.Dense(2)], seed=0)
    before = net(X)
    kept = snapshot(net.params)
    net.params["0.b.y"] = [1, 2]
    assert_close(net(X) - before, np.broadcast_to([1, 2], before.shape))
    net.params = kept
    assert np.array_equal(net(X), before)


@pytest.mark.parametrize(("net", "prefix"), [(IDS, 1), (IDS, []), (gw.Sequential(3, [gw.GRU(3)]), X[0, 0])])
def test_generate_says_what_a_prefix_is(net, prefix):
    with pytest.raises(ValueError, match=r"expected a prefix of shape \(time,"):
        net.generate(prefix, 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gw.Dense(2, use_bias=False), r"expected Dense\(size\)"),
        (lambda: gw.Normalize(scale=[1, 0, 1]), "a scale with no zeros"),
        (lambda: gw.Normalize(mean=[1, np.nan, 1]), "0.mean.x to start from numbers"),
        (lambda: gw.GRU(2, init={"W.r": "zeros"}), "0.W.r to start from numbers"),
        (lambda: gw.GRU(2, init=gw.glorot), "init= to map patterns"),
        (lambda: gw.GRU(2, frozen=True), "a name or a list of names"),
        (lambda: gw.Embedding(2, init={"W.x": 0}), "matches no parameter of Embedding, which has E.x"),
        (lambda: gw.Parallel(gw.GRU(2)), "a list of branches"),
        (lambda: gw.Parallel([gw.Embedding(2), []]), "an empty branch"),
    ],
)
def test_a_mistaken_option_of_a_layer_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gw.Sequential(3, [make()])
