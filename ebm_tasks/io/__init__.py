"""Readers of users' files, and the Zarr run store."""
