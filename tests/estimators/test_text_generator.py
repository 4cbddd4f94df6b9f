from itertools import islice

import numpy as np
import pytest
from scipy.special import log_softmax

import gatework as gw
from gatework.estimators.text.plan import DEFAULT_WORK, Architecture
from gatework.estimators.text.sampling import Sampler

WORDS = ["猫🐈 ", "пёс "]  # equally likely, and 3.5 characters long on average


def babble(rng, count):
    return "".join(rng.choice(WORDS, count))


@pytest.fixture(scope="module")
def fitted():
    return gw.TextGenerator(random_state=0).fit(babble(np.random.default_rng(1), 1200))


def test_the_loss_approaches_the_entropy_of_the_source(fitted, rng):
    assert fitted.evaluate(babble(rng, 1000)) == pytest.approx(np.log(2) / 3.5, abs=0.02)


def test_a_long_text_scores_as_if_it_were_read_in_one_go(fitted, rng):
    text = babble(rng, 3000) + "?"
    ids = np.array([fitted.alphabet_.find(c) + 1 for c in text])
    [logits] = fitted.network_([np.append(0, ids[:-1])])
    assert fitted.evaluate(text) == pytest.approx(-log_softmax(logits, 1)[np.arange(len(ids)), ids].mean(), rel=1e-3)


def test_generated_text_is_seeded_and_follows_the_prompt(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    text = fitted.generate("unseen пёс п", 100, top_p=0.9)
    assert len(text) == 100 and text.startswith("ёс ") and set(text.split()[1:-1]) == {"猫🐈", "пёс"}
    assert text == gw.load(tmp_path / "model").generate("unseen пёс п", 100, top_p=0.9)
    assert text == "".join(islice(fitted.stream("unseen пёс п", top_p=0.9), 100))
    assert text != fitted.generate("unseen пёс п", 100, top_p=0.9, seed=1)


def test_training_continues_with_new_characters(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    hurried = gw.load(tmp_path / "model").set_params(max_seconds=1e-6).partial_fit("xyz пёс ")
    assert hurried.generate("猫🐈 п", 3, temperature=0) == "ёс "
    assert gw.load(tmp_path / "model").partial_fit("xyz " * 50).generate("xyz x", 7, temperature=0) == "yz xyz "


def test_thousands_of_distinct_characters():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 3000)))
    model = gw.TextGenerator(random_state=0, max_seconds=1e-6).fit(text)
    assert model.evaluate(text) == pytest.approx(np.log(3000), abs=0.1)
    assert set(model.generate(length=50)) <= set(text)


def test_more_time_buys_a_larger_model_only_if_the_text_can_fill_it():
    def width(length, work):
        return Architecture.choose(length, 70, work).width

    assert width(10**6, DEFAULT_WORK / 10) < width(10**6, DEFAULT_WORK) < width(10**6, 10 * DEFAULT_WORK)
    assert width(10**4, DEFAULT_WORK) == width(10**4, 10 * DEFAULT_WORK)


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


@pytest.mark.parametrize("option", [{"temperature": -1}, {"top_k": 0}, {"top_p": 1.5}, {"length": -1}])
def test_bad_options_are_named(fitted, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fitted.generate("", **option)
