"""Estimates straight from the shots, under every design of settings."""
