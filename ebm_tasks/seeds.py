"""Random streams named after their work, so that no number depends on which worker ran it."""

import hashlib

import numpy as np


def stream(seed: int, *names: str | int) -> np.random.Generator:
    """The generator for one piece of work, as in ``stream(seed, "chain", 3)``."""
    digest = hashlib.sha256("/".join(map(str, (seed, *names))).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest, "big"))
