"""`gatework predict`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gatework as gw
from gatework.cli import forecast
from gatework.cli.options import (
    DataFile,
    DayFirst,
    Decimal,
    Encoding,
    Inputs,
    ModelFile,
    Output,
    Series,
    Sheet,
    Time,
    check_destination,
)
from gatework.cli.output import write_table

if TYPE_CHECKING:
    from gatework.cli.columns import Arrangement, Columns
    from gatework.cli.examples import Examples, Source

Result = tuple[Sequence[str], Iterable[Sequence[Any]]]  # a header and rows


def predict(
    model_file: ModelFile,
    file: DataFile,
    output: Output = None,
    inputs: Inputs = None,
    series: Series = None,
    time: Time = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    dayfirst: DayFirst = None,
) -> None:
    """Apply a saved model to a file."""
    check_destination(output, model_file, file)
    model = gw.load(model_file)
    if type(model).__name__ == "Forecaster":
        forecast.predict_from_file(
            model,
            file,
            output=output,
            time=time,
            series=series,
            encoding=encoding,
            decimal=decimal,
            sheet=sheet,
            dayfirst=dayfirst,
        )
        return
    from gatework.cli.examples import Source

    source = Source(file, encoding, decimal, sheet, dayfirst)
    if isinstance(model, gw.TextGenerator):
        result: Result = ["nats per character"], [[f"{model.evaluate(source.text()):.4f}"]]
    elif isinstance(model, gw.SequenceTagger):
        result = _tags(model, source)
    else:
        columns = _columns(model, inputs, series, time)
        examples = source.sequences(columns)
        result = (
            _labels(model, examples) if isinstance(model, gw.SequenceClassifier) else _values(model, examples, columns)
        )
    write_table(*result, output)


def _columns(model: Any, inputs: list[str] | None, series: str | None, time: str | None) -> Columns:
    """The columns that `gatework train` read, or else the arrangement that suits the model; then the user's word."""
    from gatework.cli.columns import Columns
    from gatework.estimators.text.whole import StringModel

    inner = getattr(model, "model_", None)
    arrangement: Arrangement = "text" if isinstance(inner, StringModel) else "long" if series or not inner else "wide"
    known = Columns(**getattr(model, "columns_", {"arrangement": arrangement}))
    return replace(known, inputs=inputs or known.inputs, series=series or known.series, time=time or known.time)


def _tags(tagger: Any, source: Source) -> Result:
    sentences = source.sentences().x
    tagged = enumerate(zip(sentences, tagger.predict(sentences), strict=True), 1)
    return ["sentence", "word", "tag"], (
        (n, *pair) for n, (words, tags) in tagged for pair in zip(words, tags, strict=True)
    )


def _labels(classifier: Any, examples: Examples) -> Result:
    _check_labelled(examples, classifier.classes_.astype(str).tolist())
    probabilities = classifier.set_params(channels_first=False).predict_proba(examples.x)
    labels = classifier.classes_[probabilities.argmax(1)].tolist()
    return ["sequence", "label", "probability"], zip(examples.names, labels, probabilities.max(1).round(4), strict=True)


def _check_labelled(examples: Examples, classes: list[str]) -> None:
    """A file of series without labels looks like a UCR file, and would lose the first value of each."""
    for label in () if examples.y is None else examples.y.tolist():
        if label not in classes and re.fullmatch(r"[-+]?\d*\.\d+([eE][-+]?\d+)?", str(label)):
            raise ValueError(f"expected a label with each series, got {label!r}: save series without labels as .csv")


def _values(model: Any, examples: Examples, columns: Columns) -> Result:
    """A row for each sequence or each step, from a regressor or a bare network."""
    import numpy as np

    if not isinstance(model, gw.Network):
        results, each_step = model.set_params(channels_first=False).predict(examples.x), hasattr(model, "network_")
    elif any(np.isnan(each).any() for each in examples.x):
        raise ValueError("expected no missing values, since a bare network cannot take them")
    else:
        results = model(examples.x)
        each_step = isinstance(results, list)
    tables = [np.reshape(each, (len(each) if each_step else 1, -1)) for each in results]
    width = tables[0].shape[1]
    names = columns.targets or (["prediction"] if width == 1 else [f"prediction {i + 1}" for i in range(width)])
    rows = (
        [name, *[step][:each_step], *(f"{value:.8g}" for value in values)]
        for name, table in zip(examples.names, tables, strict=True)
        for step, values in enumerate(table.tolist(), 1)
    )
    return ["sequence", *["step"][:each_step], *names], rows
