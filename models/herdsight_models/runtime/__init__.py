"""Inference engines, quantization and the model cache."""
