"""Tensor-network Born machines."""
