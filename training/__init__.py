"""The trainer: searches, learns from rollouts, and exports ONNX policies."""
