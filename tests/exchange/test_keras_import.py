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


def attending():
    x = keras.Input((None, 3))
    y = L.BatchNormalization()(L.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="gelu")(x))
    y = L.LayerNormalization()(L.Add()([y, L.Conv1D(4, 4, padding="same", groups=2)(L.ReLU(2.0, 0.1)(y))]))
    y = L.Bidirectional(L.LSTM(4, return_sequences=True), merge_mode="sum")(y)
    pooled = keras.ops.sum(y * L.Softmax(axis=1)(L.Dense(1)(y)), axis=1)
    pooled = L.Dot((2, 1))([L.Permute((2, 1))(y), L.Softmax()(L.Dot(-1)([y, pooled]))])
    return keras.Model(x, L.Concatenate()([pooled, y[:, -1, 1:], L.GRU(2, go_backwards=True)(y)]))


def encoding():
    x = keras.Input((None, 3))
    _, h, c = L.LSTM(4, return_state=True)(x)
    y = L.LSTM(4, return_sequences=True)(x, initial_state=[h, c])
    return keras.Model(x, L.TimeDistributed(keras.Sequential([L.Dense(3), L.Activation("softmax")]))(y))


@pytest.mark.parametrize("make", [branching, reused, attending, encoding])
def test_branches(make, rng):
    model, x = make(), rng.normal(size=(2, 6, 3)).astype("float32")
    model.set_weights([rng.uniform(0.5 if "var" in w.name else -0.8, 0.8, w.shape) for w in model.weights])
    assert_allclose(gw.from_keras(model)(x), model(x).detach(), atol=1e-5)


def test_several_inputs_and_heads(rng):
    x, word, site = keras.Input((None, 3), name="x"), keras.Input((None,), name="word"), keras.Input((2,), name="site")
    y = L.GRU(4)(L.Concatenate()([x, L.Embedding(5, 2)(word)]), initial_state=L.Dense(4)(site))
    model = keras.Model([x, word, site], [L.Dense(2)(y), L.Dense(1, "sigmoid")(y)])
    data = {"x": rng.normal(size=(2, 6, 3)), "word": rng.integers(0, 5, (2, 6)), "site": rng.normal(size=(2, 2))}
    assert_allclose(gw.from_keras(model)(data), keras.ops.hstack(model(list(data.values()))).detach(), atol=1e-5)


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
        (lambda: called(L.GRU(4), [keras.ops.ones((2, 4))]), "initial_state"),
        (lambda: called(L.GRU(4), mask=keras.ops.eye(2, 5, dtype="bool")), "mask"),
        (lambda: called(L.Dropout(0.5), training=True), "training"),
        (patched, "a call of its own"),
        (lambda: chain([L.Conv1D(2, 2)]), "each step a result"),
        (lambda: chain([L.UpSampling1D()]), "UpSampling1D"),
        (lambda: chain([L.GRU(2, go_backwards=True, return_sequences=True)]), "in their order"),
        (lambda: chain([L.GRU(2, "tanh_shrink")]), "tanh_shrink"),
        (lambda: chain([L.Embedding(4, 2, mask_zero=True)], (None,)), "mask_zero"),
        (lambda: chain([L.Dense(4, lora_rank=2)]), "lora"),
        (lambda: keras.Sequential([L.GRU(2)]), "no weights yet"),
    ],
)
def test_what_cannot_be_imported_is_named(make, named):
    with pytest.raises(ValueError, match=named):
        gw.from_keras(make())
