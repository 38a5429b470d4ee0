"""Pretrained networks in Tilery, eager PyTorch, IREE and ONNX Runtime."""
