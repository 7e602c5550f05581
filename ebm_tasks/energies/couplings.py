"""One joint polynomial from the spins' separate fits, and its table of couplings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ebm_tasks.record import Record, padded

if TYPE_CHECKING:
    import pandas as pd


def pooled(
    spins: Sequence[Record], basis: np.ndarray, any_sites: bool
) -> tuple[Record, list[np.ndarray]]:
    """The table of terms, and each spin's coefficients averaged with the other spins' in a term.

    The coefficients are (1 + fold, component, monomial), as `with_pulls` gives them. With
    `any_sites`, all coefficients that differ only in their sites are averaged.
    """
    variables = np.concatenate([_variables(site, spin) for site, spin in enumerate(spins)])
    values = np.hstack([with_pulls(s).reshape(-1, s["coefficients"].size) for s in spins])
    components = np.sort(np.where(variables < 0, -1, variables % len(basis)), axis=1)
    _, classes = np.unique(components if any_sites else variables, axis=0, return_inverse=True)
    values = np.array([np.bincount(classes, row) / np.bincount(classes) for row in values])[
        :, classes
    ]
    ends = np.cumsum([spin["coefficients"].size for spin in spins])[:-1]
    averaged = [part.reshape(len(part), len(basis), -1) for part in np.split(values, ends, 1)]
    for spin, part in zip(spins, [] if any_sites else averaged, strict=False):
        # Next to a polarised spin, a changed coupling acts as a field, which must make up for it.
        part[..., 0] -= np.tensordot(part - with_pulls(spin), spin["response"], ((1, 2), (1, 2)))
    values = np.hstack([part.reshape(len(part), -1) for part in averaged])
    distinct, first = np.unique(variables, axis=0, return_index=True)
    terms = _terms(distinct, values[:, first], basis)
    sites, frozen = terms["term_sites"], [i for i, s in enumerate(spins) if s.attrs["frozen"]]
    terms["term_error"][np.isin(sites, frozen).any(axis=1) & (sites[:, 1:] >= 0).any(axis=1)] = (
        np.inf
    )
    return terms, averaged


def with_pulls(spin: Record) -> np.ndarray:
    """The estimate, and then how far each fold of the shots pulls it."""
    return np.vstack([spin["coefficients"][None], spin["pulls"]])


def _variables(site: int, spin: Record) -> np.ndarray:
    """For each of the spin's coefficients, the variables of its whole term, ascending after -1s."""
    n_components, n_monomials = spin["coefficients"].shape
    own = np.repeat(site * n_components + np.arange(n_components), n_monomials)
    return np.sort(np.column_stack([np.tile(spin["factors"], (n_components, 1)), own]), axis=1)


def _terms(variables: np.ndarray, values: np.ndarray, basis: np.ndarray) -> Record:
    """For two outcomes a term's coefficient; for more, the largest value that the term takes."""
    sites, strengths, errors = [], [], []
    orders = (variables >= 0).sum(axis=1)
    for order in np.unique(orders):
        site, component = np.divmod(variables[orders == order, -order:], len(basis))
        ascending = np.lexsort(np.hstack([site, component]).T[::-1])
        tensors = values[:, orders == order][:, ascending]
        tensors = tensors.reshape(len(values), -1, *(len(basis),) * order)
        for _ in range(order):
            tensors = np.tensordot(tensors, basis, axes=(2, 0))
        tensors = tensors.reshape(*tensors.shape[:2], -1)
        largest = np.abs(tensors[0]).argmax(axis=1) * (len(basis) > 1)
        strength, *pulls = tensors[:, np.arange(len(largest)), largest]
        sites += list(site[ascending][:: len(basis) ** order])
        strengths.append(strength if len(basis) == 1 else np.abs(strength))
        errors.append(np.std(pulls, axis=0, ddof=1) * np.sqrt(len(pulls)))
    terms = Record().add("term_sites", "term term_slot", padded(sites, -1))
    terms.add("term_strength", "term", np.concatenate(strengths))
    return terms.add("term_error", "term", np.concatenate(errors))


def table(model: Record) -> "pd.DataFrame":
    """That of ``couplings.csv``."""
    import pandas as pd

    sites = [
        " ".join(str(site) for site in row if site >= 0) for row in model["term_sites"].tolist()
    ]
    return pd.DataFrame(
        {"sites": sites, "value": model["term_strength"], "error": model["term_error"]}
    )
