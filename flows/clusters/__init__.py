"""Dask clusters: on this machine, through a batch system, or already running."""
