"""Exponentials and logarithms that a compiler can vectorise.

In double precision NumPy's own are vectorised only under AVX-512. Elsewhere they are about five times slower
than these, and would take most of a circuit's step. The relative error is under 1e-13.
"""

import math

import numpy as np

from askless.core.arrays import Floats
from askless.core.kernels import kernel

LOG_2 = math.log(2)
LEAST_EXPONENT = -708.0
"""Below this, an exponential is too small for a normal double."""
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
EXP_SERIES = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])
ATANH_SERIES = 1 / np.arange(19, 0, -2)


def softmax(scores: Floats) -> Floats:
    """Turn scores into probabilities along the last axis."""
    if scores.dtype != np.float64:
        shares: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return shares
    shares = scores.copy()
    _softmax(shares.reshape(-1, shares.shape[-1]))
    return shares


def floored_log(values: Floats, floor: float) -> Floats:
    """`log(maximum(values, floor))`, for finite values and a floor of at least 1e-300."""
    logs = np.array(values, dtype=np.float64)
    _floored_log(logs.ravel("K"), floor)
    return logs


@kernel
def _softmax(scores: Floats) -> None:
    for row in scores:
        top = row[0]
        for index in range(len(row)):
            top = row[index] if row[index] > top else top
        for index in range(len(row)):
            row[index] -= top
    flat = scores.ravel()
    for index in range(len(flat)):
        score = flat[index]
        # exp(x) = 2^k exp(x - k log 2), and the series converges fast on that remainder.
        twos = np.floor((score if score > LEAST_EXPONENT else 0.0) * (1 / LOG_2) + 0.5)
        rest, total = score - twos * LOG_2, 0.0
        for term in range(len(EXP_SERIES)):
            total = total * rest + EXP_SERIES[term]
        scale = np.int64(np.int64(np.int32(twos) + EXPONENT_BIAS) << MANTISSA_BITS).view(np.float64)
        flat[index] = 0.0 if score <= LEAST_EXPONENT else total * scale
    for row in scores:
        total = 0.0
        for index in range(len(row)):
            total += row[index]
        for index in range(len(row)):
            row[index] *= 1 / total


@kernel
def _floored_log(values: Floats, floor: float) -> None:
    for index in range(len(values)):
        value = values[index]
        # x = 2^k m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
        bits = np.float64(floor if value < floor else value).view(np.int64)
        twos = (bits - ROOT_HALF_BITS) >> MANTISSA_BITS
        rest = np.int64(bits - (twos << MANTISSA_BITS)).view(np.float64)
        ratio, total = (rest - 1) / (rest + 1), 0.0
        for term in range(len(ATANH_SERIES)):
            total = total * (ratio * ratio) + ATANH_SERIES[term]
        values[index] = value if np.isnan(value) else 2 * ratio * total + np.int32(twos) * LOG_2
