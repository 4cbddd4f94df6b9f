"""How far to trust each of several opinions, from the scores that they gave to examples that they had not seen.

`held_out` is (opinion, example, output), with NaN where an opinion did not judge an example.
"""

import numpy as np
from scipy.optimize import Bounds, minimize, nnls
from scipy.special import log_softmax

from gatework.network.data import Array

# What the weights of the scores are believed to be before any evidence: a mean, a deviation and a lower bound.
BELIEFS = np.array(
    [
        [0.0, 1.0, -np.inf],  # the logarithms of the classes' shares
        [2.0, 1.0, 0.05],  # the reservoir, or the bag of features
        [0.3, 0.3, 0.0],  # the committee
        [0.0, 0.5, 0.0],  # the outline, which only series have
    ]
)


def weigh_for_classes(held_out: Array, classes: Array) -> tuple[Array, Array]:
    """The weights of the opinions, and a bias for each class, that best explain the held-out labels."""
    counts = np.bincount(classes)
    log_shares = np.log(counts / counts.sum())
    judged = ~np.isnan(held_out).any((0, 2))
    scores = np.stack([np.tile(log_shares, (judged.sum(), 1)), *held_out[:, judged]])
    usual, deviation, least = BELIEFS[: len(scores)].T
    # As in Platt's scaling, a little doubt in the labels keeps a faultless record from implying certainty.
    doubt = 1 / (len(classes) + 2)
    wanted = (1 - doubt) * (classes[judged, None] == np.arange(len(counts))) + doubt * np.exp(log_shares)

    def cost(trust: Array) -> tuple[float, Array]:
        log_p, surprise = log_softmax(np.tensordot(trust, scores, 1), axis=1), (trust - usual) / deviation
        gradient = np.tensordot(scores, np.exp(log_p) - wanted, 2) + surprise / deviation
        return -np.sum(wanted * log_p) + surprise @ surprise / 2, gradient

    trust = minimize(cost, usual, jac=True, bounds=Bounds(least)).x
    return trust[1:], trust[0] * log_shares


def weigh_for_values(held_out: Array, values: Array) -> Array:
    """For each output, the weights of the opinions that best explain its held-out values."""
    judged = ~np.isnan(held_out).any((0, 2))
    prior = 0.1 * np.eye(len(held_out))  # a slight pull toward equal weights steadies them when examples are few
    problems = zip(held_out[:, judged].T, values[judged].T, strict=True)
    return np.transpose([nnls(np.vstack([scores, prior]), np.append(y, prior.mean(0)))[0] for scores, y in problems])
