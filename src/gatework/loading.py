"""From a file to the network or estimator in it."""

from pkgutil import resolve_name
from typing import Any

from gatework import storage
from gatework.files import PathLike
from gatework.storage import ModelFileError

# The only classes that a file can ask for. Each has `from_tree`, and is imported when it is needed.
KINDS = {
    "Network": "gatework.network:Network",
    "Forecaster": "gatework.estimators.forecasting.forecaster:Forecaster",
    "SequenceClassifier": "gatework.estimators.classifier:SequenceClassifier",
    "SequenceRegressor": "gatework.estimators.regressor:SequenceRegressor",
    "SequenceTagger": "gatework.estimators.tagger:SequenceTagger",
    "TextGenerator": "gatework.estimators.text_generator:TextGenerator",
}


def load(path: PathLike) -> Any:
    """The network or estimator that `save` wrote, or the network in a trainer's checkpoint.

    No code from the file runs. A file that is cut short, altered, foreign or newer raises `ModelFileError`.
    """
    kind, tree = storage.read(path)
    if kind not in KINDS:
        raise ModelFileError(f"expected {path} to hold one of {', '.join(KINDS)}, got {kind!r}")
    try:
        return resolve_name(KINDS[kind]).from_tree(tree)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise ModelFileError(f"{path} does not hold a valid {kind}: {cause}") from error
