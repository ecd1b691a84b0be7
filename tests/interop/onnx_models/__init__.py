"""Whole models, as PyTorch's two exporters write them, held to ONNX Runtime and to PyTorch."""
