"""The inner loops of training and sampling. They import only NumPy, SciPy, numba and torch."""
