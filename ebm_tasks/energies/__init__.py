"""Families of local energies."""
