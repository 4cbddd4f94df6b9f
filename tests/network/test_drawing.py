import re

import gatework as gw
from gatework import Input, State, t


def edges(net):
    """(first line of the source's label, the edge's label, first line of the target's)."""
    dot = net.to_dot()
    names = dict(re.findall(r'^  (\w+) \[label="([^"\\]*)', dot, re.MULTILINE))
    return {(names[a], label, names[b]) for a, b, label in re.findall(r'(\w+) -> (\w+) \[label="([^"]*)"', dot)}


def test_an_elman_network():
    assert edges(gw.Sequential(3, [gw.Elman(4), gw.Dropout(0.5), gw.Dense(2, "sigmoid")])) == {
        ("x (3)", "0.W.h", "tanh (4)"),
        ("tanh (4)", "0.U.h [t−1]", "tanh (4)"),
        ("tanh (4)", "2.W.y", "sigmoid (2)"),
        ("sigmoid (2)", "", "y (2)"),
    }


def test_every_parameter_is_drawn():
    layers = [gw.Embedding(3), gw.Bidirectional(gw.LSTM(4, peepholes=True, layer_norm=True)), gw.Max(), gw.Dense(2)]
    net = gw.Sequential(9, layers)
    assert all(name in net.to_dot() for name in net.params) and "[t+1]" in net.to_dot()


def test_a_loop_of_nothing_but_delays_ends():
    @gw.cell
    def Stuck(x: Input, h: State):
        h[t] = h[t - 2]
        return h[t] + x[t]

    assert ("x (3)", "", "+ (3)") in edges(gw.Sequential(3, [Stuck(3)]))


def test_names_stay_text():
    x, y = gw.Layer(1), gw.Layer(1, name='a"]\n\\N')
    x.project(y)
    assert r"0.b.a\"] \\N" in gw.Network(x, [], y).to_dot()
