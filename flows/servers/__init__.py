"""Prefect servers: the private one of a command, its saved history, and the viewer."""
