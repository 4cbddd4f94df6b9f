import pickle

import numpy as np
import pandas as pd
import pytest

import gatework as gw


def waves(rng, count):
    """Ragged two-channel series with gaps, far from zero, whose label is the period in the second channel."""
    labels = np.array(["slow", "fast", "slow"])[np.arange(count) % 3]
    series = []
    for label in labels:
        steps = np.arange(rng.integers(70, 120))
        wave = np.sin(2 * np.pi * (steps / (20 if label == "slow" else 14) + rng.random()))
        each = np.c_[rng.normal(size=len(steps)), 1e6 + wave + rng.normal(0, 0.3, len(steps))]
        series.append(np.where(rng.random(each.shape) < 0.1, np.nan, each))
    return series, labels


@pytest.fixture(scope="module")
def fitted():
    return gw.SequenceClassifier(random_state=0).fit(*waves(np.random.default_rng(1), 30))


def test_few_ragged_series_with_gaps_are_enough(fitted, rng):
    series, labels = waves(rng, 90)
    assert fitted.score(series, labels) > 0.95
    assert 0.85 < fitted.predict_proba(series).max(1).mean() < 0.9999


def test_a_series_scores_the_same_alone_padded_or_transposed(fitted, rng):
    series, _ = waves(rng, 4)
    expected = fitted.predict_proba(series)
    padded = np.stack([np.pad(s, ((0, 150 - len(s)), (0, 0)), constant_values=np.nan) for s in series])
    transposed = pickle.loads(pickle.dumps(fitted)).set_params(channels_first=True)
    np.testing.assert_allclose(fitted.predict_proba(series[:1]), expected[:1], atol=1e-5)
    np.testing.assert_allclose(fitted.predict_proba(padded), expected, atol=1e-5)
    np.testing.assert_allclose(transposed.predict_proba([s.T for s in series]), expected, atol=1e-5)


def test_a_wild_value_spoils_neither_training_nor_a_prediction(rng):
    (series, labels), (new, truth) = waves(rng, 30), waves(rng, 60)
    for each in (series[3], *new[:30]):
        each[7, 1] = 1e12
    model = gw.SequenceClassifier(random_state=0).fit(series, labels)
    assert model.score(new[30:], truth[30:]) > 0.95 and model.score(new[:30], truth[:30]) > 0.85


def test_data_frames_are_read_by_their_columns_names(rng, tmp_path):
    labels = np.arange(20) % 2
    frames = [pd.DataFrame(rng.normal([3 * label, 3 - 3 * label], 1, (9, 2)), columns=["a", "b"]) for label in labels]
    swapped = [frame[["b", "a"]] for frame in frames]
    gw.SequenceClassifier(random_state=0).fit(frames[:6] + swapped[6:12], labels[:12]).save(tmp_path / "model")
    model = gw.load(tmp_path / "model")
    assert model.score(swapped[12:], labels[12:]) == model.score([f.to_numpy() for f in frames[12:]], labels[12:]) == 1
    with pytest.raises(ValueError, match="the columns 'a', 'b', got 'a', 'c' in sequence 0"):
        model.predict([frames[0].rename(columns={"b": "c"})])


def test_a_spent_budget_leaves_a_linear_model(tmp_path):
    strings, labels = [f"one {word} of {i}" for i, word in enumerate(["cat", "dog"] * 10)], [0, 1] * 10
    gw.SequenceClassifier(random_state=0, max_seconds=1e-6).fit(strings, labels).save(tmp_path / "model")
    model = gw.load(tmp_path / "model")
    assert "no network" in model.describe() and model.predict(["one dog", "one cat"]).tolist() == [1, 0]


def test_a_saved_model_predicts_the_same(fitted, rng, tmp_path):
    series, _ = waves(rng, 6)
    fitted.save(tmp_path / "model")
    loaded = gw.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(series), fitted.predict_proba(series))
    assert loaded.predict(series).tolist() == fitted.predict(series).tolist()


def test_noise_gives_the_class_shares_unless_they_are_balanced(rng, tmp_path):
    x, y = rng.normal(size=(300, 6)), np.arange(200) % 10 == 0
    plain = gw.SequenceClassifier(random_state=0).fit(x[:200], y)
    weighted = gw.SequenceClassifier(random_state=0, class_weight={True: 9, False: 1}).fit(x[:200], y)
    p, q = plain.predict_proba(x[200:]), weighted.predict_proba(x[200:])
    assert abs(p[:, 1].mean() - 0.1) < 0.04 and p[:, 1].std() < 0.06
    np.testing.assert_allclose(q[:, 1] / q[:, 0], 9 * p[:, 1] / p[:, 0])  # which also shows that a seed repeats
    weighted.save(tmp_path / "model")
    loaded = gw.load(tmp_path / "model")
    assert loaded.class_weight == {True: 9, False: 1} and loaded.predict(x).dtype == bool


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_class_weight_that_means_nothing_is_refused(weight):
    with pytest.raises(ValueError, match="finite class weights of 0 or more"):
        gw.SequenceClassifier(class_weight={0: weight, 1: 1}).fit(["a", "b"], [0, 1])


def test_strings_are_told_apart_by_the_order_of_distant_words(rng, tmp_path):
    def sentence(first, second):
        filler = ["".join(rng.choice(list("的一是不了人"), rng.integers(1, 4))) for _ in range(3)]
        return f"{filler[0]}{first}{filler[1]}{second}{filler[2]}"

    labels = np.arange(300) % 2
    strings = [sentence(*("猫狗" if label else "狗猫")) for label in labels]
    model = gw.SequenceClassifier(random_state=0).fit(pd.Series(strings[:200]), labels[:200])
    model.save(tmp_path / "model")
    assert gw.load(tmp_path / "model").score(strings[200:], labels[200:]) > 0.95
    np.testing.assert_allclose(model.predict_proba(["", "unseen ☃"]).sum(1), 1)
    with pytest.raises(ValueError, match="strings, as in training"):
        model.predict(np.zeros((2, 5)))


def test_single_words_are_read_by_character(rng):
    stems = ["".join(rng.choice(list("бвгдлмаиу"), 5)) for _ in range(90)]
    names, labels = [stem + ("ова", "ов")[i % 2] for i, stem in enumerate(stems)], ["f", "m"] * 45
    assert gw.SequenceClassifier(random_state=0).fit(names[:40], labels[:40]).score(names[40:], labels[40:]) == 1


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.zeros((2, 3, 100)), [0, 1], "channels_first=True"),
        ([np.zeros((3, 7)), np.zeros((3, 9))], [0, 1], "channels_first=True"),
        ([np.zeros((4, 2)), np.zeros((5, 3))], [0, 1], "expected 2 channel.*sequence 1"),
        ([np.zeros(4), np.zeros(0)], [0, 1], "sequence 1 .* some steps"),
        ([np.zeros(4), np.full(3, np.inf)], [0, 1], "infinity in sequence 1"),
        ([], [], "at least one sequence"),
        ("one string", [0], "put it in a list"),
        (["a", None], [0, 1], "NoneType at position 1"),
        (["a", "b"], [0], "each of 2 sequences"),
        (["a", "b"], ["x", None], "none missing"),
        (["a", "b"], [1, 1], "one class"),
    ],
)
def test_mistakes_are_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        gw.SequenceClassifier().fit(x, y)
