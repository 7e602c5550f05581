"""What the compiled and the torch kernels agree on: a swish net for each site."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

SOFTENING = 1e-4
"""Added to |v|^2, so that tanh|v| / |v| is accurate in single precision at v = 0."""
LEAST_PROBABILITY = 1e-7


class Net(NamedTuple):
    """The fixed part of the nets. Their weights are flat vectors, laid out as `layers` says.

    A site's inputs are the embedded outcomes of its `near` sites, then its `far` weighted sums of
    embedded outcomes, then its constant `marks`. All numbers are single precision.
    """

    embedding: np.ndarray
    """(site, component, outcome)"""
    near: np.ndarray
    """(site, slot): a site, or -1 for an input of zeros."""
    far: np.ndarray
    """(site, pool, site)"""
    marks: np.ndarray
    """(site, mark)"""
    widths: np.ndarray
    """Of the input, the hidden layers and the output."""
    born: np.ndarray
    """(site, outcome, 1 + output). The output is a field v, and the energies are
    log(born @ (1, r)) with r = tanh|v| v / |v|. If empty, the output is the energies themselves."""
    links: np.ndarray = np.empty((0, 0, 0), np.float32)
    """(site, output, site * component + 1): fixed weights of all embedded outcomes, and a constant,
    which are added to the output. May be empty."""


def layers(net: Net, weights: Any) -> Iterator[tuple[Any, Any]]:
    """Each layer's (output, input) matrix and its bias, as views along the last axis."""
    start = 0
    for fan_in, fan_out in pairwise(net.widths.tolist()):
        bias = start + fan_out * fan_in
        matrix = weights[..., start:bias].reshape(*weights.shape[:-1], fan_out, fan_in)
        yield matrix, weights[..., bias : bias + fan_out]
        start = bias + fan_out


def weight_count(net: Net) -> int:
    return int((net.widths[:-1] + 1) @ net.widths[1:])
