"""Time gatework beside PyTorch, JAX, ONNX Runtime and OpenVINO: `python -m benchmarks.speed --help`."""
