"""The columns of ``observables.csv``."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from ebm_tasks.estimators.blend import Blend
from ebm_tasks.estimators.check import Check
from ebm_tasks.estimators.draws import Draws, Own
from ebm_tasks.pooling import bias
from ebm_tasks.pooling.orbits import Orbits
from ebm_tasks.pooling.pools import Pools
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots

COLUMNS = ("value", "error", "model", "model_error", "direct", "direct_error")
_TRUST_IN_ONE_ROW = 0.6


def pair_table(shots: Shots, draws: Draws, is_mixed: bool) -> Record:
    """`COLUMNS`, NaN where the shots do not determine a row, and the verdict of the check.

    The direct estimate has a symmetric part, which the model competes with, and a rest, which the
    model puts at zero. Each is blended in as far as its residuals show a bias.
    """
    check = Check(shots, draws.table)
    rows, pools, verdict = check.rows, check.pools, check.verdict(draws)
    own = Own(*(column[rows] for column in draws.pairs))
    orbits = Orbits(draws.orbits.labels[rows], draws.orbits.signs[rows])
    sampled = np.sqrt(check.errors**2 - check.calibration)
    (variance, noise), (rest_variance, rest_noise) = orbits.variances(sampled, check.noise, pools)
    symmetric, zeros = orbits.mean(check.values), np.zeros(len(rows))

    main = Blend(
        symmetric - own.value, variance, _shot_variance(own, variance, pools), own.chain_variance
    )
    independence = pools.independence(noise)
    main = replace(
        main, shots=np.maximum(main.shots, _least_shot_variance(main, independence.freedom, pools))
    )
    if not is_mixed:  # the weights of the modes are then those of the shots
        main = replace(main, shots=zeros + np.nan)
    belief = bias.beliefs(main.z, orbits.shares > 0, pools, independence)
    kinds = pools.kinds[pools.labels]
    is_shifted = np.isin(kinds, verdict["only_shifted"]) & is_mixed
    is_refuted = np.isin(kinds, verdict["failed_kinds"]) & ~is_shifted | (not is_mixed)
    weight = np.where(is_refuted, 1, main.weight(belief @ bias.SHARES))
    # Where only the means of pools fail, the direct estimates replace all such means of the kind.
    shift = is_shifted * (1 - weight) * pools.mean(main.residual)
    mean_share = is_shifted * np.minimum(independence.spreads / pools.sizes, 1)[pools.labels] ** 2

    rest = Blend(check.values - symmetric, rest_variance, zeros, zeros)
    rest_share = (
        bias.beliefs(rest.z, orbits.shares < 1, pools, pools.independence(rest_noise)) @ bias.SHARES
    )

    from_direct = np.where(orbits.shares > 0, weight, rest_share) > 0.5
    table = Record({"check": verdict | {"from_direct": int(from_direct.sum())}})
    # A stray field that is as small as the error of a mean over the sites would not be seen.
    unseen = (1 - rest_share) * rest_variance / shots.n_sites + check.calibration
    model_variance = main.model_variance(belief @ bias.SHARES) + rest.model_variance(rest_share)
    columns = (
        own.value + weight * main.residual + shift + rest_share * rest.residual,
        np.sqrt(
            main.variance(weight + (1 - weight) * mean_share) + rest.variance(rest_share) + unseen
        ),
        own.value,
        np.sqrt(model_variance + unseen),
        check.values,
        check.errors,
    )
    for name, column in zip(COLUMNS, columns, strict=True):
        table.add(name, "observable", np.full(len(draws.table), np.nan))[name][rows] = column
    typical = np.average(belief, axis=0, weights=orbits.shares + 1e-9)
    inheritance = main.inherited.sum() / max(variance.sum(), 1e-300)
    table.add("inheritance", "one", np.array([inheritance]))
    return table.add("belief", "scale", typical)


def _shot_variance(own: Own, direct: np.ndarray, pools: Pools) -> np.ndarray:
    """Eight refits give a rough figure for one row, which is steadied by those of its pool."""
    unit = direct.clip(1e-300)
    pooled = pools.mean(own.shot_variance).clip(0) / pools.mean(unit) * direct
    trust = _TRUST_IN_ONE_ROW * (pooled / (pooled + 8 * own.chain_variance + 1e-300)) ** 2
    return trust * own.shot_variance.clip(0) + (1 - trust) * pooled


def _least_shot_variance(blend: Blend, freedom: np.ndarray, pools: Pools) -> np.ndarray:
    """A model that follows the direct estimates closely has their noise, whatever refits say."""
    squares = pools.mean(blend.residual**2) / pools.mean(blend.direct).clip(1e-300)
    return blend.direct * (1 - squares * (freedom / chdtri(freedom, 0.99))[pools.labels])
