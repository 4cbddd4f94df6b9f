import numpy as np
import pytest

from gatework.sampling import Sampler


@pytest.mark.parametrize(
    ("sampler", "weights"),
    [
        (Sampler(), [1, 4, 2, 3]),
        (Sampler(0.5), [1, 16, 4, 9]),
        (Sampler(0), [0, 1, 0, 0]),
        (Sampler(top_k=2), [0, 4, 0, 3]),
        (Sampler(top_p=0.75), [0, 4, 2, 3]),
        (Sampler(top_p=0.01), [0, 1, 0, 0]),
    ],
)
def test_sampling_frequencies(sampler, weights, rng):
    draws = [sampler.draw(np.log([0.1, 0.4, 0.2, 0.3]), rng) for _ in range(2000)]
    np.testing.assert_allclose(np.bincount(draws, minlength=4) / 2000, np.divide(weights, sum(weights)), atol=0.035)
