"""The conventions that scikit-learn's tools rely on."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import gatework as gw
from gatework.estimators import tagger
from gatework.estimators.series import whole as series_model
from gatework.estimators.text import plan as text_plan

ESTIMATORS = gw.SequenceClassifier, gw.SequenceRegressor, gw.SequenceTagger, gw.TextGenerator


@pytest.fixture(autouse=True)
def little_effort(monkeypatch):
    """These tests make some hundred fits, and are about conventions, not accuracy."""
    monkeypatch.setattr(series_model, "OSCILLATORS", 64)
    monkeypatch.setattr(series_model, "UPDATES", (2, 2))
    monkeypatch.setattr(tagger, "MIN_UPDATES", 20)
    monkeypatch.setattr(text_plan, "MIN_UPDATES", 20)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "essential"),
    [(gw.SequenceClassifier, "check_classifiers_train"), (gw.SequenceRegressor, "check_regressors_train")],
)
def test_the_estimator_checks_run_and_pass(estimator, essential):
    results = check_estimator(estimator(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    passed = {r["check_name"] for r in results if r["status"] == "passed"}
    assert len(passed) > 35 and {essential, "check_estimators_pickle", "check_fit_idempotent"} <= passed
    assert "check_sample_weight_equivalence_on_dense_data" in passed


def test_a_search_over_cells_in_a_pipeline_on_ragged_series(rng):
    labels = np.arange(20) % 2
    series = [rng.normal(3 * label, 1, (rng.integers(5, 9), 1)) for label in labels]
    negate = FunctionTransformer(lambda xs: [-x for x in xs])
    pipeline = make_pipeline(negate, gw.SequenceClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"sequenceclassifier__cell": [gw.GRU, "elman"]}, cv=2, error_score="raise")
    assert search.fit(series, labels).best_score_ >= 0.9


def test_the_tagger_and_the_text_generator_cross_validate():
    sentences, tags = [["a", "b"], ["b", "a", "a"]] * 4, [[0, 1], [1, 0, 0]] * 4
    assert list(cross_val_score(gw.SequenceTagger(random_state=0), sentences, tags, cv=2)) == [1, 1]
    assert min(cross_val_score(gw.TextGenerator(random_state=0), ["abcd"] * 40, cv=2)) > -0.5


def test_weights_are_routed_to_the_tagger_and_decide_between_tags():
    sentences, tags, weights = [["a", "b"]] * 3, [[0, 1], [0, 1], [1, 0]], [1, 1, 18]
    with config_context(enable_metadata_routing=True):
        model = gw.SequenceTagger(random_state=0).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(model.set_score_request(sample_weight=True)).fit(
            sentences, tags, sample_weight=weights
        )
        assert pipeline.score(sentences, tags) == pytest.approx(1 / 3)
        assert pipeline.score(sentences, tags, sample_weight=weights) == 0.9
        assert make_pipeline(gw.TextGenerator(random_state=0)).fit(["abcd"] * 40).score(["abcd"] * 9) > -0.5


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_options_survive_cloning_and_pickling(estimator):
    model = estimator(cell=gw.GRU(reset_after=True), random_state=3, max_seconds=2)
    assert repr(pickle.loads(pickle.dumps(clone(model)))) == repr(model)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_unfitted_estimator_cannot_be_saved_or_described(estimator, tmp_path):
    model = estimator()
    with pytest.raises(ValueError, match="expected"):
        model.fit(np.zeros((3, 5)), [0])
    for use in (model.describe, lambda: model.save(tmp_path / "model")):
        with pytest.raises(NotFittedError):
            use()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": gw.GRU(8)}, "without a size"),
        ({"cell": "transformer"}, "one of .*gru"),
        ({"max_seconds": 0}, "above 0"),
        ({"max_seconds": float("nan")}, "above 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        gw.TextGenerator(**options).fit("abc")
