"""The same job in another library, on one core, once both have given the same answer."""

import functools
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import ebm_tasks as et
from ebm_tasks.energies import polynomial
from ebm_tasks.pauli import LETTERS, PairTable
from ebm_tasks.specs.models import PolynomialSpec
from timing.clocks import Table, cpu, least, thermal_chain
from timing.simulation import TETRAHEDRAL, prepare

STRINGS_FOR_PENNYLANE = 300
SOLVERS = ("lbfgs", "newton-cholesky", "newton-cg", "liblinear")
TOLERANCES = (1e-4, 1e-5, 1e-6)
SAME_WITHIN = 0.1
"""Of the shots' noise in a coupling."""


def compared(job: str, peer: str, ours: float, theirs: float) -> dict[str, Any]:
    return {"Job": job, "Peer": peer, "CPU s": ours, "The peer's": theirs, "Ratio": theirs / ours}


def import_pennylane() -> Any:
    """PennyLane pins an autoray that quimb refuses, for the sake of this one class."""
    import autoray

    class NumpyMimic:
        def __init__(self, submodule: str | None = None) -> None:
            self.prefix = f"{submodule}." if submodule else ""

        def __getattr__(self, name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return functools.partial(autoray.do, self.prefix + name)

    autoray.autoray.NumpyMimic = NumpyMimic
    import pennylane

    return pennylane


def pennylane() -> Table:
    """It takes one string at a time, so some of them are timed and scaled to all."""
    qml, shots = import_pennylane(), et.simulate(thermal_chain(50), "pauli")
    bits, recipes = shots.outcomes % 2, np.array([2, 0, 1], np.uint8)[shots.outcomes // 2]
    table, shadow = PairTable(50), qml.ClassicalShadow(bits.astype("i1"), recipes.astype("i1"))
    some = np.linspace(0, len(table) - 1, STRINGS_FOR_PENNYLANE).astype(int)
    words = [
        qml.prod(*(getattr(qml, LETTERS[axis])(site) for site, axis in table.strings[row]))
        for row in some
    ]
    theirs, values = cpu(lambda: [shadow.expval(word) for word in words])

    def ours() -> np.ndarray:
        return et.Shots.from_pennylane(bits, recipes).pair_table().values

    np.testing.assert_allclose(ours()[some], values, atol=1e-9)
    job = f"{len(table):,} direct estimates from 100,000 shots of 50 qubits, ours with errors"
    yield compared(job, "PennyLane's ClassicalShadow", least(ours), theirs * len(table) / len(some))


def quimb() -> Table:
    """It draws one shot at a time, so some are timed and scaled. It has only the Z basis."""
    import quimb.tensor as qtn

    state, rng = prepare(TETRAHEDRAL, {"lattice": "chain:50", "J": 1}), np.random.default_rng(0)
    first, *middle, last = (tensor[:, :, 0] for tensor in state.tensors)
    peer = qtn.MatrixProductState([first[0], *middle, last[..., 0]], shape="lpr")
    theirs = 1000 * least(lambda: list(peer.sample(100, seed=0)), 2)
    ours = least(lambda: state.measure(TETRAHEDRAL, 100_000, rng), 2)
    yield compared("100,000 shots of the critical 50-qubit chain", "quimb's sampler", ours, theirs)


def sklearn() -> Table:
    """Each solver takes the loosest tolerance that gives our fit, and is handed its floats."""
    from sklearn.linear_model import LogisticRegression

    for n_sites, n_shots in (30, 10**6), (50, 10**5):
        shots = et.simulate(thermal_chain(n_sites) | {"beta": 2.0}, "computational", n_shots)
        others, own = 1.0 - 2 * shots.outcomes[:, 1:], 1.0 - 2 * shots.outcomes[:, 0]
        for penalty in 0.0, 2 * n_shots**-0.5:
            spec = PolynomialSpec(family="polynomial", objective="likelihood", penalty=penalty)
            fit = functools.partial(polynomial.fit_spins, shots, spec, 0, "cpu", None, [0])
            ours, couplings = least(fit, 3), fit()[0]["coefficients"][0, 1:]
            # Its coefficients are twice ours, and its loss is a sum over the shots.
            strength = {"C": 2 / (penalty * n_shots), "l1_ratio": 1} if penalty else {"C": 1e4}
            times = {}
            for solver in ("liblinear", "saga") if penalty else SOLVERS:
                for tolerance in TOLERANCES:
                    peer = LogisticRegression(solver=solver, tol=tolerance, **strength)
                    seconds, _ = cpu(functools.partial(peer.fit, others, own))
                    if np.abs(peer.coef_[0] / 2 - couplings).max() < SAME_WITHIN * n_shots**-0.5:
                        times[solver] = seconds
                        break
            best = min(times, key=times.__getitem__)
            job = f"One spin's quadratic fit{' with L1' * bool(penalty)}, {n_sites} x {n_shots:,}"
            yield compared(job, f"scikit-learn's {best}", ours, times[best])


def rows(scratch: Path, options: Namespace) -> Table:
    for peer in (pennylane, quimb, sklearn):
        if peer.__name__ in (options.only or [peer.__name__]):
            yield from peer()
