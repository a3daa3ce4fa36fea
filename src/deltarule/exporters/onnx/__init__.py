"""Generation of an ONNX model from a `Program`. `graph.py` requires the onnx extra."""
