"""`gatework train`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gatework as gw
from gatework.cli.options import (
    CellName,
    DataFile,
    DayFirst,
    Decimal,
    Encoding,
    Inputs,
    MaxSeconds,
    Seed,
    Series,
    Sheet,
    Time,
    check_destination,
    halved,
)
from gatework.cli.output import note, shows_progress, write_table

if TYPE_CHECKING:
    from gatework.cli.columns import Arrangement, Columns
    from gatework.cli.examples import Examples, Source
    from gatework.cli.scoring import Score


class Kind(StrEnum):
    """What can be trained."""

    classifier = "classifier"
    regressor = "regressor"
    tagger = "tagger"
    text = "text"


def train(
    kind: Annotated[Kind, Argument(metavar="KIND", help="classifier, regressor, tagger or text.")],
    file: DataFile,
    save: Annotated[Path, Option(help="Where to write the model.", metavar="MODEL")],
    target: Annotated[list[str] | None, Option(help="The column or CoNLL-U field to predict.", metavar="COL")] = None,
    inputs: Inputs = None,
    series: Series = None,
    time: Time = None,
    wide: Annotated[bool, Option("--wide", help="For a regressor: each row is a series, and not a step.")] = False,
    test: Annotated[Path | None, Option(help="Score on this file, and hold nothing out.", metavar="FILE")] = None,
    cell: CellName = None,
    max_seconds: MaxSeconds = None,
    seed: Seed = 0,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    dayfirst: DayFirst = None,
) -> None:
    """Train a model, save it, and print its held-out score beside a baseline's."""
    check_destination(save, file, test or file)
    if wide and (series or time):
        raise ValueError("expected no --series or --time with --wide, where each row is a whole series")
    if kind in (Kind.tagger, Kind.text) and (inputs or series or time or wide or (target and kind == Kind.text)):
        raise ValueError(f"expected no options that name columns, since `train {kind}` reads no table")
    from gatework.cli import scoring
    from gatework.cli.columns import Columns
    from gatework.cli.examples import Source

    source = Source(file, encoding, decimal, sheet, dayfirst)
    test_source = replace(source, path=test) if test else None
    options: dict[str, Any] = {
        "cell": cell,
        "max_seconds": max_seconds,
        "random_state": seed,
        "progress": shows_progress(),
    }
    if kind == Kind.text:
        text = source.text()
        training, held_out = (text, test_source.text()) if test_source else scoring.hold_out_text(text)
        model: Any = gw.TextGenerator(**options).fit(training)
        score = scoring.score_text(model, training, held_out)
    else:
        arrangement: Arrangement | None = "long" if series or kind == Kind.regressor else None
        columns = Columns("wide" if wide else arrangement, inputs or (), target or (), series, time)
        examples = _read(kind, source, columns)
        test_examples = _read(kind, test_source, examples.columns or columns) if test_source else None
        estimator, judge = {
            Kind.classifier: (gw.SequenceClassifier, scoring.score_classifier),
            Kind.regressor: (gw.SequenceRegressor, scoring.score_regressor),
            Kind.tagger: (gw.SequenceTagger, scoring.score_tagger),
        }[kind]
        if kind != Kind.tagger:
            options["channels_first"] = False  # the readers leave no doubt
        model = estimator(**options)
        score = _fit_and_score(model, examples, test_examples, judge)
        model.columns_ = examples.columns and asdict(examples.columns)
    model.save(save)
    note(f"saved {str(save)!r}")
    write_table(score._fields, [[f"{value:.4g}" if isinstance(value, float) else value for value in score]])


def _read(kind: Kind, source: Source, columns: Columns) -> Examples:
    if kind != Kind.tagger:
        return source.sequences(columns, str if kind == Kind.classifier else float)
    examples = source.sentences(*columns.targets[:1])
    if examples.y is None:
        raise ValueError(f"expected tagged words in CoNLL-U format, got none in {str(source.path)!r}")
    return examples


def _fit_and_score(model: Any, examples: Examples, test: Examples | None, judge: Callable[..., Score]) -> Score:
    """Without a test file, score a model of most of the examples, and then fit the one to keep on them all."""
    import numpy as np

    from gatework.cli.scoring import hold_out, is_signal

    if test:
        if is_signal(examples) != is_signal(test):
            raise ValueError("expected targets for each step in both files, or for each series in both")
        return judge(model.fit(examples.x, examples.y), examples, test)
    training, test = hold_out(examples, np.random.default_rng(model.random_state))
    budget = model.max_seconds
    model.set_params(max_seconds=halved(budget))
    note("training on four fifths, to score the rest")
    score = judge(model.fit(training.x, training.y), training, test)
    note("training on everything")
    model.fit(examples.x, examples.y).set_params(max_seconds=budget)
    return score
