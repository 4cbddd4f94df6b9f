import numpy as np
import pytest

import gatework as gw
from gatework.estimators.series import steps


@pytest.fixture(autouse=True)
def little_effort(monkeypatch):
    monkeypatch.setattr(steps, "UPDATES", (40, 40))
    monkeypatch.setattr(steps, "WIDTH", 16)


def recording(rng, runs):
    """Only the spread tells the classes apart, so no step can be labelled alone."""
    labels = np.repeat(np.resize(["still", "shaking"], runs), rng.integers(100, 200, runs))
    return 9.8 + rng.normal(0, np.where(labels == "still", 1, 4)), labels


def test_each_step_is_labelled_despite_gaps(rng, tmp_path):
    (x, y), (new, truth) = recording(rng, 12), recording(rng, 8)
    y = np.where(np.arange(len(y)) % 300 < 20, None, y)
    x[::50] = new[-3:] = np.nan
    gw.SequenceClassifier(random_state=0).fit([x], [y]).save(tmp_path / "model")
    model = gw.load(tmp_path / "model")
    [labels], [probabilities] = model.predict([new]), model.predict_proba([new])
    assert model.score([new], [truth]) == np.mean(labels == truth) > 0.93
    assert probabilities.shape == (len(new), 2) and probabilities.max(1).mean() > 0.8
    assert model.predict(new[None, :, None]).tolist() == [labels.tolist()]


def test_labels_that_follow_a_drift_by_chance_give_no_confidence(rng):
    x, y = rng.normal(size=(2, 2000, 2)).cumsum(1), np.repeat(rng.integers(2, size=(1, 40)), 50, axis=1)
    assert gw.SequenceClassifier(random_state=0).fit(x[:1], y).predict_proba(x[1:]).max(2).mean() < 0.7


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[0, 1]], "each of 3 steps"),
        ([[0, 1, 0]] * 2, "each of 1 seq"),
        ([[None] * 3], "step with a label"),
        ([[0.5, 1, 2]], "continuous"),
    ],
)
def test_mistakes_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        gw.SequenceClassifier().fit([np.arange(3.0)], y)
