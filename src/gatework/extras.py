"""Optional dependencies."""

from importlib.util import find_spec


def require(extra: str, purpose: str) -> None:
    """Say how to install an extra, which has the name of its module, if it is missing."""
    if find_spec(extra) is None:
        raise ModuleNotFoundError(f'{purpose} needs {extra}: pip install ".[{extra}]"', name=extra)
