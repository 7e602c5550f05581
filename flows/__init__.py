"""Prefect flows, the life cycle of servers and clusters, and the command line."""

import os

# Prefect reads these when it is imported, and needs both to send nothing home.
os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
