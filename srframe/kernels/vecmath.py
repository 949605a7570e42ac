"""Elementary functions without branches or library calls, so that loops over them vectorise.

Each reduces its argument and sums a Taylor series, and is within a few units of the last place.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from srframe.kernels.jit import inlined

_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_LN2 = (0.6931471805599453, 2.3190468138462996e-17)
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
_LARGEST_ANGLE = 1e15  # Beyond it neighbouring floats are a sizeable part of a turn apart.
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD

_EXPM1 = tuple(1 / math.factorial(n) for n in range(13, 1, -1))
_ATANH = tuple(2 / n for n in range(21, 1, -2))
_SIN = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(21, 1, -2))
_ATAN = tuple((-1) ** (n // 2) / n for n in range(23, 1, -2))


@intrinsic
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, _, args: builder.fma(*args)


@intrinsic
def _bits(_: Any, value: Any) -> Any:
    signature = types.int64(types.float64)
    return signature, lambda context, builder, _, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def _from_bits(_: Any, value: Any) -> Any:
    signature = types.float64(types.int64)
    return signature, lambda context, builder, _, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def _horner(_: Any, x: Any, coefficients: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = builder.extract_value(args[1], 0)
        for place in range(1, len(coefficients)):
            result = builder.fma(result, args[0], builder.extract_value(args[1], place))
        return result

    return types.float64(types.float64, coefficients), emit


@inlined
def _split_exp(x: float) -> tuple[float, int]:
    """(m, k) with exp(x) = (1 + m) * 2**k."""
    x = 710.0 if x > 710.0 else x  # Unlike min and max, these keep NaN.
    x = -746.0 if x < -746.0 else x
    shifted = _fma(x, 1 / _LN2[0], _ROUNDER)
    k = shifted - _ROUNDER
    r = _fma(-k, _LN2[1], _fma(-k, _LN2[0], x))
    return _fma(r * r, _horner(r, _EXPM1), r), _bits(shifted) - _bits(_ROUNDER)


@inlined
def exp(x: float) -> float:
    m, k = _split_exp(x)
    half = k >> 1  # Two factors reach both the subnormal numbers and infinity.
    return (1 + m) * _from_bits((half + 1023) << 52) * _from_bits((k - half + 1023) << 52)


@inlined
def log(x: float) -> float:
    is_tiny = x < 2.0**-1000
    bits = _bits(x * 2.0**100 if is_tiny else x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    f = _from_bits(bits - (exponent << 52)) - 1
    s = f / (2 + f)
    k = _from_bits(exponent + _bits(_ROUNDER)) - _ROUNDER - (100.0 if is_tiny else 0.0)
    result = _fma(k, _LN2[0], _fma(s, _fma(s * s, _horner(s * s, _ATANH), -f), f))
    result = result if x < math.inf else x
    result = -math.inf if x == 0 else result
    return math.nan if x < 0 else result


@inlined
def power(base: float, exponent: float) -> float:
    size = exp(exponent * log(abs(base)))
    size = 1.0 if (exponent == 0) | (base == 1) else size
    is_whole = (exponent + _ROUNDER) - _ROUNDER == exponent
    is_odd = _bits(exponent + _ROUNDER) & 1 == 1
    signed = -size if is_odd else size
    signed = signed if is_whole else math.nan
    return signed if base < 0 else size


@inlined
def _wave(x: float, quarter_turns: float) -> float:
    """sin(x + quarter_turns * pi/2)."""
    shifted = _fma(x, 1 / math.pi, 0.5 * quarter_turns) + _ROUNDER
    k = 2 * (shifted - _ROUNDER) - quarter_turns
    r = _fma(-k, _HALF_PI[2], _fma(-k, _HALF_PI[1], _fma(-k, _HALF_PI[0], x)))
    value = _from_bits(_bits(_fma(r * r * r, _horner(r * r, _SIN), r)) ^ (_bits(shifted) << 63))
    value = 1.0 if value > 1 else value
    value = -1.0 if value < -1 else value
    return value if abs(x) < _LARGEST_ANGLE else math.nan


@inlined
def sin(x: float) -> float:
    return _wave(x, 0.0)


@inlined
def cos(x: float) -> float:
    return _wave(x, 1.0)


@inlined
def tan(x: float) -> float:
    return _wave(x, 0.0) / _wave(x, 1.0)


@inlined
def tanh(x: float) -> float:
    m, k = _split_exp(40.0 if abs(x) > 20 else 2 * abs(x))
    scale = _from_bits((k + 1023) << 52)
    growth = _fma(m, scale, scale - 1)
    return math.copysign(growth / (growth + 2), x)


@inlined
def _angle(up: float, across: float) -> float:
    """atan2(up, across) for `up` >= 0."""
    is_steep = up > abs(across)
    t = abs(across) / up if is_steep else up / abs(across)
    is_far = t > 0.4142135623730951
    t = (t - 1) / (t + 1) if is_far else t
    t = t / (1 + math.sqrt(_fma(t, t, 1.0)))
    angle = 2 * _fma(t * t * t, _horner(t * t, _ATAN), t) + (math.pi / 4 if is_far else 0.0)
    angle = math.pi / 2 - angle if is_steep else angle
    return math.pi - angle if across < 0 else angle


@inlined
def atan(x: float) -> float:
    return math.copysign(_angle(abs(x), 1.0), x)


@inlined
def asin(x: float) -> float:
    return math.copysign(_angle(abs(x), math.sqrt((1 - x) * (1 + x))), x)


@inlined
def acos(x: float) -> float:
    return _angle(math.sqrt((1 - x) * (1 + x)), x)


@inlined
def hypot_one(x: float) -> float:
    return abs(x) if abs(x) > 1e150 else math.sqrt(_fma(x, x, 1.0))


@inlined
def asinh(x: float) -> float:
    """Accurate relative to 1, which is all that residuals need."""
    return math.copysign(log(abs(x) + hypot_one(x)), x)


@inlined
def gamma(x: float) -> float:
    return math.gamma(x)


@inlined
def erf(x: float) -> float:
    return math.erf(x)


@inlined
def digamma(x: float) -> float:
    """By reflection, recurrence and the asymptotic series (Abramowitz and Stegun 6.3.18)."""
    result = 0.0
    if x < 0.5:
        result, x = -math.pi / math.tan(math.pi * x), 1 - x
    while x < 12:
        result, x = result - 1 / x, x + 1
    series = _horner(1 / (x * x), (-1 / 132, 1 / 240, -1 / 252, 1 / 120, -1 / 12, 0.0))
    return result + math.log(x) - 0.5 / x + series


# Operators that are not named here run the table's own function, one row at a time.
COMPILED = {
    "pow": power, "exp": exp, "log": log, "sin": sin, "cos": cos, "tan": tan, "tanh": tanh,
    "asin": asin, "acos": acos, "atan": atan, "gamma": gamma, "erf": erf, "digamma": digamma,
}  # fmt: skip
