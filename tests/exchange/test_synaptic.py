import json
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_close, reference_output

import gatework as gw

CASES = sorted(Path(__file__).with_name("synaptic").glob("*.json"))  # networks, and what Synaptic 1.1.4 computed
SQUASHES = {
    "LOGISTIC": lambda s: 1 / (1 + np.exp(-s)),
    "TANH": np.tanh,
    "IDENTITY": lambda s: s,
    "RELU": lambda s: max(s, 0),
    "HLIM": lambda s: float(s > 0),
}


def case(name):
    return json.loads(Path(__file__).with_name("synaptic").joinpath(f"{name}.json").read_text())


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_it_gives_what_synaptic_gave(path):
    recorded, net = case(path.stem), gw.from_synaptic(path)
    assert_close(net(np.array([recorded["inputs"]]))[0], recorded["outputs"])


def test_stored_state_survives_saving_and_streaming(tmp_path):
    recorded = case("lstm_warm_state")
    gw.from_synaptic(recorded["network"]).save(tmp_path / "net")
    stream = gw.load(tmp_path / "net").stream()
    assert_close([stream.step(x) for x in recorded["inputs"]], recorded["outputs"])


def fire_one_at_a_time(neurons, edges, inputs):
    state, activation = ([neuron[key] for neuron in neurons] for key in ("state", "activation"))
    gains = {}
    for x in inputs:
        activation[: len(x)] = x
        for i, neuron in list(enumerate(neurons))[len(x) :]:
            state[i] = neuron["bias"] + sum(
                gains.get(e["gater"], 1) * (state[i] if e["from"] == i else e["weight"] * activation[e["from"]])
                for e in edges
                if e["to"] == i
            )
            activation[i] = gains[i] = SQUASHES[neuron["squash"]](state[i])
        yield activation[-3:]


@pytest.mark.parametrize("seed", range(60))
def test_any_tangle_of_neurons_follows_the_rule(seed):
    rng = np.random.default_rng(seed)
    layers = ["input"] * 2 + [0] * 4 + [1] * 4 + ["output"] * 3
    squashes = rng.choice(list(SQUASHES), 5).repeat(3)
    neurons = [
        {"layer": layer, "squash": squash, **{key: rng.uniform(-1, 1) for key in ("bias", "state", "activation")}}
        for layer, squash in zip(layers, squashes, strict=False)
    ]
    pairs = [(0, 12), *((a, b) for a, b in rng.integers(13, size=(60, 2)).tolist() if a != b and (seed % 2 or a > b))]
    pairs += [(i, i) for i in range(13) if rng.random() < 0.5]
    edges = [
        {"from": a, "to": b, "weight": rng.uniform(-0.5, 0.5), "gater": int(rng.integers(13)) if i % 3 else None}
        for i, (a, b) in enumerate(pairs)
    ]
    x = rng.uniform(-1, 1, (1, 4, 2))
    net = gw.from_synaptic({"neurons": neurons, "connections": edges})
    assert_close(reference_output(net, x, np.array([4]))[0], list(fire_one_at_a_time(neurons, edges, x[0])), 1e-4)


def test_older_files_hold_strings_and_null_squashes():
    recorded = case("lstm_1layer")
    network = recorded["network"]
    for neuron in network["neurons"]:
        neuron.update(layer=str(neuron["layer"]), squash=None)
    for edge in network["connections"]:
        edge.update({key: str(edge[key]) for key in ("from", "to", "gater") if edge[key] is not None})
    assert_close(gw.from_synaptic(network)(np.array([recorded["inputs"]]))[0], recorded["outputs"])


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("connections", {"to": 99}, "one of the 14 neurons, got 99"),
        ("connections", {"gater": -1}, "one of the 14 neurons, got -1"),
        ("connections", {"weight": None}, "weight to be a finite number"),
        ("neurons", {"squash": "SINE"}, "a squash among"),
        ("neurons", {"layer": "input"}, "output neurons last"),
    ],
)
def test_a_damaged_network_is_refused(part, change, message):
    network = case("perceptron")["network"]
    network[part][-1].update(change)
    with pytest.raises(ValueError, match=message):
        gw.from_synaptic(network)


@pytest.mark.parametrize("text", ["", "[]", '{"neurons": []}', "[" * 10**5], ids=len)
def test_other_files_are_refused(text, tmp_path):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(ValueError, match=r"other\.json as a Synaptic network"):
        gw.from_synaptic(tmp_path / "other.json")
