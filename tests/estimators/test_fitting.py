from math import inf

import pytest

import gatework as gw
from gatework.estimators import fitting


@pytest.mark.parametrize(
    ("budget", "now", "seconds", "out_of_time"),
    [(inf, 1e6, None, False), (10, 4, 3, False), (10, 7, 1.5, False), (10, 9, 1, True), (10, 50, 1, True)],
)
def test_only_the_first_training_may_overrun_the_budget(budget, now, seconds, out_of_time, rng, monkeypatch):
    monkeypatch.setattr(fitting, "perf_counter", lambda: now)
    fit = fitting.Fitting(gw.GRU, rng, budget, progress=False, began=0)
    assert fit.seconds(0.5) == seconds and fit.out_of_time == out_of_time
