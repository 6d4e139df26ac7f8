"""Means with 95% intervals, and the probability that one agent beats another."""

from typing import NamedTuple

import numpy as np

from exactrl.arrays import Bools, Floats

CONFIDENCE = 0.95

# How much an end moves out for the squared skewness, and for the squared ratio of the spread to a positive mean.
# Both are divided by the number of rows, since the mean of many is normal. They were set by simulation,
# on gamma, Weibull and inverse Gaussian samples.
_FOR_SKEWNESS, _FOR_VARIATION = 4.0, 16.0
_ROUNDING = 1e-9  # the solver's accuracy


class Estimate(NamedTuple):
    """A mean and the ends of its interval, which are NaN where there is none."""

    mean: Floats
    low: Floats
    high: Floats


def estimate(samples: Floats, *, signed: bool = False) -> Estimate:
    """The mean of each column over the independent rows, with Student's t interval, stretched towards a long tail.

    A few draws from a skewed distribution mostly miss its tail, and then both their mean and their spread are too
    small. Two signs of a tail move an end out: the sample's skewness, and a spread that is large beside the mean of
    values that are never negative. Such values also have no negative end, unless the measure is `signed`.

    A single row has no interval. One undefined value makes its column undefined: no run is silently left out.
    """
    count, mean = len(samples), samples.mean(axis=0)
    if count == 1:
        return Estimate(mean, *np.full((2, len(mean)), np.nan))
    never_negative = (samples.min(axis=0) >= -_ROUNDING) & (not signed)
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = samples.std(axis=0, ddof=1)
        skewness = np.nan_to_num((((samples - mean) / samples.std(axis=0)) ** 3).mean(axis=0), posinf=0, neginf=0)
        variation = np.where(never_negative & (mean > 0), np.minimum(spread / mean, count**0.5), 0)
        below = _FOR_SKEWNESS * np.minimum(skewness, 0) ** 2
        above = np.maximum(_FOR_SKEWNESS * np.maximum(skewness, 0) ** 2, _FOR_VARIATION * variation**2)
        radius = _quantile(count) * spread / count**0.5
        low, high = mean - radius * (1 + below / count), mean + radius * (1 + above / count)
    return Estimate(mean, np.where(never_negative, np.maximum(low, np.minimum(mean, 0)), low), high)


def estimate_suboptimality(samples: Floats) -> Estimate:
    """`estimate` for curves that begin at step 0 and fall towards 0, allowing for a kind of run that was not seen.

    Five runs that all solve a lock do not show that every run would, nor five that stay at their start that none
    would leave it. Where the runs crowd against 0 or against their start, the far end is therefore at least Wilson's,
    which gives them the largest variance that values between those two can have.
    """
    mean, low, high = plain = estimate(samples)
    if len(samples) == 1:
        return plain
    weight, (at_start, at_optimum) = _quantile(np.inf) ** 2 / len(samples), _crowding(samples)
    with np.errstate(invalid="ignore", divide="ignore"):
        top = np.maximum(mean[0], samples.max(axis=0))
        share = np.clip(mean / top, 0, 1)
        radius = np.sqrt(weight * share * (1 - share) + weight**2 / 4)
        least, most = (top * (share + weight / 2 + side * radius) / (1 + weight) for side in (-1, 1))
        low = np.where(at_start, np.minimum(low, np.maximum(least, 0)), low)
        high = np.where(at_optimum, np.maximum(np.minimum(high, top), most), high)
    return Estimate(mean, low, high)


def estimate_return(samples: Floats, best: float) -> Estimate:
    """On one model the return is `best` less the suboptimality, so their intervals must tell the same story."""
    mean, (gap, least, most) = samples.mean(axis=0), estimate_suboptimality(best - samples)
    return Estimate(mean, mean - (most - gap), mean + (gap - least))


def estimate_regret(samples: Floats, suboptimality: Floats, *, signed: bool = False) -> Estimate:
    """`estimate`, allowing for a rare run that learns, for as long as none has been seen to.

    Runs that all stay at their first policy have almost the same regret, and their spread says nothing of the one run
    in fifty that opens the lock. The low end is then at least as far out as Wilson's for runs that all failed.
    """
    mean, low, high = plain = estimate(samples, signed=signed)
    if len(samples) == 1:
        return plain
    stuck = np.r_[False, np.logical_and.accumulate(_crowding(suboptimality)[0][1:])]
    least = mean / (1 + _quantile(np.inf) ** 2 / len(samples))
    return Estimate(mean, np.where(stuck, np.minimum(low, least), low), high)


def _crowding(suboptimality: Floats) -> tuple[Bools, Bools]:
    """At each checkpoint after the first, whether one more run might well be untrained, and might be optimal."""
    with np.errstate(invalid="ignore"):
        mean = suboptimality.mean(axis=0)
        top = np.maximum(mean[0], suboptimality.max(axis=0))
        reach = _quantile(len(suboptimality)) * suboptimality.std(axis=0, ddof=1) + _ROUNDING * top
        may_differ = (np.arange(len(mean)) > 0) & (top > _ROUNDING) & np.isfinite(top)
        return may_differ & (mean[0] - mean <= reach), may_differ & (mean <= reach)


def jackknife_radius(partial: Floats) -> float:
    """Half the interval of an estimate, from its values without each independent part of the data in turn."""
    return _quantile(len(partial)) * float(np.sqrt((len(partial) - 1) * partial.var()))


def _quantile(count: float) -> float:
    """Student's t for this many rows."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, (1 + CONFIDENCE) / 2))


def probability_lower(first: Floats, second: Floats, tolerance: float = 0.0) -> float:
    """The chance that a draw from `first` is below one from `second`: Mann and Whitney's U.

    Draws within `tolerance` of each other tie, which counts half.
    """
    if np.isnan(first).any() or np.isnan(second).any():
        return np.nan
    ranked = np.sort(second)
    not_above = ranked.searchsorted(first - tolerance, "left") + ranked.searchsorted(first + tolerance, "right")
    return float(1 - not_above.mean() / (2 * len(second)))
