"""A plain interpreter: the definition of each op, in any precision, on NumPy or PyTorch arrays."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from gatework.graph import Axes, Graph, Node, verify
from gatework.graph.signatures import HASH_ROUNDS, HASH_STEP

Array = Any

ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "exp": lambda xp, x: xp.exp(x),
    "log": lambda xp, x: xp.log(x),
    "sqrt": lambda xp, x: xp.sqrt(x),
    "sigmoid": lambda xp, x: xp.exp(-xp.logaddexp(xp.zeros_like(x), -x)),
    "tanh": lambda xp, x: xp.tanh(x),
    "softplus": lambda xp, x: xp.logaddexp(xp.zeros_like(x), x),
    "add": lambda xp, a, b: a + b,
    "sub": lambda xp, a, b: a - b,
    "mul": lambda xp, a, b: a * b,
    "div": lambda xp, a, b: a / b,
    "maximum": lambda xp, a, b: xp.where((a > b) | xp.isnan(a), a, b),
    "less": lambda xp, a, b: xp.where(a < b, xp.ones_like(a), 0),
    "equal": lambda xp, a, b: xp.where(a == b, xp.ones_like(a), 0),
    "select": lambda xp, condition, a, b: xp.where(condition != 0, a, b),
}


def evaluate(
    graph: Graph,
    values: Mapping[str, Array],
    lengths: Array,
    steps: int,
    *,
    xp: ModuleType = np,
    dtype: Any = np.float64,
) -> dict[str, Array]:
    """The graph's outputs, from its parameters and inputs by name. Steps past a length come out zero.

    `xp` is `numpy` or `torch`, and `lengths` is one of its arrays, on the device to compute on.
    """
    verify(graph)
    run = _Run(values, lengths, steps, xp, dtype)
    with np.errstate(all="ignore"):  # padding may hold anything
        for component in graph.components:
            if any(node.op == "delay" for node in component):
                run.loop(component)
            else:
                [node] = component
                run.known[node] = run.compute(node, [run.known[arg] for arg in node.args], run.shape(node))
    return {name: run.real(node, run.known[node]) for name, node in graph.outputs.items()}


class _Run:
    def __init__(self, values: Mapping[str, Array], lengths: Array, steps: int, xp: ModuleType, dtype: Any):
        self.values, self.xp, self.dtype, self.device = values, xp, dtype, lengths.device
        self.batch, self.steps = len(lengths), steps
        self.is_real = (self.range(steps) < lengths[:, None])[..., None]
        self.known: dict[Node, Array] = {}
        self.finals: dict[Node, Array] = {}

    def range(self, stop: int) -> Array:
        return self.xp.arange(stop, device=self.device)

    def full(self, shape: tuple[int, ...], value: float) -> Array:
        return self.xp.full(shape, value, dtype=self.dtype, device=self.device)

    def shape(self, node: Node) -> tuple[int, ...]:
        return (self.batch, self.steps)[: node.axes] + node.type.shape

    def real(self, node: Node, value: Array) -> Array:
        return self.xp.where(self.is_real, value, 0) if node.axes == Axes.STEP else value

    def loop(self, component: list[Node]) -> None:
        delays = [node for node in component if node.op == "delay"]
        outside = {arg for node in component for arg in node.args if arg.axes == Axes.STEP} - set(component)
        held = {delay: self.known[delay.args[0]] for delay in delays}
        history: dict[Node, list[Array]] = {node: [] for node in component}
        direction = delays[0].attr
        for t in range(self.steps)[::direction]:
            now = {node: self.known[node][:, t] for node in outside} | held
            for node in component:
                if node.op != "delay":
                    args = [now[arg] if arg in now else self.known[arg] for arg in node.args]
                    now[node] = self.compute(node, args, (self.batch, node.width))
                history[node].append(now[node])
            held = {d: self.xp.where(self.is_real[:, t], now[d.args[1]], held[d]) for d in delays}
        self.finals |= held
        for node, steps in history.items():
            self.known[node] = self.xp.stack(steps[::direction], 1) if steps else self.full(self.shape(node), 0)

    def compute(self, node: Node, args: list[Array], shape: tuple[int, ...]) -> Array:
        xp = self.xp
        match node.op:
            case "input" | "parameter":
                value = self.values[node.attr]
                if xp is np:  # PyTorch's tensors come in their final type, and may be tracking gradients
                    value = np.asarray(value, np.int64 if node.type.integer else self.dtype)
                return self.real(node, value)
            case "constant":
                return self.full(shape, node.attr)
            case "iota":
                return self.full(shape, 0) + self.range(node.width)
            case "broadcast":
                return xp.broadcast_to(args[0], shape)
            case "product":
                return sum(v @ (m if node.attr else m.T) for m, v in zip(args[::2], args[1::2], strict=True))
            case "slice":
                return args[0][..., node.attr : node.attr + node.width]
            case "concat":
                return xp.concatenate(args, -1)
            case "sum":
                return args[0].sum(-1)[..., None]
            case "peak":
                return xp.amax(args[0], -1)[..., None]
            case "final":
                return self.finals[node.args[0]]
            case "gather":
                return args[0][args[1][..., node.attr]]
            case "dropout":
                return self.dropout(args[0], shape, *node.attr)
            case "total" | "outer" | "scatter":
                rows = [self.real(a, v).reshape(-1, a.width) for a, v in zip(node.args, args, strict=True)]
                return self.accumulate(node, *rows)
        return ELEMENTWISE[node.op](xp, *args)

    def accumulate(self, node: Node, rows: Array, other: Array = None) -> Array:
        if node.op == "total":
            return rows.reshape(-1, node.width).sum(0)
        if node.op == "outer":
            return rows.T @ other
        chosen = other[:, node.attr] == self.range(node.type.shape[0])[:, None]
        return self.xp.where(chosen, self.full((1,), 1), 0) @ rows

    def dropout(self, key: Array, shape: tuple[int, ...], rate: float, salt: int) -> Array:
        bits = (key[..., :1] + (salt + self.range(shape[-1])) * HASH_STEP) & 0xFFFFFFFF
        for shift, factor in HASH_ROUNDS:
            bits = ((bits ^ bits >> shift) * factor) & 0xFFFFFFFF
        return self.xp.where(bits >> 8 < int(rate * 2**24), 0, self.full(shape, 1 / (1 - rate)))
