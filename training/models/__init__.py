"""The networks, and their conversion to and from ONNX policy files."""
