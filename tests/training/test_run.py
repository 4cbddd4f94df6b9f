import os
import shutil
import signal

import numpy as np
import pytest
from models.make import FOLDER
from training.problem import X, Y, fitted, network

import gatework as gw
from gatework import storage


def test_reasons_to_stop():
    def fit(**options):
        trainer = gw.Trainer(network(), optimizer=gw.Adam(0.03), seed=0)
        return trainer, trainer.fit(X, Y, progress=False, **options)

    trainer, history = fit(epochs=100, validation=(X, -Y), patience=3)
    assert (history.stopped, len(history)) == ("patience", history.best_epoch + 4)
    assert trainer.evaluate(X, -Y) == min(history.validation_loss)
    history = fit(epochs=100, target_loss=0.1)[1]
    assert history.stopped == "target_loss" and history.loss[-1] <= 0.1 < history.loss[-2]
    assert len(fit(callbacks=[lambda history: len(history) == 2])[1]) == 2
    assert fit(max_seconds=0.05)[1].stopped == "max_seconds"


def test_a_callback_that_returns_something_else_does_not_stop_training():
    assert (fitted(X, Y, callbacks=[len]) == fitted(X, Y)).all()


def test_an_epoch_of_unknown_length_takes_the_rate_at_its_middle():
    trainer = gw.Trainer(network(), optimizer=gw.SGD(0.1))
    history = trainer.fit(lambda: iter([(X, Y)]), epochs=2, schedule="linear", progress=False)
    assert history.learning_rate == pytest.approx([0.075, 0.025])


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("interrupted_update", [4, 8, 19])
def test_a_resumed_run_has_the_same_bits(interrupted_update, tmp_path):
    def fit(seed, stop_at=None, **options):
        calls = []

        def schedule(done):
            calls.append(done)
            if len(calls) == stop_at:
                os.kill(os.getpid(), signal.SIGINT)
            return 1 - done

        trainer = gw.Trainer(network(gw.Dropout(0.2)), seed=seed, weight_noise=0.01)
        settings = {"truncate": 5, "validation": 0.2, "patience": 9, "schedule": schedule, "progress": False}
        return trainer.fit(X, Y, 4, 16, **settings, **options).loss, trainer.net.params.flat.tolist()

    with pytest.raises(KeyboardInterrupt):
        fit(0, interrupted_update, checkpoint=tmp_path / "run")
    assert (gw.load(tmp_path / "run").params.flat != network(gw.Dropout(0.2)).params.flat).any()
    assert fit(None, checkpoint=tmp_path / "run", resume=True) == fit(0) != fit(1)


def test_a_run_that_a_callback_stopped_can_be_resumed(tmp_path):
    fitted(X, Y, epochs=4, checkpoint=tmp_path / "run", callbacks=[lambda history: np.bool_(len(history) == 2)])
    assert (fitted(X, Y, epochs=4, checkpoint=tmp_path / "run", resume=True) == fitted(X, Y, epochs=4)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"net": gw.Sequential(3, [gw.GRU(8), gw.Dense(1, "tanh")])}, "other equations or sizes"),
        ({"net": gw.Sequential(3, [gw.GRU(9), gw.Dense(1)])}, "other equations or sizes"),
        ({"optimizer": gw.AdamW()}, "of AdamW, got one of Adam"),
        ({"validation": 0.2}, "expected no validation="),
    ],
)
def test_the_checkpoint_of_another_run_is_refused(change, message, tmp_path):
    fitted(X, Y, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match=message):
        fitted(X, Y, epochs=3, checkpoint=tmp_path / "run", resume=True, **change)


def test_what_a_callback_froze_is_frozen_on_resuming(tmp_path):
    def fit(epochs, **options):
        net = network()
        return fitted(X, Y, net=net, epochs=epochs, callbacks=[lambda history: net.freeze("0.*")], **options)

    fit(1, checkpoint=tmp_path / "run")
    assert (fit(2, checkpoint=tmp_path / "run", resume=True) == fit(2)).all()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"y": -Y}, "training data"),
        ({"x": X[::-1]}, "training data"),
        ({"lengths": [11] * 40}, "training data"),
        ({"sample_weight": np.arange(40)}, "training data"),
        ({"validation": (X, -Y)}, "validation data"),
        ({"validation": 0.5}, "validation data"),
        ({"loss": "mae"}, "loss"),
        ({"loss": lambda y, target: (y - target) ** 4}, "loss"),
    ],
)
def test_a_checkpoint_resumes_only_with_its_own_data_and_loss(change, named, tmp_path):
    def fit(net, loss=None, **options):
        options = {"x": X, "y": Y, "epochs": 2, "validation": (X, Y), "checkpoint": tmp_path / "run"} | options
        return gw.Trainer(net, loss or (lambda y, target: (y - target) ** 2)).fit(
            **options, resume=True, progress=False
        )

    first, net = fit(network()), network()
    with pytest.raises(ValueError, match=f"the same {named} "):
        fit(net, **change)
    assert (net.params.flat == network().params.flat).all()
    assert fit(net, x=list(X.astype(float)), y=list(Y)).loss == first.loss


def test_no_old_result_stands_for_an_iterable_that_draws_other_batches(tmp_path):
    def fit(y, epochs):
        trainer = gw.Trainer(network(), optimizer=gw.Adam(0.03), seed=0)
        options = {"patience": 3, "checkpoint": tmp_path / "run", "resume": True, "progress": False}
        return trainer.fit(lambda: iter([(X, y)] * 3), epochs=epochs, **options).loss, trainer.evaluate(X, y)

    assert fit(Y, 10) == fit(Y, 10)
    with pytest.raises(ValueError, match="the same training data"):
        fit(-3 * Y, 10)
    assert fit(-3 * Y, 30)[1] < 0.2 * np.var(3 * Y)


def test_a_checkpoint_of_format_version_1_resumes(tmp_path):
    shutil.copy(FOLDER / "checkpoint.safetensors", tmp_path / "run")
    net, saved = gw.load(tmp_path / "run"), storage.read(tmp_path / "run")[1]["training"]["history"]["loss"]
    x = np.ones((2, 3, net.model.features))
    history = gw.Trainer(net).fit(x, net(x) + 1, len(saved) + 1, checkpoint=tmp_path / "run", resume=True)
    assert history.loss == [*saved, pytest.approx(1)]
