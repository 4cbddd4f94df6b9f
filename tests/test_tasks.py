import re

import numpy as np
import pytest

import gatework as gw
from gatework import tasks


def test_xor():
    x, y = tasks.xor(100, seed=0)
    assert {(*a, b) for a, b in zip(x[..., 0], y[:, 1, 0], strict=True)} == {(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)}


def test_recall_asks_for_the_two_targets_in_order():
    for x, y in zip(*tasks.distracted_recall(50, seed=0), strict=True):
        symbols = x.argmax(1)
        assert symbols[-2:].tolist() == [8, 9] and y.sum() == 2
        assert symbols[symbols < 4].tolist() == y[-2:].argmax(1).tolist()


def test_reber_strings_match_the_grammar_and_every_next_symbol_is_marked():
    grammar = re.compile(r"B([TP])B(TS*X(XT*VP)*(S|XT*VV)|PT*V(PXT*V)*(V|PS))E\1")
    for x, y in zip(*tasks.embedded_reber(200, seed=0), strict=True):
        assert grammar.fullmatch("".join(tasks.REBER_SYMBOLS[i] for i in x.argmax(1)))
        assert (y[:-1] >= x[1:]).all() and (y[-2] == x[1]).all()
        assert y.sum(1).tolist() == [2, 1, *[2] * (len(x) - 5), 1, 1, 1]


def test_timing():
    x, y = tasks.timing(200, 10, seed=0)
    delays = y[..., 0].argmax(1) - x[..., 0].argmax(1)
    assert set(delays) == set(range(1, 11))
    np.testing.assert_allclose(delays, 10 * x[..., 1].sum(1), 1e-6)


def test_adding():
    x, y = tasks.adding(5000, 20, seed=0)
    assert (x[..., 1].reshape(-1, 2, 10).sum(2) == 1).all()
    assert y[0, 0] == x[0, x[0, :, 1] == 1, 0].sum()
    assert ((y - 1) ** 2).mean() == pytest.approx(1 / 6, rel=0.05)


def test_a_gru_learns_to_add():
    net = gw.Sequential(2, [gw.GRU(16), gw.Last(), gw.Dense(1)], seed=0)
    trainer = gw.Trainer(net, optimizer=gw.Adam(0.01), seed=0)
    trainer.fit(*tasks.adding(4000, 50, seed=0), progress=False)
    assert trainer.evaluate(*tasks.adding(500, 50, seed=1)) < 0.01
