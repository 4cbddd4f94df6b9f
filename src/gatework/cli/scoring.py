"""Holding examples out, and a model's score on them beside a trivial baseline's."""

from collections import Counter, defaultdict
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gatework.cli.examples import Examples
from gatework.estimators.committee import Targets

PARTS = 5  # one of which is held out
TEXT_HELD_OUT = 0.05


class Score(NamedTuple):
    """A row of the result of `gatework train`."""

    measure: str
    model: float
    baseline: float
    baseline_method: str
    held_out: int  # how many things were scored


def hold_out(examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
    """Examples to train on, and others to score: a share of each class, or the end of each of a few signals."""
    count = len(examples.x)
    if count >= PARTS:
        has_classes = isinstance(examples.y, np.ndarray) and examples.y.dtype.kind == "U"
        classes = np.unique(examples.y, return_inverse=True)[1] if has_classes else np.zeros(count, int)
        chosen = np.sort(Targets(classes, 1).folds(PARTS, rng)[-1])
        return examples.part(np.delete(np.arange(count), chosen)), examples.part(chosen)
    if not examples.is_signal or min(map(len, examples.x)) < PARTS:
        raise ValueError(f"expected at least {PARTS} examples, so that some can be held out, got {count}")
    cuts = [len(x) - len(x) // PARTS for x in examples.x]
    x, y = ([each[:cut] for each, cut in zip(whole, cuts, strict=True)] for whole in (examples.x, examples.y))
    ends = [np.where(np.arange(len(y))[:, None] < cut, np.nan, y) for y, cut in zip(examples.y, cuts, strict=True)]
    return Examples(x, y), Examples(examples.x, ends)


def hold_out_text(text: str) -> tuple[str, str]:
    """A text's start, and its end."""
    if not (count := int(TEXT_HELD_OUT * len(text))):
        raise ValueError(f"expected a text of at least {1 / TEXT_HELD_OUT:.0f} characters, got {len(text)}")
    return text[:-count], text[-count:]


def score_classifier(model: Any, training: Examples, test: Examples) -> Score:
    """Accuracy, beside that of always giving the commonest label."""
    baseline = float(np.mean(test.y == _commonest(training.y)))
    return Score("accuracy", model.score(test.x, test.y), baseline, "commonest label", len(test.x))


def score_regressor(model: Any, training: Examples, test: Examples) -> Score:
    """The root mean squared error, beside that of always giving the mean."""
    known, actual, predicted = (
        np.concatenate(y) if test.is_signal else y for y in (training.y, test.y, model.predict(test.x))
    )
    if np.isnan(actual).all():
        raise ValueError("expected target values in the held-out part, got only empty cells")
    error, baseline = (np.sqrt(np.nanmean((actual - guess) ** 2)) for guess in (predicted, np.nanmean(known, axis=0)))
    return Score("RMSE", float(error), float(baseline), "mean", int(np.sum(~np.isnan(actual))))


def score_tagger(model: Any, training: Examples, test: Examples) -> Score:
    """Accuracy, beside that of giving each word the tag that it had most often."""
    seen = defaultdict(list)
    for word, tag in _tokens(training):
        seen[word].append(tag)
    usual, fallback = {word: _commonest(tags) for word, tags in seen.items()}, _commonest(chain(*training.y))
    right = [usual.get(word, fallback) == tag for word, tag in _tokens(test)]
    return Score(
        "accuracy", model.score(test.x, test.y), float(np.mean(right)), "each word's commonest tag", len(right)
    )


def score_text(model: Any, training: str, test: str) -> Score:
    """Cross-entropy, beside that of the characters' frequencies with one added to each count."""
    counts = Counter(training)
    baseline = -np.mean(np.log([(counts[c] + 1) / (len(training) + len(counts) + 1) for c in test]))
    return Score("nats per character", model.evaluate(test), float(baseline), "character frequencies", len(test))


def _tokens(examples: Examples) -> list[tuple[str, str]]:
    return list(zip(chain(*examples.x), chain(*examples.y), strict=True))


def _commonest(items: Any) -> Any:
    return Counter(items).most_common(1)[0][0]
