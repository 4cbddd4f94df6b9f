"""Labels that are strings, numbers or booleans, in messages and in files."""

import numpy as np

from gatework.network.data import Array
from gatework.storage import Tree


def labels_to_tree(labels: Array) -> Tree:
    """Labels as JSON data, with their type."""
    return {"values": labels.tolist(), "dtype": labels.dtype.str}


def labels_from_tree(tree: Tree) -> Array:
    """The reverse of `labels_to_tree`."""
    dtype = np.dtype(tree["dtype"])
    return np.array(tree["values"], str if dtype.kind == "U" else dtype)


def list_labels(labels: Array, most: int = 20) -> str:
    """The first few labels, quoted."""
    return ", ".join(map(repr, labels[:most].tolist())) + ", ..." * (len(labels) > most)
