"""Rollout collection with an ONNX policy, in worker processes."""
