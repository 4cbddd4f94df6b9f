"""Turn each chain of reshapes, transposes, broadcasts and slices into one strided view of a value in memory."""

from math import prod

from gatework.graph import Axes, Graph, Node, Op, Shape, Type
from gatework.graph.primitives import MOVEMENTS, READS_MEMORY, Strided


def dense_strides(shape: Shape) -> tuple[int, ...]:
    """For C order. An axis of size 1 has a stride of 0, so that these also serve to broadcast or reduce along it."""
    return tuple(prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape))


def repeats_source(node: Node) -> bool:
    """Whether a node is a view that is never worth keeping, since its source takes no more room."""
    return node.op == Op.VIEW and (node.args[0].size <= node.size or node.args[0].axes != node.axes)


def unviewed(node: Node) -> Node:
    """The value that has the same elements in the same order, for readers to whom its shape means nothing."""
    is_whole = node.op == Op.VIEW and (node.args[0].axes, node.args[0].size) == (node.axes, node.size)
    return node.args[0] if is_whole and node.attr == (0, dense_strides(node.shape)) else node


def to_views(graph: Graph) -> Graph:
    """An equal graph with no movements. Each concat joins the rows of matrices, or else vectors."""

    def rule(_: Node, node: Node) -> Node:
        if node.op == Op.STOP_GRADIENT:
            return node.args[0]
        if node.op in MOVEMENTS:
            return _view(node)
        if node.op in READS_MEMORY:
            node.args = tuple(map(unviewed, node.args))
        if node.op == Op.CONCAT and len(node.shape) > 1:
            rows = prod(node.shape[: node.attr])
            shape = (rows, node.size // rows)[rows == 1 :]
            joined = Node(Op.CONCAT, node.args, Type(node.axes, shape), len(shape) - 1)
            return _view(Node(Op.RESHAPE, (joined,), node.type))
        return node

    return graph.rewrite(rule)


def _view(node: Node) -> Node:
    [value] = node.args
    source, (offset, strides) = (value.args[0], value.attr) if value.op == Op.VIEW else (value, _whole(value.shape))
    match node.op:
        case Op.BROADCAST if value.axes == Axes.SHARED and value.size == 1:
            strides = (0,) * len(node.shape)
        case Op.TRANSPOSE:
            strides = [strides[axis] for axis in node.attr]
        case Op.SLICE:
            axis, start, step = node.attr
            offset += start * strides[axis]
            strides = [stride * step if i == axis else stride for i, stride in enumerate(strides)]
        case Op.RESHAPE if _long_axes(value.shape) == _long_axes(node.shape):
            remaining = (stride for stride, size in zip(strides, value.shape, strict=True) if size > 1)
            strides = [next(remaining) if size > 1 else 0 for size in node.shape]
        case Op.RESHAPE:
            if strides != dense_strides(value.shape):
                source, offset = value, 0
            strides = dense_strides(node.shape)
    attr = Strided(offset, tuple(stride * (size > 1) for stride, size in zip(strides, node.shape, strict=True)))
    return (
        source if (source.type, attr) == (node.type, _whole(node.shape)) else Node(Op.VIEW, (source,), node.type, attr)
    )


def _whole(shape: Shape) -> Strided:
    return Strided(0, dense_strides(shape))


def _long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size > 1]
