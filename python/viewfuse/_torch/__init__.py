"""The trusted model in torch: for a GPU, for ONNX, and as the oracle of the C++ engine."""
