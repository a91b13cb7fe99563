"""Model files, and the two runtimes that run them. Each network has a folder: its torch modules and its ONNX graph."""
