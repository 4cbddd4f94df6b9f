from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import gatework as gw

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


def test_lines_in_any_container_are_one_text(fitted):
    for container in (list, np.array, pd.Series):
        assert fitted.evaluate(container(WORDS)) == fitted.evaluate("\n".join(WORDS))


@pytest.mark.parametrize(("text", "got"), [("", "none"), ([], "none"), (b"ab", "bytes"), (np.arange(3), "ndarray")])
def test_what_is_not_text_is_named(text, got):
    with pytest.raises(ValueError, match=f"expected a string.*got {got}"):
        gw.TextGenerator().fit(text)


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


@pytest.mark.parametrize("option", [{"temperature": -1}, {"top_k": 0}, {"top_p": 1.5}, {"length": -1}])
def test_bad_options_are_named(fitted, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        fitted.generate("", **option)
