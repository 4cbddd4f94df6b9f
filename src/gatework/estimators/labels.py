"""Labels that are strings, numbers or booleans, as given, in messages and in files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gatework.network.data import Array
from gatework.storage import Tree

MOST_LISTED = 20


def label_array(labels: list[Any]) -> Array:
    """Labels of one type, with none missing."""
    kinds = {"strings" if isinstance(label, str) else "numbers" for label in labels}
    array = np.array(labels)
    if len(kinds) > 1 or array.dtype == object or (array != array).any():
        raise ValueError("expected labels that are all strings or all numbers, with none missing")
    return array


def listing(labels: Sequence[Any]) -> str:
    """The first few labels or names, quoted."""
    shown = [*map(repr, labels[:MOST_LISTED]), "..."] if len(labels) > MOST_LISTED else map(repr, labels)
    return ", ".join(shown) or "none"


def labels_to_tree(labels: Array) -> Tree:
    """Labels as JSON data, with their type."""
    return {"values": labels.tolist(), "dtype": labels.dtype.str}


def labels_from_tree(tree: Tree) -> Array:
    """The reverse of `labels_to_tree`."""
    dtype = np.dtype(tree["dtype"])
    if dtype.kind not in "biufUO":  # others can name any size
        raise ValueError(f"expected labels that are strings, numbers or booleans, got {dtype}")
    return np.array(tree["values"], str if dtype.kind == "U" else dtype)
