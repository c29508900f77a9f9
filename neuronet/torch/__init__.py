"""A PyTorch twin of any model: the original's forward passes, with a batch dimension and exact gradients."""

from neuronet.torch.twin import Twin, to_module

__all__ = ["Twin", "to_module"]
