"""A network as data, and the scope in which its layers are built."""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from math import prod
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gatework.backends.layout import Floats
from gatework.caching import cached_property
from gatework.graph import Axes, Graph, GraphError, Node, Shape, ops, verify
from gatework.graph.serial import from_json, to_json
from gatework.graph.signatures import FORWARD
from gatework.language.initializers import Initializer, initial_value

MAX_NODES = 20_000
MAX_PARAMETERS = 2**31
KEYS = {Axes.SEQUENCE: "sequence key", Axes.STEP: "step key"}  # the inputs that seed dropout


@dataclass(frozen=True)
class Model:
    """All that a network is, apart from the values of its parameters.

    The graph has the input "x" and the output "y". Any other output is what a `Normalize` layer, named by its
    prefix, has yet to learn from.
    """

    graph: Graph
    features: int
    vocabulary: int | None  # None when x is numbers and not ids
    layers: tuple[str, ...]  # descriptions, for people
    frozen: frozenset[str] = frozenset()
    absent: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # flat indices of weights that stay zero
    fixed: frozenset[str] = frozenset()  # frozen by design, such as statistics: no wildcard unfreezes them

    def __post_init__(self) -> None:
        graph = self.graph
        _check_size(len(graph.nodes), graph.parameters.values())
        verify(graph)
        allowed = {name: ops.data(name, axes, 1, integer=True).type for axes, name in KEYS.items()}
        allowed["x"] = ops.data("x", Axes.STEP, self.features, integer=self.vocabulary is not None).type
        if any(node.type != allowed.get(name) for name, node in graph.inputs.items()) or self.features < 1:
            raise GraphError(f"expected the input x: {allowed['x']}, got {list(graph.inputs.values())}")
        if "y" not in graph.outputs or any(n.axes == Axes.SHARED and n.op != "parameter" for n in graph.nodes):
            raise GraphError("expected a graph with an output y for each sequence or step")
        if any(node.args[0].type.shape[0] != self.vocabulary for node in graph.find("gather")):
            raise GraphError(f"expected each embedding to have {self.vocabulary} rows")
        statistics = {
            f"{prefix}{name}.x": (graph.outputs[prefix].width,)
            for prefix in self.unfitted
            for name in ("mean", "scale")
        }
        if not statistics.items() <= graph.parameters.items() or (self.frozen | self.fixed) - graph.parameters.keys():
            raise GraphError("the model names a parameter that it does not have")
        for name, indices in self.absent.items():
            if name not in graph.parameters or not all(0 <= i < prod(graph.parameters[name]) for i in indices):
                raise GraphError(f"the model's absent weights lie outside the parameter {name!r}")

    @cached_property
    def output(self) -> Node:
        """y."""
        return self.graph.outputs["y"]

    @cached_property
    def structure(self) -> str:
        """A digest that two models share if the same parameters would make them compute the same."""
        equations = to_json(self.graph.with_outputs({"y": self.output}))
        return hashlib.sha256(json.dumps([equations, sorted(self.absent.items())]).encode()).hexdigest()

    @property
    def unfitted(self) -> list[str]:
        """The prefixes of the `Normalize` layers that have seen no data."""
        return [name for name in self.graph.outputs if name != "y"]

    def fitted(self, prefix: str) -> Model:
        """The model once a `Normalize` layer has its statistics."""
        outputs = {name: node for name, node in self.graph.outputs.items() if name != prefix}
        return replace(self, graph=self.graph.with_outputs(outputs))

    def to_json(self) -> dict[str, Any]:
        """Plain data."""
        return {
            "graph": to_json(self.graph),
            "features": self.features,
            "vocabulary": self.vocabulary,
            "layers": self.layers,
            "frozen": sorted(self.frozen),
            "absent": dict(self.absent),
            "fixed": sorted(self.fixed),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Model:
        """The reverse of `to_json`, with every check made."""
        _check_size(len(data["graph"]["nodes"]), [])
        vocabulary = None if data["vocabulary"] is None else int(data["vocabulary"])
        layers = tuple(map(str, data["layers"]))
        absent = {name: tuple(map(int, indices)) for name, indices in data["absent"].items()}
        frozen, fixed = frozenset(data["frozen"]), frozenset(data.get("fixed", ()))
        return cls(from_json(data["graph"]), int(data["features"]), vocabulary, layers, frozen, absent, fixed)


def _check_size(nodes: int, shapes: Iterable[Shape]) -> None:
    if nodes > MAX_NODES:
        raise GraphError(f"expected a graph of at most {MAX_NODES:,} nodes, got {nodes:,}")
    if (count := sum(map(prod, shapes))) > MAX_PARAMETERS:
        raise GraphError(f"expected at most {MAX_PARAMETERS:,} parameters, got {count:,}")


def check_size(name: str, size: object) -> int:
    """A count that a user gave."""
    if not isinstance(size, Integral) or isinstance(size, bool) or size < 1:
        raise ValueError(f"expected {name} to be a whole number of 1 or more, got {size!r}")
    return int(size)


@dataclass(frozen=True)
class Scope:
    """Collects the parameters of a network while it is built. Nested scopes share all that they collect."""

    rng: np.random.Generator
    vocabulary: int | None = None
    prefix: str = ""
    direction: int = FORWARD
    init: tuple[tuple[str, Initializer], ...] = ()  # by pattern; the first that matches wins
    freeze: tuple[str, ...] = ()
    values: dict[str, Floats] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    fixed: set[str] = field(default_factory=set)
    absent: dict[str, tuple[int, ...]] = field(default_factory=dict)
    unfitted: dict[str, Node] = field(default_factory=dict)
    masks: list[Node] = field(default_factory=list)

    def nested(self, name: object) -> Scope:
        """The scope of a part."""
        return replace(self, prefix=f"{self.prefix}{name}.")

    def with_rules(self, init: Mapping[str, Initializer], frozen: Iterable[str]) -> Scope:
        """A scope that starts or freezes the parameters whose names, after its prefix, match patterns."""
        if not isinstance(init, Mapping):
            raise TypeError(f"expected init= to map patterns to starting values, as in {{'b.*': 1}}, got {init!r}")
        rules = tuple((self.prefix + pattern, initializer) for pattern, initializer in init.items())
        return replace(self, init=self.init + rules, freeze=(*self.freeze, *(self.prefix + p for p in frozen)))

    def require_matches(self, patterns: Iterable[str], layer: str) -> None:
        """Refuse a pattern that no parameter of a finished layer matches: it is likely a slip."""
        own = [name.removeprefix(self.prefix) for name in self.values if name.startswith(self.prefix)]
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in own):
                raise ValueError(f"{pattern!r} matches no parameter of {layer}, which has {', '.join(own)}")

    def parameter(self, name: str, shape: Shape, default: Initializer, *, fixed: bool = False) -> Node:
        """A new parameter. A fixed one is not meant to be trained at all."""
        name = self.prefix + name
        _check_size(0, [shape])
        initializer = next((rule for pattern, rule in self.init if fnmatchcase(name, pattern)), default)
        self.values[name] = initial_value(name, initializer, self.rng, shape)
        if fixed:
            self.fixed.add(name)
        if fixed or any(fnmatchcase(name, pattern) for pattern in self.freeze):
            self.frozen.add(name)
        return ops.parameter(name, shape)

    def mask(self, axes: Axes, width: int, rate: float) -> Node:
        """A new dropout mask for each sequence, or for each step."""
        earlier = [mask.args[0] for mask in self.masks if mask.axes == axes]
        key = earlier[0] if earlier else ops.data(KEYS[axes], axes, 1, integer=True)
        salt = sum(mask.width for mask in self.masks)
        self.masks.append(Node("dropout", (key,), key.type.with_width(width), (float(rate), salt)))
        return self.masks[-1]

    def model(self, x: Node, y: Node, layers: Iterable[str]) -> Model:
        """The finished model; `values` holds its parameters."""
        graph = Graph({"y": y, **self.unfitted}, {name: value.shape for name, value in self.values.items()})
        frozen, fixed = frozenset(self.frozen), frozenset(self.fixed)
        return Model(graph, x.width, self.vocabulary, tuple(layers), frozen, self.absent, fixed)


class Signal(NamedTuple):
    """What passes between layers: a value, and which way in time each run of its features was computed."""

    node: Node
    runs: tuple[tuple[int, int], ...]  # (width, direction)

    @classmethod
    def of(cls, node: Node, direction: int = FORWARD) -> Signal:
        """A value that was all computed one way."""
        return cls(node, ((node.width, direction),))


class Block(ABC):
    """Anything that can stand in a `Sequential`'s list of layers."""

    @property
    def id_fields(self) -> int:
        """How many ids the block reads at each step; zero if it reads numbers."""
        return 0

    @abstractmethod
    def build(self, x: Signal, scope: Scope) -> Signal:
        """Add the block's nodes and parameters to a network."""
