"""Quantum state tomography with energy-based models."""
