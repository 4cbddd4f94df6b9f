"""What each kind of model makes of a file, as the rows of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import gatework as gw
from gatework.cli.columns import Columns
from gatework.cli.output import note
from gatework.cli.queries import read_queries, read_sentences
from gatework.cli.source import Source
from gatework.estimators.text.whole import StringModel
from gatework.io import select_history
from gatework.quoting import listing

Result = tuple[Sequence[str], Iterable[Sequence[Any]]]  # a header and rows


def predictions(model: Any, source: Source, named: Columns) -> Result:
    """Apply any model. The columns that the user `named` replace those that it was trained on."""
    if isinstance(model, gw.Forecaster):
        _allow(named, "--target", "--series", "--time")
        return _forecast(model, source, named)
    if isinstance(model, gw.TextGenerator):
        _allow(named)
        return ["nats per character"], [[f"{model.evaluate(source.text()):.4f}"]]
    if isinstance(model, gw.SequenceTagger):
        _allow(named)
        return _tags(model, source)
    columns = _columns(model, named)
    if isinstance(model, gw.SequenceClassifier):
        return _labels(model, source, columns)
    return _values(model, source, columns)


def forecast_rows(forecast: pd.DataFrame) -> Result:
    """A forecaster's table. Times that all fall at midnight are written as dates."""
    if forecast["time"].dtype.kind == "M":
        forecast = forecast.astype({"time": str})
    return list(forecast.columns), forecast.itertuples(index=False)


def _allow(named: Columns, *options: str) -> None:
    """Refuse any other option that names a column, since it would be ignored."""
    given = {"--input": named.inputs, "--target": named.targets, "--series": named.series, "--time": named.time}
    if ignored := [option for option, value in given.items() if value and option not in options]:
        raise ValueError(f"expected no {' or '.join(ignored)}, which this model has no use for")


def _columns(model: Any, named: Columns) -> Columns:
    """The columns that `gatework train` read, or else the arrangement that suits the model; then the user's word."""
    if hasattr(model, "columns_"):
        trained = Columns(**model.columns_)
    elif not hasattr(model, "model_"):  # a signal model or a bare network
        trained = Columns("long")
    elif isinstance(model.model_, StringModel):
        trained = Columns("text")
    else:
        trained = Columns("wide", length=getattr(model, "n_features_in_", None))
    if named.series and trained.arrangement == "wide" and not trained.inputs:
        trained = Columns("long")
    _allow(named, "--input", *(("--series", "--time") if trained.arrangement == "long" else ()))
    return replace(
        trained,
        inputs=named.inputs or trained.inputs,
        series=named.series or trained.series,
        time=named.time or trained.time,
    )


def _forecast(forecaster: Any, source: Source, named: Columns) -> Result:
    """Continue the history in a file. It may name its columns otherwise, except for those known in advance."""
    table, fitted = source.table, forecaster.history_.columns
    known = list(map(str, fitted.known))
    if missing := [name for name in known if not table.has(name)]:
        raise ValueError(f"expected the known columns that the model was trained on, but got no {listing(missing)}")

    def if_present(name: object) -> str | None:
        text = str(name)
        return text if name is not None and (table.has(text) or all(map(table.has, text.split(",")))) else None

    targets = [table.find(name, "--target") for name in named.targets]
    history = select_history(
        table,
        time=named.time or if_present(fitted.time),
        target=targets or list(filter(None, map(if_present, fitted.target))),
        series=named.series or list(filter(None, map(if_present, fitted.keys))),
        known=known,
        dayfirst=source.dayfirst,
        is_log=bool(forecaster.every),
    )
    note(*history.notes)
    as_fitted = {str(name).casefold(): name for name in (*fitted.target, *fitted.known)}
    frame = history.frame.rename(columns=lambda name: as_fitted.get(name.casefold(), name))
    return forecast_rows(forecaster.predict(frame, time=history.time, series=history.series))


def _tags(tagger: Any, source: Source) -> Result:
    sentences = read_sentences(source)
    tagged = enumerate(zip(sentences, tagger.predict(sentences), strict=True), 1)
    rows = ((number, *pair) for number, (words, tags) in tagged for pair in zip(words, tags, strict=True))
    return ["sentence", "word", "tag"], rows


def _labels(classifier: Any, source: Source, columns: Columns) -> Result:
    x = read_queries(source, columns, classifier.classes_.astype(str).tolist()).x
    probabilities = classifier.set_params(channels_first=False).predict_proba(list(x.values()))
    labels = classifier.classes_[probabilities.argmax(1)].tolist()
    return ["sequence", "label", "probability"], zip(x, labels, probabilities.max(1).round(4), strict=True)


def _values(model: Any, source: Source, columns: Columns) -> Result:
    """A row for each sequence or each step, from a regressor or a bare network."""
    queries = read_queries(source, columns)
    x = list(queries.x.values())
    if not isinstance(model, gw.Network):
        results = model.set_params(channels_first=False).predict(x)
    elif any(np.isnan(each).any() for each in x):
        raise ValueError("expected no missing values, since a bare network cannot take them")
    else:
        results = model(x)
    keys: list[tuple[str, list[Any]]] = [("sequence", list(queries.x))]
    if isinstance(results, list):  # a signal for each sequence
        sequences = [name for name, each in queries.x.items() for _ in each]
        steps = [step for each in x for step in range(1, len(each) + 1)]
        keys, results = [("sequence", sequences), ("step", steps), *queries.times.items()], np.concatenate(results)
    outputs = np.reshape(results, (len(results), -1)).T.tolist()
    numbered = [f"prediction {i + 1}" for i in range(len(outputs))] if len(outputs) > 1 else ["prediction"]
    header, cells = zip(*keys, strict=True)
    spelled = ([f"{value:.8g}" for value in output] for output in outputs)
    return [*header, *(columns.targets or numbered)], zip(*cells, *spelled, strict=True)
