"""Optional dependencies."""

from importlib.util import find_spec

MODULES = {"excel": "python_calamine", "parquet": "pyarrow", "onnx": "onnx", "torch": "torch"}  # that each extra brings


def require(extra: str, purpose: str) -> None:
    """Say how to install an extra, if it is missing."""
    if find_spec(module := MODULES[extra]) is None:
        raise ModuleNotFoundError(f'{purpose} needs {module}: pip install ".[{extra}]"', name=module)
