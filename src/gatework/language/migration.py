"""A model as format version 1 wrote it, rewritten as today's."""

from collections.abc import Mapping
from typing import Any

AXES = ((), ("batch",), ("batch", "time"))


def from_version_1(model: Mapping[str, Any]) -> dict[str, Any]:
    """That had one input, vectors alone, and delays of one step. The nodes keep their places, and so does a state."""
    nodes, added = [], list[list[Any]]()
    for index, (op, args, axes, shape, integer, attr) in enumerate(model["graph"]["nodes"]):
        type = [AXES[axes], shape, "int32" if integer is True else "float32"]
        match op:
            case "delay" if args[1] == index:
                op, args = "hold", args[:1]
            case "delay":
                attr = [attr, 1, ""]
            case "slice":
                attr = [0, attr, 1]
            case "concat":
                attr = 0
            case "peak":
                added.append(["max", args, *type, None])
                op, args = "stop_gradient", [len(model["graph"]["nodes"]) + len(added) - 1]
        nodes.append([op, args, *type, attr])
    inputs = [["x", model["features"], model["vocabulary"], AXES[2]]]
    return {**model, "graph": {**model["graph"], "nodes": nodes + added}, "inputs": inputs}
