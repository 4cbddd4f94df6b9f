import numpy as np

from gatework.estimators.opinions import weigh_for_classes, weigh_for_values


def test_calibration_recovers_the_weights_that_made_the_labels(rng):
    scores = rng.normal(size=(2, 20_000, 3))
    labels = (1.2 * scores[0] + 0.5 * scores[1] + rng.gumbel(size=(20_000, 3))).argmax(1)
    np.testing.assert_allclose(weigh_for_classes(scores, labels)[0], [1.2, 0.5], atol=0.04)


def test_each_output_recovers_the_weights_that_made_its_values(rng):
    scores, weights = rng.normal(size=(2, 500, 2)), np.array([[0.7, 0], [0.3, 1.5]])
    values = (weights[:, None] * scores).sum(0)
    scores[1, :100] = np.nan  # examples that one opinion did not judge
    np.testing.assert_allclose(weigh_for_values(scores, values), weights, atol=1e-3)
