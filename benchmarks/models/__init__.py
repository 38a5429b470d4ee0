"""Whole networks through torch.compile, against eager PyTorch, Inductor and ONNX Runtime."""
