"""Prefect flows, the life cycle of servers and clusters, and the command line."""
