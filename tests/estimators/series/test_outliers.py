import numpy as np
import pytest

from gatework.estimators.series.outliers import without_outliers


@pytest.mark.parametrize("glitches", [[1e9], [-1e3], [1e300, 1e6, -1e4], [-9999] * 40])
@pytest.mark.parametrize("unit", [1e-20, 1])
def test_glitches_are_found_in_their_own_channel(glitches, unit, rng):
    values = rng.normal(size=(1000, 2))
    values[: len(glitches), 1] = glitches
    assert np.argwhere(np.isnan(without_outliers([unit * values])[0])).tolist() == [
        [i, 1] for i in range(len(glitches))
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.lognormal(0, 3, 1000),
        lambda rng: np.append(rng.normal(0, 0.01, 970), rng.uniform(3, 9, 30)),
        lambda rng: np.append(np.zeros(999), 1e6),
        lambda rng: np.exp(-np.arange(1000.0)),
        lambda rng: rng.choice([0, 0.1, 500], 1000),
    ],
    ids=["long tail", "spikes", "one event", "decay", "levels"],
)
def test_real_extremes_are_kept(make, rng):
    assert not np.isnan(without_outliers([make(rng)[:, None]])[0]).any()
