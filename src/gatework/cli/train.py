"""`gatework train`."""

from __future__ import annotations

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
)
from gatework.cli.output import note, shows_progress, write_table

if TYPE_CHECKING:
    from gatework.cli.columns import Arrangement, Columns
    from gatework.cli.scoring import Score
    from gatework.cli.source import Source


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
    """Train a model, and save it.

    Prints its score on held-out examples, beside a baseline's.
    """
    check_destination(save, file, test or file)
    if wide and (series or time):
        raise ValueError("expected no --series or --time with --wide, where each row is a whole series")
    if kind in (Kind.tagger, Kind.text) and (inputs or series or time or wide or (target and kind == Kind.text)):
        raise ValueError(f"expected no options that name columns, since `train {kind}` reads no table")
    from gatework.cli.columns import Columns
    from gatework.cli.source import Source

    source = Source(file, encoding, decimal, sheet, dayfirst)
    test_source = replace(source, path=test) if test else None
    options = {"cell": cell, "max_seconds": max_seconds, "random_state": seed, "progress": shows_progress()}
    if kind == Kind.text:
        model, score = _train_text(source, test_source, options)
    elif kind == Kind.tagger:
        model, score = _train_tagger(source, test_source, options, target[0] if target else None)
    else:
        arrangement: Arrangement | None = "long" if series or kind == Kind.regressor else None
        columns = Columns("wide" if wide else arrangement, inputs or (), target or (), series, time)
        model, score = _train_on_sequences(source, test_source, options, columns, classes=kind == Kind.classifier)
    model.save(save)
    note(f"saved {str(save)!r}")
    write_table(score._fields, [[f"{value:.4g}" if isinstance(value, float) else value for value in score]])


def _train_text(source: Source, test: Source | None, options: dict[str, Any]) -> tuple[Any, Score]:
    from gatework.cli.scoring import hold_out_text, score_text

    training, held_out = (source.text(), test.text()) if test else hold_out_text(source.text())
    model = gw.TextGenerator(**options).fit(training)
    return model, score_text(model, training, held_out)


def _train_tagger(source: Source, test: Source | None, options: dict[str, Any], field: str | None) -> tuple[Any, Score]:
    from gatework.cli.examples import read_tagged
    from gatework.cli.scoring import fit_and_score, score_tagger

    model = gw.SequenceTagger(**options)
    held_out = read_tagged(test, field) if test else None
    return model, fit_and_score(model, read_tagged(source, field), held_out, score_tagger)


def _train_on_sequences(
    source: Source, test: Source | None, options: dict[str, Any], columns: Columns, *, classes: bool
) -> tuple[Any, Score]:
    from gatework.cli.columns import Columns
    from gatework.cli.examples import read_examples
    from gatework.cli.scoring import fit_and_score, score_classifier, score_regressor

    examples = read_examples(source, columns, classes=classes)
    held_out = read_examples(test, examples.columns or columns, classes=classes) if test else None
    estimator, judge = (gw.SequenceClassifier, score_classifier) if classes else (gw.SequenceRegressor, score_regressor)
    model = estimator(**options, channels_first=False)  # the readers leave no doubt
    score = fit_and_score(model, examples, held_out, judge)
    model.columns_ = asdict(examples.columns or Columns("wide", length=examples.length))
    return model, score
