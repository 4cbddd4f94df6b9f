import copy
import os
import pickle
import signal
import tracemalloc

import numpy as np
import pytest
import torch
from oracles import assert_close

import gatework as gw

X = np.random.default_rng(0).normal(size=(40, 12, 3)).astype(np.float32)
Y = np.cumsum(X[..., :1], 1) / 3


def network(*extra):
    return gw.Sequential(3, [gw.GRU(8), *extra, gw.Dense(1)], seed=0)


def fitted(*data, net=None, optimizer=None, **options):
    net = net or network()
    options = {"epochs": 2, "batch_size": 16, "progress": False} | options
    gw.Trainer(net, optimizer=optimizer or gw.Adam(0.01), seed=0).fit(*data, **options)
    return net.params.flat


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("RMSProp", {}),
        ("RMSProp", {"momentum": 0.5, "weight_decay": 0.1}),
        ("Adam", {"weight_decay": 0.1}),
        ("AdamW", {"weight_decay": 0.3, "betas": (0.8, 0.9)}),
    ],
)
def test_optimisers_and_clipping_equal_pytorch(name, options):
    net, theirs = gw.Sequential(3, [gw.Dense(70)], seed=0), torch.nn.Linear(3, 70)
    theirs.load_state_dict({"weight": torch.tensor(net.params["0.W.y"]), "bias": torch.zeros(70)})
    trainer = gw.Trainer(net, optimizer=getattr(gw, name)(0.02, **options), clip=0.15)
    optimizer = getattr(torch.optim, name.replace("Prop", "prop"))(theirs.parameters(), 0.02, **options)
    for x, y in zip(X, Y.repeat(70, 2), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(theirs(torch.tensor(x)), torch.tensor(y))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.15)
        optimizer.step()
        assert_close(trainer.step(x[None], y[None]), loss.item())
    assert_close(net.params["0.W.y"], theirs.weight.detach(), 1e-4)


def test_it_learns_and_keeps_a_history(capsys):
    net = network()
    trainer = gw.Trainer(net, optimizer=gw.Adam(0.03), seed=0)
    history = trainer.fit(X, Y, epochs=60, validation=(X[:5], Y[:5]), schedule="cosine")
    assert history.loss[-1] < 0.03 * history.loss[0] and history.stopped == "epochs"
    assert history.learning_rate[29] == pytest.approx(0.015, rel=0.05)
    assert history.validation_loss[-1] == pytest.approx(((net(X[:5]) - Y[:5]) ** 2).mean())
    assert trainer.evaluate(X, Y) == pytest.approx(((net(X) - Y) ** 2).mean())
    assert "epoch 60" in capsys.readouterr().err
    expected = net.gradients(X, Y)[1]
    norms = trainer.fit(X, Y, epochs=1, batch_size=40, progress=False).gradient_norms
    assert_close([norms[name][0] for name in expected], [np.linalg.norm(g) for g in expected.values()], 1e-4)


def test_every_form_of_the_same_data_trains_alike(tmp_path):
    expected = fitted(X, Y, shuffle=False)
    np.save(tmp_path / "x.npy", np.float64(X))
    padded = [np.pad(a, ((0, 0), (0, 3), (0, 0)), constant_values=np.nan) for a in (X, Y)]
    batches = [(X[i : i + 16], Y[i : i + 16]) for i in range(0, 40, 16)]
    for result in (
        fitted(list(X), list(Y), shuffle=False),
        fitted(np.load(tmp_path / "x.npy", mmap_mode="r"), Y[..., 0], shuffle=False),
        fitted(*padded, lengths=[12] * 40, shuffle=False),
        fitted(batches),
        fitted(lambda: iter(batches)),
        fitted(X, Y, truncate=12, shuffle=False),
        fitted(X, Y, sample_weight=np.full(40, 3), shuffle=False),
    ):
        assert_close(result, expected)
    with pytest.raises(ValueError, match="only one epoch"):
        fitted(iter(batches))


@pytest.mark.parametrize("ragged", [False, True])
def test_truncation_passes_state_but_not_gradient(ragged):
    lengths = np.arange(40) % 13 if ragged else np.full(40, 12)
    net, state = network(), None
    for start in (0, 5, 10):
        x, y, left = X[:, start : start + 5], Y[:, start : start + 5], np.clip(lengths - start, 0, 5)
        (_, gradients), (_, state) = net.gradients(x, y, lengths=left, state=state), net.run(x, state, left)
        net.params.update({name: net.params[name] - 0.1 * g for name, g in gradients.items()})
    ours = network()
    trainer = gw.Trainer(ours, optimizer=gw.SGD(0.1), clip=None)
    trainer.fit(X, Y, 1, 40, lengths=lengths if ragged else None, truncate=5, progress=False)
    assert_close(ours.params.flat, net.params.flat)


def test_truncation_with_pooling_scores_the_last_full_window():
    net, ours = network(gw.Last()), network(gw.Last())
    _, gradients = net.gradients(X[:, 7:], Y[:, -1], state=net.run(X[:, :7])[1])
    gw.Trainer(ours, optimizer=gw.SGD(1), clip=None).fit(X, Y[:, -1], 1, 40, truncate=5, progress=False)
    assert_close(net.params["0.U.z"] - ours.params["0.U.z"], gradients["0.U.z"], 1e-4)


def test_carried_state_and_online_steps_equal_one_long_sequence():
    expected = fitted(X.reshape(1, -1, 3), Y.reshape(1, -1), truncate=12, epochs=1)
    assert_close(fitted(X, Y, batch_size=1, carry_state=True, epochs=1), expected)
    trainer = gw.Trainer(network(), optimizer=gw.Adam(0.01))
    for x, y in zip(X, Y, strict=True):
        trainer.step(x[None], y[None], carry_state=True)
    assert_close(trainer.net.params.flat, expected)


def test_grouping_by_length_keeps_every_example():
    x, y = ([a[: 1 + i % 12] for i, a in enumerate(each)] for each in (X, Y))
    trainer = gw.Trainer(network(), optimizer=gw.SGD(0))
    history = trainer.fit(x, y, 1, 7, group_by_length=True, progress=False)
    assert history.loss[0] == pytest.approx(trainer.evaluate(x, y))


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


def test_normalize_learns_from_the_training_data_only(tmp_path):
    x = X * [1, 1000, 0] + [5, 1e5, 7]
    x[30:] += 100
    net = gw.Sequential(3, [gw.Normalize(), gw.Dense(1)])
    fitted(x, Y, net=net, validation=0.25, shuffle=False)
    net.save(tmp_path / "net")
    net = gw.load(tmp_path / "net")
    fitted(x * 2, Y, net=net)
    np.testing.assert_allclose(net.params["0.mean.x"], x[:30].mean((0, 1)), 1e-5)
    np.testing.assert_allclose(net.params["0.scale.x"], [*x[:30].std((0, 1))[:2], 1], 1e-5)


def test_frozen_parameters_and_unused_rows_of_a_large_table_stay(rng):
    net = gw.Sequential(20_000, [gw.Embedding(5), gw.Elman(4), gw.Dense(1)], seed=0).freeze("1.U.*")
    before, ids = dict(net.params), rng.integers(50, size=(40, 12)) * 7
    step = gw.Trainer(copy.deepcopy(net), optimizer=gw.SGD(1), clip=None)
    step.step(ids, Y)
    assert_close(before["0.E.x"] - step.net.params["0.E.x"], net.gradients(ids, Y)[1]["0.E.x"], 1e-4)
    fitted(ids, Y, net=net, optimizer=gw.AdamW(0.01))
    assert (net.params["1.U.h"] == before["1.U.h"]).all() and (net.params["1.W.h"] != before["1.W.h"]).all()
    assert np.flatnonzero((net.params["0.E.x"] != before["0.E.x"]).any(1)).tolist() == np.unique(ids).tolist()


def test_bad_numbers():
    x = X.copy()
    x[17, 4, 2] = np.nan
    with pytest.raises(ValueError, match="nan at sequence 17, step 4, feature 2"):
        fitted(x, Y)
    x[17, 4, 2] = 1e38
    net = gw.Sequential(3, [gw.Dense(1)], seed=0)
    with pytest.warns(RuntimeWarning, match="skipped 2 update"):
        result = fitted(x[:32], Y[:32], net=net, shuffle=False)
    assert_close(result, fitted(X[:16], Y[:16], net=gw.Sequential(3, [gw.Dense(1)], seed=0), shuffle=False))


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


def test_a_callback_that_returns_something_else_does_not_stop_training():
    assert (fitted(X, Y, callbacks=[len]) == fitted(X, Y)).all()


def test_carried_state_takes_one_example_at_a_time_by_default():
    assert (fitted(X, Y, batch_size=None, carry_state=True) == fitted(X, Y, batch_size=1, carry_state=True)).all()


def test_online_steps_start_afresh_after_fit_and_keep_their_batch_size():
    trainer = gw.Trainer(network(), optimizer=gw.SGD(0))
    trainer.fit(X, Y, 1, 8, truncate=5, progress=False)
    assert trainer.step(X[:8], Y[:8], carry_state=True) == pytest.approx(trainer.evaluate(X[:8], Y[:8]))
    with pytest.raises(ValueError, match="batch of 8 as before, got 3"):
        trainer.step(X[:3], Y[:3], carry_state=True)


def test_an_epoch_of_unknown_length_takes_the_rate_at_its_middle():
    trainer = gw.Trainer(network(), optimizer=gw.SGD(0.1))
    history = trainer.fit(lambda: iter([(X, Y)]), epochs=2, schedule="linear", progress=False)
    assert history.learning_rate == pytest.approx([0.075, 0.025])


def test_weight_noise_disturbs_the_gradient_but_not_the_weights():
    trainer = gw.Trainer(gw.Sequential(3, [gw.Dense(500, init={"W.y": 0})]), optimizer=gw.SGD(0), weight_noise=0.5)
    assert trainer.step(np.ones((1, 1, 3)), np.zeros((1, 1, 500))) == pytest.approx(4 * 0.5**2, rel=0.3)
    assert not trainer.net.params.flat.any()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"patience": -1}, "patience"),
        ({"callbacks": print}, "a list of functions"),
        ({"checkpoint": "no such folder/run"}, "a folder that exists"),
        ({"schedule": lambda done: np.nan}, "a finite rate"),
    ],
)
def test_a_bad_setting_is_refused_before_any_update(setting, message):
    net = network()
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(X, Y, net=net, **setting)
    assert (net.params.flat == network().params.flat).all()


def test_the_history_as_a_table_and_a_plot(tmp_path):
    net = network().freeze("0.U.z")
    swap = [lambda history: net.unfreeze("0.U.z").freeze("1.b.y")]
    history = gw.Trainer(net, seed=0).fit(X, Y, 2, validation=0.2, callbacks=swap, progress=False)
    table = history.to_frame()
    assert table["validation_loss"].tolist() == history.validation_loss
    assert table[["gradient 0.U.z", "gradient 1.b.y"]].isna().to_numpy().tolist() == [[True, False], [False, True]]
    losses, gradients = history.plot(tmp_path / "history.png").axes
    assert list(losses.lines[0].get_ydata()) == history.loss and len(gradients.lines) == len(net.params)
    assert (tmp_path / "history.png").read_bytes().startswith(b"\x89PNG")


def test_a_memory_map_is_never_loaded_whole(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (4000, 1000, 3))
    trainer = gw.Trainer(gw.Sequential(3, [gw.Mean(), gw.Dense(1)]))
    trainer.step(x[:1], [0])
    tracemalloc.start()
    trainer.fit(x, np.ones(len(x)), 1, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 3


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda trainer: pickle.loads(pickle.dumps(trainer))])
def test_a_copied_trainer_goes_on_as_the_original_does(duplicate):
    trainer = gw.Trainer(network(gw.Dropout(0.2)), optimizer=gw.Adam(0.01, [0.8, 0.9]), seed=0)
    trainer.fit(X, Y, 1, progress=False)
    twin = duplicate(trainer)
    for each in trainer, twin:
        each.fit(X, Y, 2, progress=False)
    assert twin.net is not trainer.net
    assert np.array_equal(twin.net.params.flat, trainer.net.params.flat)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((X, Y * np.nan), {}),
        ((X[:0], Y[:0]), {}),
        ((X[:, :0], Y[:, :0]), {}),
        (([],), {}),
        ((X, Y), {"validation": (X[:0], Y[:0])}),
        ((X, Y), {"validation": (X, Y * np.nan), "patience": 1}),
    ],
)
def test_data_with_nothing_in_it_is_refused_before_normalize_learns(data, options):
    net = gw.Sequential(3, [gw.Normalize(), gw.Dense(1)], seed=0)
    with pytest.raises(ValueError, match="expected at least one"):
        fitted(*data, net=net, **options)
    fitted(X + 5, Y, net=net)
    assert_close(net.params["0.mean.x"], X.mean((0, 1)) + 5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: gw.Trainer(gw.GRU(3)), "expected a network"),
        (lambda: setattr(gw.Trainer(network()), "net", network()), "no setter"),
        (lambda: gw.Adam(betas=0.9), "two betas"),
        (lambda: gw.RMSProp(eps=0), "eps above 0"),
        (lambda: fitted(X, Y, validation=list(X)), r"expected validation=\(x, y.*got 40 items"),
        (lambda: gw.SGD("0.1"), "expected lr"),
        (lambda: fitted(X, Y, target_loss="0.1"), "target_loss to be a number"),
    ],
)
def test_a_mistaken_argument_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError, AttributeError), match=message):
        mistake()
