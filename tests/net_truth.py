"""Random nets, their energies by plain NumPy, and a sweep's distribution by enumeration."""

from itertools import pairwise, product

import numpy as np
from scipy.special import softmax

from ebm_tasks.kernels.net import Net


def random_net(rng, n_sites, povm, born, slots=2, pools=2, marks=1, hidden=(7, 5)):
    """With its (site, weight) weights. No joint distribution has these conditionals."""
    components = povm.directions.shape[1]
    near = rng.integers(-1, n_sites, (n_sites, slots))
    near[near == np.arange(n_sites)[:, None]] = -1
    far = rng.normal(0, 0.6, (n_sites, pools, n_sites)) * (1 - np.eye(n_sites))[:, None]
    head = povm.coordinates[:, :1] * np.column_stack([np.ones(len(povm)), povm.directions])
    heads = head * rng.uniform(0.9, 1, (n_sites, 1, 1)) ** (np.arange(1 + components) > 0)
    widths = [components * (slots + pools) + marks, *hidden, components if born else len(povm)]
    is_other = np.append(1 - np.eye(n_sites).repeat(components, 1), np.ones((n_sites, 1)), 1)
    links = rng.normal(0, 0.1, (n_sites, widths[-1], is_other.shape[1])) * is_other[:, None]
    net = Net(
        rng.normal(povm.directions.T, 0.1, (n_sites, components, len(povm))).astype(np.float32),
        near,
        far.astype(np.float32),
        rng.normal(size=(n_sites, marks)).astype(np.float32),
        np.array(widths),
        np.ascontiguousarray(heads if born else np.empty((0, 0, 0)), np.float32),
        links[: n_sites * (slots % 2)].astype(np.float32),
    )
    parts = [rng.normal(0, (i + 1) ** -0.5, (n_sites, (i + 1) * o)) for i, o in pairwise(widths)]
    return net, np.hstack(parts).astype(np.float32)


def energies(net, weights, site, state):
    """(outcome, walker), in double precision."""
    embedded = np.take_along_axis(net.embedding.astype(float), state[:, None], 2)
    walkers = state.shape[1]
    rows = [embedded[other] * (other >= 0) for other in net.near[site]]
    rows += list(np.tensordot(net.far[site], embedded, 1))
    units = np.vstack([*rows, np.outer(net.marks[site], np.ones(walkers))])
    for depth, (fan_in, fan_out) in enumerate(pairwise(net.widths)):
        matrix, bias, weights = np.split(weights, [fan_in * fan_out, (fan_in + 1) * fan_out])
        units = units / (1 + np.exp(-units)) if depth else units
        units = matrix.reshape(fan_out, fan_in) @ units + bias[:, None]
    if len(net.links):
        units += net.links[site] @ np.vstack([*embedded, np.ones(walkers)])
    if not len(net.born):
        return units
    length = np.sqrt(np.square(units).sum(axis=0) + 1e-4)
    return np.log(
        net.born[site, :, :1] + net.born[site, :, 1:] @ (units * np.tanh(length) / length)
    )


def stationary(net, weights, order=None):
    """Of a sweep over the sites in `order`, with one axis a site."""
    n, q = len(weights), net.embedding.shape[2]
    states = np.array(list(product(range(q), repeat=n))).T
    chances = np.full((q,) * n, float(q) ** -n)
    steps = []
    for site in order or range(n):
        conditional = softmax(energies(net, weights[site], site, states), axis=0)
        steps.append((site, conditional[states[site], np.arange(q**n)].reshape(chances.shape)))
    for _ in range(500):
        for site, conditional in steps:
            chances = chances.sum(axis=site, keepdims=True) * conditional
    return chances
