"""`gatework export`."""


def export() -> None:
    """Write a model as ONNX or as a C header."""
    raise ValueError("this command is not available yet")
