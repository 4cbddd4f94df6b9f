"""CTC against PyTorch, and a CRF and every decoder against brute force."""

from itertools import groupby, product

import numpy as np
import pytest
import torch
from oracles import assert_close, randomize
from scipy.special import log_softmax

import gatework as gw
from gatework.decoding import ctc_log_probabilities


def identity(width):
    return gw.Sequential(width, [gw.Activation(None)])


@pytest.mark.parametrize("scale", [0, 1, 10])
def test_ctc_equals_pytorchs(scale, rng):
    lengths, labels = [50, 3, 9, 4, 45], [[1, 2, 2, 4], [3, 3], [], [1, 2, 3, 4], rng.integers(1, 5, 20).tolist()]
    x = torch.tensor(scale * rng.normal(size=(5, 50, 5)), requires_grad=True)
    flat = torch.tensor([label for own in labels for label in own])
    expected = torch.nn.functional.ctc_loss(x.log_softmax(-1).swapaxes(0, 1), flat, lengths, list(map(len, labels)))
    expected.backward()
    loss, gradients = identity(5).gradients(x.detach().numpy(), labels, "ctc", lengths, inputs=True)
    assert_close(loss, expected.item())
    assert_close(gradients["x"], x.grad, 1e-4)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([[1], [2, 2]], "no alignment is possible for sequence 1.*need 3 steps"), ([[0], [1]], "0 is the blank")],
)
def test_ctc_names_what_is_impossible(labels, message):
    with pytest.raises(ValueError, match=message):
        gw.Trainer(identity(3), "ctc").fit(np.zeros((2, 2, 3)), labels)


def test_ctc_decoders_equal_a_sum_over_every_path(rng):
    logits, exact = rng.normal(size=(5, 3)), {}
    for path in product(range(3), repeat=5):
        labels = tuple(label for label, _ in groupby(path) if label)
        exact[labels] = np.logaddexp(exact.get(labels, -np.inf), log_softmax(logits, 1)[range(5), path].sum())
    [found] = gw.ctc_beam([logits], width=100)
    assert [labels for labels, _ in found] == sorted(exact, key=exact.get, reverse=True)
    assert dict(found) == pytest.approx(exact)
    assert_close(ctc_log_probabilities([logits] * len(exact), list(exact)), list(exact.values()))
    assert ctc_log_probabilities([logits], [[1] * 4]) == -np.inf
    assert gw.ctc_greedy([np.eye(3)[[0, 1, 1, 0, 1, 2, 2]]])[0].tolist() == [1, 1, 2]


def test_a_crf_equals_a_sum_over_every_path(rng):
    net = randomize(gw.Sequential(3, [gw.CRF()]), rng, scale=2)
    x, tags = [rng.normal(size=(n, 3)) for n in (4, 1, 0, 3)], [[0, 2, 2, 1], [1], [], [2, np.nan, 0]]
    p = {name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in net.params.items()}
    total, weights = 0, [1, 2, 1, 0.5]
    for scores, own, best, weight in zip(x, tags, gw.viterbi(net(x)), weights, strict=True):
        if paths := [list(path) for path in product(range(3), repeat=len(own)) if path]:
            moves = [p["0.b.first"][path[0]] + p["0.b.transitions"][path[:-1], path[1:]].sum() for path in paths]
            worth = torch.stack(moves) + torch.tensor([scores[range(len(own)), path].sum() for path in paths])
            agrees = [bool(np.all(np.equal(path, own) | np.isnan(own))) for path in paths]
            total += weight * (worth.logsumexp(0) - worth[agrees].logsumexp(0)) / 7
            assert best.tolist() == paths[worth.argmax()]
    total.backward()
    loss, gradients = net.gradients(x, tags, "crf", sample_weight=weights)
    assert_close(loss, total.item())
    for name, gradient in gradients.items():
        assert_close(gradient, p[name].grad)


@pytest.mark.parametrize("loss", ["ctc", "crf"])
def test_the_trainer_learns_with_them(loss, rng):
    ids = [rng.integers(4, size=rng.integers(1, 9)) for _ in range(200)]
    y = [own[own > 1] - 1 if loss == "ctc" else own // 2 for own in ids]
    last = [gw.Dense(3)] if loss == "ctc" else [gw.Dense(2), gw.CRF()]
    x = [np.repeat(own, 2) if loss == "ctc" else own for own in ids]
    net = gw.Sequential(4, [gw.Embedding(8), gw.Bidirectional(gw.GRU(8)), *last], seed=0)
    trainer = gw.Trainer(net, loss, gw.Adam(0.03), seed=0)
    trainer.fit(x, y, epochs=30, validation=0.1, progress=False)
    found = (gw.ctc_greedy if loss == "ctc" else gw.viterbi)(net(x))
    assert np.mean([np.array_equal(a, b) for a, b in zip(found, y, strict=True)]) > 0.95
    with pytest.raises(ValueError, match="whole sequences"):
        trainer.fit(x, y, truncate=2)
