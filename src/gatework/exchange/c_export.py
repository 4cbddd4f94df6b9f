"""A network as one C99 header that takes a step at a time."""

import math
import re
import textwrap
from collections import Counter
from typing import Any

import numpy as np

from gatework.exchange.exportable import inference_graph, network_of
from gatework.files import PathLike, write_atomically
from gatework.graph import Graph, Node
from gatework.graph.signatures import ELEMENTWISE, terms
from gatework.graph.walk import postorder
from gatework.network import Network
from gatework.network.data import Array
from gatework.passes.merge import merge_products
from gatework.passes.modes import with_state

MAX_PARAMETERS = 20_000_000  # about 300 MB of source
MAX_EXPRESSION = 80  # characters; a longer one gets an array of its own
SMALLEST, LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)

EXPRESSIONS = {  # for each elementwise op
    "exp": "expf({0})",
    "log": "logf({0})",
    "sqrt": "sqrtf({0})",
    "tanh": "tanhf({0})",
    "sigmoid": "{name}_sigmoid({0})",
    "softplus": "{name}_softplus({0})",
    "maximum": "{name}_max({0}, {1})",
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    "div": "({0} / {1})",
    "less": "({0} < {1} ? 1.0f : 0.0f)",
    "equal": "({0} == {1} ? 1.0f : 0.0f)",
    "select": "({0} != 0.0f ? {1} : {2})",
}

HEADER = """\
/* A recurrent network, exported by gatework:
{layers}
 *
 *     {name}_state state;
 *     {name}_reset(&state);         before each sequence
 *     {name}_step(&state, x, y);    for each step: reads {NAME}_INPUTS {inputs}, writes {NAME}_OUTPUTS floats
 */
#ifndef {NAME}_GATEWORK_H
#define {NAME}_GATEWORK_H

#include <math.h>

#define {NAME}_INPUTS {features}
#define {NAME}_OUTPUTS {outputs}

typedef struct {{
    float values[{state}];
}} {name}_state;

/* A matrix is stored as [input][output], so that compilers can vectorise its product without reordering sums. */
{weights}

static inline float {name}_max(float a, float b) {{ return a > b || isnan(a) ? a : b; }}
static inline float {name}_sigmoid(float v) {{ return 1.0f / (1.0f + expf(-v)); }}
static inline float {name}_softplus(float v) {{ return {name}_max(v, 0.0f) + log1pf(expf(-fabsf(v))); }}

static inline void {name}_reset({name}_state *state)
{{
    for (int i = 0; i < {state}; i++) state->values[i] = 0.0f;
}}

static inline void {name}_step({name}_state *state, const {x_type} *x, float *y)
{{
{step}
}}

#endif
"""


def to_c(model: Any, path: PathLike, *, name: str = "model") -> None:
    """Write a network that runs forward in time, or a fitted signal regressor, as a header with no heap.

    It defines `model_state`, `model_reset(&state)` and `model_step(&state, x, y)`; `name` replaces "model".
    """
    network = network_of(model)
    network.programs.require_forward("a C header")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"expected a name of ASCII letters, digits and underscores, led by a letter, got {name!r}")
    if (count := network.params.flat.size) > MAX_PARAMETERS:
        raise ValueError(f"expected at most {MAX_PARAMETERS:,} parameters for a C header, got {count:,}")
    graph = with_state(merge_products(inference_graph(network)))
    step, ids = _Step(network, graph, name), network.model.vocabulary is not None
    text = HEADER.format(
        name=name,
        NAME=name.upper(),
        layers="\n".join(f" *   {_comment(layer)}" for layer in network.model.layers) or " *",
        inputs="ids" if ids else "floats",
        x_type="int" if ids else "float",
        features=network.model.features,
        outputs=network.model.output.width,
        state=graph.outputs["next state"].width,
        weights="\n".join(step.tables),
        step=textwrap.indent("\n".join(step.lines), "    "),
    )
    write_atomically(path, text.encode("ascii"))


def _comment(text: str) -> str:
    """Text from the model, without any character that could end a comment, continue a line or form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 .,=()\[\]'_-]", "_", text)[:200]


def _number(value: float) -> str:
    """Nine digits tell any two float32 numbers apart."""
    if abs(value) <= LARGEST:
        return f"{value:.8e}f" if abs(value) >= SMALLEST else "0.0f"
    if math.isnan(value):
        return "NAN"
    return "-INFINITY" if value < 0 else "INFINITY"


def _array(values: Array) -> str:
    """What goes between the braces of a vector or a matrix, with six numbers to a line."""

    def lines(row: list[float]) -> str:
        return ",\n     ".join(", ".join(map(_number, row[i : i + 6])) for i in range(0, len(row), 6))

    if values.ndim == 1:
        return f"     {lines(values.tolist())}"
    return "\n".join(f"    {{{lines(row)}}}," for row in values.tolist())


def _in_one_step(node: Node) -> Node:
    """In a sequence of one step, a delay is its initial value, and its final value is its source."""
    while node.op in ("delay", "final"):
        node = node.args[0] if node.op == "delay" else node.args[0].args[1]
    return node


def _args(node: Node) -> list[Node]:
    return list(map(_in_one_step, node.args))


class _Step:
    """The statements of the step function, and the tables that they read.

    A value stays an expression in the index i, to be fused into the loop that uses it, until it is needed in memory.
    """

    def __init__(self, network: Network, graph: Graph, name: str) -> None:
        self.params, self.name = network.params, name
        self.lines: list[str] = []
        self.tables: list[str] = []
        self.table_names: dict[tuple[str, bool], str] = {}  # by parameter, and whether it is transposed
        self.arrays: dict[Node, str] = {}  # where a value starts in memory, if it is there
        self.elements: dict[Node, str] = {}  # its element number i
        y, state = (_in_one_step(graph.outputs[output]) for output in ("y", "next state"))
        if vocabulary := network.model.vocabulary:
            self.lines.append(f"for (int j = 0; j < {network.model.features}; j++)")
            self.lines.append(f"    if (x[j] < 0 || x[j] >= {vocabulary}) {{")
            self.each(y.width, "y[i] = NAN", indent=" " * 8)
            self.lines += ["        return;", "    }"]
        nodes = [node for node in postorder([y, state], _args) if node.op != "parameter"]
        uses = Counter([y, state, *(arg for node in nodes for arg in _args(node))])
        for node in nodes:
            self.translate(node, *_args(node))
            if node.op in ELEMENTWISE and (uses[node] > 1 or len(self.elements[node]) > MAX_EXPRESSION):
                self.in_memory(node)
        self.in_memory(state)  # the whole new state is known before any of the old is overwritten
        self.each(y.width, f"y[i] = {self.elements[y]}")
        self.each(state.width, f"state->values[i] = {self.elements[state]}")
        if not any(node.op == "input" and node.attr == "x" for node in nodes):
            self.lines.append("(void)x;")

    def translate(self, node: Node, *args: Node) -> None:
        match node.op:
            case "input":
                self.place(node, "x" if node.attr == "x" else "state->values")
            case "constant":
                self.elements[node] = _number(node.attr)
            case "iota":
                self.elements[node] = "(float)i"
            case "broadcast":
                source = self.table(args[0]) if args[0].op == "parameter" else self.in_memory(args[0])
                self.elements[node] = f"{source}[{'i' if args[0].width > 1 else 0}]"
            case "slice":
                self.point(node, f"{self.in_memory(args[0])} + {node.attr}")
            case "gather":
                self.point(node, f"{self.table(args[0])}[x[{node.attr}]]")
            case "product":
                self.product(node, [self.in_memory(vector) for vector in args[1::2]])
            case "concat":
                result, start = self.declare(node), 0
                for part in args:
                    self.each(part.width, f"{result}[{start} + i] = {self.elements[part]}")
                    start += part.width
            case "sum":
                self.reduce(node, args[0], "add", "0")
            case "peak":
                self.reduce(node, args[0], "maximum", "-INFINITY")
            case _:
                self.elements[node] = self.expression(node.op, *(self.elements[arg] for arg in args))

    def expression(self, op: str, *operands: str) -> str:
        return EXPRESSIONS[op].format(*operands, name=self.name)

    def product(self, node: Node, sources: list[str]) -> None:
        result = self.declare(node, " = {0}")
        for (matrix, vector), source in zip(terms(node), sources, strict=True):
            table = self.table(matrix, transpose=not node.attr)
            self.lines.append(f"for (int j = 0; j < {vector.width}; j++)")
            self.each(node.width, f"{result}[i] += {table}[j][i] * {source}[j]", indent="    ")

    def reduce(self, node: Node, vector: Node, op: str, start: str) -> None:
        result = self.declare(node, f" = {{{start}}}") + "[0]"
        self.each(vector.width, f"{result} = {self.expression(op, result, self.elements[vector])}")

    def each(self, width: int, statement: str, indent: str = "") -> None:
        self.lines.append(f"{indent}for (int i = 0; i < {width}; i++) {statement};")

    def place(self, node: Node, array: str) -> str:
        """Note that a value lies in an array."""
        self.arrays[node], self.elements[node] = array, f"{array}[i]"
        return array

    def declare(self, node: Node, initializer: str = "") -> str:
        array = self.place(node, f"v{len(self.arrays)}")
        self.lines.append(f"float {array}[{node.width}]{initializer};")
        return array

    def point(self, node: Node, address: str) -> None:
        """Name a value that lies within another array."""
        self.lines.append(f"const float *{self.place(node, f'v{len(self.arrays)}')} = {address};")

    def in_memory(self, node: Node) -> str:
        """The array that holds a value, which is filled here if there is none yet."""
        if node not in self.arrays:
            element = self.elements[node]
            self.each(node.width, f"{self.declare(node)}[i] = {element}")
        return self.arrays[node]

    def table(self, parameter: Node, transpose: bool = False) -> str:
        """The constant array that holds a parameter."""
        key = parameter.attr, transpose
        if key not in self.table_names:
            name = self.table_names[key] = f"{self.name}_p{len(self.tables)}"
            values = self.params[parameter.attr].T if transpose else self.params[parameter.attr]
            sizes = "".join(f"[{size}]" for size in values.shape)
            self.tables.append(
                f"static const float {name}{sizes} = {{ /* {_comment(parameter.attr)} */\n{_array(values)}\n}};"
            )
        return self.table_names[key]
