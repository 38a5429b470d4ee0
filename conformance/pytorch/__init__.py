"""Compares `torch.compile(backend="tilery")` with eager mode on PyTorch's own samples of its operators."""
