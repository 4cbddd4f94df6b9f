import copy
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from network.specimens import IDS, POOLED, STEPS, X
from oracles import assert_close

import gatework as gw


@given(cuts=st.lists(st.integers(0, 12), max_size=4), net=st.sampled_from([STEPS, POOLED]))
def test_any_chunking_equals_one_pass(cuts, net):
    state, pieces = None, []
    for chunk in np.split(X, sorted(cuts), 1):
        y, state = net.run(chunk, pickle.loads(pickle.dumps(state)))
        pieces.append(y)
    assert_close(pieces[-1] if net is POOLED else np.concatenate(pieces, 1), net(X))


def test_a_state_fits_any_network_of_the_same_structure_and_no_other(tmp_path):
    def net(cell, seed=0):
        return gw.Sequential(3, [gw.Normalize(), cell(4)], seed=seed)

    _, state = net(gw.GRU).run(X)
    retrained = net(gw.GRU, seed=1).freeze("*")
    retrained.params = net(gw.GRU).params
    retrained.save(tmp_path / "net")
    assert_close(gw.load(tmp_path / "net").run(X, state)[0], retrained(np.concatenate([X, X], 1))[:, 12:])
    other = net(gw.Elman)
    for use in other.stream, partial(other.run, X), partial(other.gradients, X, other(X)):
        with pytest.raises(ValueError, match="other layers"):
            use(state=state)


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


@pytest.mark.parametrize("snapshot", [copy.copy, copy.deepcopy, lambda params: pickle.loads(pickle.dumps(params))])
def test_a_copy_of_the_parameters_is_a_snapshot_that_can_be_put_back(snapshot):
    net = gw.Sequential(3, [gw.Dense(2)], seed=0)
    before = net(X)
    kept = snapshot(net.params)
    net.params["0.b.y"] = [1, 2]
    assert_close(net(X) - before, np.broadcast_to([1, 2], before.shape))
    net.params = kept
    assert np.array_equal(net(X), before)
