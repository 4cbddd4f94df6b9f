"""One safetensors file holds a tree of JSON data and arrays. No code runs when it is read."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatework.files import PathLike, write_atomically

FORMAT_VERSION = 2  # every earlier one is read too
MAX_HEADER_CONTENT = 2**24  # bytes; safetensors allows 100 MB for the whole header, with its quotes escaped
CONTENT = "/content"  # the tensor that holds a longer one

Tree = dict[str, Any]
_Tensors = dict[str, NDArray[Any]]


class ModelFileError(ValueError):
    """A file is not a whole gatework model that this version can read."""


def write(path: PathLike, kind: str, tree: Tree) -> None:
    """Save a tree. Each array becomes a tensor, named by its path in the tree."""
    from safetensors.numpy import save

    tensors: _Tensors = {}
    places: dict[str, list[str | int]] = {}

    def without_arrays(value: Any, place: list[str | int]) -> Any:
        if isinstance(value, np.ndarray):
            name = "/".join(map(str, place))
            tensors[name], places[name] = np.asarray(value, order="C"), place
            return None
        if isinstance(value, Mapping):
            return {key: without_arrays(item, [*place, key]) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [without_arrays(item, [*place, index]) for index, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    content = json.dumps({"kind": kind, "tree": without_arrays(tree, []), "places": places}, separators=(",", ":"))
    if len(content) > MAX_HEADER_CONTENT:
        tensors[CONTENT], content = np.frombuffer(content.encode(), np.uint8), ""
    metadata = {"format": "gatework", "version": str(FORMAT_VERSION), "content": content}
    write_atomically(path, save(tensors, metadata | {"sha256": _checksum(content, tensors)}))


def read(path: PathLike) -> tuple[str, Tree]:
    """The kind of thing in a file, and its tree."""
    from safetensors import SafetensorError, safe_open

    Path(path).open("rb").close()  # for the system's own message about a missing file or a folder
    try:
        with safe_open(Path(path), "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
    except (SafetensorError, TypeError, AttributeError) as error:  # the last two: a dtype that NumPy lacks
        raise ModelFileError(f"{path} is not a whole safetensors file: {error}") from None
    if metadata.get("sha256") != _checksum(metadata.get("content", ""), tensors):
        raise ModelFileError(f"{path} is damaged or was altered: its checksum does not match")
    try:
        content = json.loads(metadata["content"] or tensors[CONTENT].tobytes())
        for name, (*parents, last) in content["places"].items():
            branch = content["tree"]
            for key in parents:
                branch = branch[key]
            branch[last] = tensors[name]
        return str(content["kind"]), dict(content["tree"])
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"{path} is malformed: {error!r}") from None


def _check_format(path: PathLike, metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != "gatework":
        raise ModelFileError(f"{path} holds tensors but no gatework model")
    if (version := metadata.get("version")) not in [str(n) for n in range(1, FORMAT_VERSION + 1)]:
        remedy = f"this gatework reads up to version {FORMAT_VERSION}, so a newer one is needed"
        raise ModelFileError(f"{path} has format version {version!r}: {remedy}")


def _checksum(content: str, tensors: _Tensors) -> str:
    digest = hashlib.sha256(content.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
