"""Optimisers, which update parameters in place by PyTorch's formulas."""

from ._autodiff.optimizers import SGD, AdamW

__all__ = ["SGD", "AdamW"]
