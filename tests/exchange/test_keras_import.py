import os

import pytest
from numpy.testing import assert_allclose

import gatework as gw

os.environ["KERAS_BACKEND"] = "torch"
keras = pytest.importorskip("keras")
L = keras.layers
pytestmark = pytest.mark.filterwarnings("ignore:__array__")


def chain(layers, shape=(None, 3)):
    x = y = keras.Input(shape)
    for layer in layers:
        y = layer(y)
    return keras.Model(x, y)


@pytest.mark.parametrize(
    "make",
    [
        lambda: [L.GRU(4, return_sequences=True, dropout=0.2), L.GRU(5, reset_after=False), L.Dense(2, "softmax")],
        lambda: [L.Bidirectional(L.LSTM(4, recurrent_dropout=0.1)), L.Dropout(0.5), L.Dense(2, "elu", use_bias=False)],
        lambda: [L.SimpleRNN(4, "relu", return_sequences=True), L.TimeDistributed(L.Dense(2)), L.GlobalMaxPooling1D()],
        lambda: [L.LSTM(4, "softsign", "hard_sigmoid", return_sequences=True), L.GRU(3, "leaky_relu", use_bias=False)],
        lambda: [L.Embedding(7, 3), L.Bidirectional(L.GRU(2, return_sequences=True)), L.GlobalAveragePooling1D()],
    ],
)
@pytest.mark.parametrize("functional", [False, True])
def test_random_weights_give_the_same_outputs(make, functional, rng):
    layers = make()
    ids = isinstance(layers[0], L.Embedding)
    x = rng.integers(0, 7, (2, 6)) if ids else rng.normal(size=(2, 6, 3)).astype("float32")
    model = chain(layers, x.shape[1:]) if functional else keras.Sequential([keras.Input(x.shape[1:]), *layers])
    model.set_weights([rng.normal(0, 0.6, weight.shape) for weight in model.get_weights()])
    assert_allclose(gw.from_keras(model)(x), model(x).detach(), atol=1e-5)


def branching():
    x = keras.Input((None, 3))
    return keras.Model(x, x + L.GRU(3, return_sequences=True)(x))


def reused():
    dense = L.Dense(3)
    return chain([dense, dense])


def called(layer, *args, **kwargs):
    x = keras.Input((5, 3), batch_size=2)
    return keras.Model(x, layer(x, *args, **kwargs))


def patched():
    model = chain([L.Dense(2)])
    model.layers[1].call = keras.ops.relu
    return model


def test_a_model_inside_another_and_layers_that_other_models_share(rng):
    encoder, head, x = chain([L.GRU(4)]), L.Dense(2), rng.normal(size=(2, 5, 3)).astype("float32")
    chain([L.LSTM(4), head])
    model = chain([encoder, head])
    assert_allclose(gw.from_keras(model)(x), model(x).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: called(L.GRU(4), initial_state=[keras.ops.ones((2, 4))]), "initial_state"),
        (lambda: called(L.GRU(4), [keras.ops.ones((2, 4))]), "further argument 1"),
        (lambda: called(L.GRU(4), mask=keras.ops.eye(2, 5, dtype="bool")), "mask"),
        (lambda: called(L.Dropout(0.5), training=True), "training"),
        (patched, "a call of its own"),
        (lambda: chain([L.Conv1D(2, 2)]), "Conv1D"),
        (lambda: chain([L.GRU(2, go_backwards=True)]), "go_backwards"),
        (lambda: chain([L.GRU(2, "gelu")]), "gelu"),
        (lambda: chain([L.Bidirectional(L.GRU(2), merge_mode="sum")]), "merge_mode"),
        (lambda: chain([L.Embedding(4, 2, mask_zero=True)], (None,)), "mask_zero"),
        (lambda: chain([L.Dense(4, lora_rank=2)]), "lora"),
        (lambda: keras.Sequential([L.GRU(2)]), "no weights yet"),
        (branching, "only the one before"),
        (reused, "used once"),
    ],
)
def test_what_cannot_be_imported_is_named(make, named):
    with pytest.raises(ValueError, match=named):
        gw.from_keras(make())
