"""The energy-based paper's claims, each at its size, from the presets.

python benchmarks/paper_claims.py ring        Fig. 2j: Z Z of the 30-site ring, quadratic energies
python benchmarks/paper_claims.py neural      Fig. 2i: the same with a net a spin
python benchmarks/paper_claims.py ghz         Fig. 4c: total variation of the 7-qubit GHZ state
python benchmarks/paper_claims.py mixtures    Fig. 4d: fidelities of GHZ mixtures
python benchmarks/paper_claims.py quadratic   the quadratic fit beside scikit-learn, if installed
"""

import argparse
import math
import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import ebm_tasks as et
from ebm_tasks import pipeline, states, steps
from ebm_tasks.energies import polynomial
from ebm_tasks.io.spec_files import load_spec
from ebm_tasks.io.workspaces import Memory
from ebm_tasks.pauli import PairTable
from ebm_tasks.tasks import in_threads
from flows import presets


def measured(preset: str, *settings: str) -> tuple[et.Shots, Memory]:
    memory = Memory(load_spec(presets.find(preset), settings))
    pipeline.execute(memory, pipeline.simulation(memory.spec), in_threads())
    return et.Shots.from_record(memory.read(steps.SHOTS)), memory


def learned(preset: str, *settings: str) -> et.Model:
    shots, memory = measured(preset, *settings)
    return et.learn(shots, memory.spec.seed, **memory.spec.model.model_dump())


def ring(family: str, *objectives: str) -> None:
    shots, memory = measured("tim-ring-30")
    state = states.from_record(memory.read(steps.STATE))
    exact = PairTable(30, shots.povm.visible_axes).pick(state.pair_moments())
    print(f"The reference's own error is {state.diagnostics['reference_error']:.1e} at most.")
    for objective in objectives:
        started, cpu = time.perf_counter(), time.process_time()
        model = et.learn(shots, family=family, objective=objective)
        cost = f"{time.perf_counter() - started:.0f} s ({time.process_time() - cpu:.0f} s of CPU)"
        table = model.observables()
        misses = {k: (table[k] - exact)[30:].abs().mean() for k in ("model", "value", "direct")}
        shown = ", ".join(f"{name} {miss:.4f}" for name, miss in misses.items())
        print(f"{family}, {objective}: {cost}; mean miss of Z Z: {shown}", flush=True)


def ghz() -> None:
    for povm in ("tetrahedral", "rotated-tetrahedral"):
        excesses = []
        for seed in range(5):
            model = learned("ghz-7", f"seed={seed}", f"measure.povm={povm}")
            exact = et.simulate({"kind": "ghz", "n": 7}, model.povm, math.inf)
            found = model.total_variation(exact, draws=4_000_000, seed=seed)
            excesses.append(found.distance / found.floor - 1)
            print(f"{povm}, seed {seed}: {found.distance:.5f}, floor {found.floor:.5f}", flush=True)
        print(f"{povm}: {np.mean(excesses):.1%} above the floor on average")


def mixtures() -> None:
    for n in (5, 10):
        misses: dict[str, list[tuple[float, float]]] = {"value": [], "model": []}
        for p in np.linspace(0, 1, 11).round(1):
            row = learned("ghz-mixture", f"state.n={n}", f"state.p={p}").row("fidelity ghz")
            for name, error in (("value", "error"), ("model", "model_error")):
                misses[name].append((miss := abs(row[name] - (1 - p)), miss / row[error]))
            shown = (f"{k} {et.Estimate(row[k], row[f'{k}_error'])}" for k in ("model", "direct"))
            print(f"{n} qubits, p = {p}: {', '.join(shown)}", flush=True)
        for name, found in misses.items():
            miss, errors = np.max(found, axis=0)
            print(f"{n} qubits, {name}: misses by {miss:.3f}, and by {errors:.1f} errors, at most")


def quadratic() -> None:
    """One spin on one core. scikit-learn's time leaves out making its table of floats."""
    from sklearn.linear_model import LogisticRegression

    def timed(fit: partial) -> tuple[object, float]:
        runs = []
        for _ in range(3):
            started = time.process_time()
            result = fit()
            runs.append(time.process_time() - started)
        return result, min(runs)

    shots, memory = measured("tim-ring-30")
    with threadpool_limits(1):
        for objective in ("screening", "likelihood"):
            spec = memory.spec.model.model_copy(update={"objective": objective})
            (ours,), seconds = timed(
                partial(polynomial.fit_spins, shots, spec, 0, "cpu", None, [0])
            )
            print(f"{objective}, with error bars: {seconds:.2f} s")
        spins = 1.0 - 2 * shots.outcomes
        others = np.ascontiguousarray(spins[:, 1:])
        for solver, tolerance in (("lbfgs", 1e-4), ("lbfgs", 1e-6), ("newton-cholesky", 1e-6)):
            peer = LogisticRegression(C=1e4, solver=solver, tol=tolerance, max_iter=1000)
            _, seconds = timed(partial(peer.fit, others, spins[:, 0]))
            gap = np.abs(peer.coef_[0] / 2 - ours["coefficients"][0, 1:]).max()
            print(f"scikit-learn, {solver}, tol {tolerance}: {seconds:.2f} s, within {gap:.0e}")


if __name__ == "__main__":
    claims = {claim.__name__: claim for claim in (ghz, mixtures, quadratic)}
    claims["ring"] = partial(ring, "polynomial", "likelihood", "screening")
    claims["neural"] = partial(ring, "neural", "screening")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("claim", choices=claims)
    claims[parser.parse_args().claim]()
