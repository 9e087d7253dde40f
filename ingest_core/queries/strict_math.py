"""exp, log, log10 and pow with the rounding of Java's StrictMath, which Spark calls.

StrictMath is specified by fdlibm's algorithms: a range reduction and a minimax polynomial. The C
library's results differ from theirs in the last bit for a few percent of all inputs, so the
coefficients and the order of the operations here must not change.
"""

import math
import struct

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_EXP_COEFFICIENTS = (
    *(1.66666666666666019037e-01, -2.77777777770155933842e-03, 6.61375632143793436117e-05),
    *(-1.65339022054652515390e-06, 4.13813679705723846039e-08),
)
_LOG_COEFFICIENTS = (
    *(6.666666666666735130e-01, 3.999999999940941908e-01, 2.857142874366239149e-01),
    *(2.222219843214978396e-01, 1.818357216161805012e-01, 1.531383769920937332e-01),
    1.479819860511658591e-01,
)
_LOG2_COEFFICIENTS = (
    *(5.99999999999994648725e-01, 4.28571428578550184252e-01, 3.33333329818377432918e-01),
    *(2.72728123808534006489e-01, 2.30660745775561754067e-01, 2.06975017800338417784e-01),
)


def _get_high_word(x: float) -> int:
    return int.from_bytes(struct.pack(">d", abs(x))[:4])


def _from_high_word(word: int) -> float:
    return float(struct.unpack(">d", word.to_bytes(4) + bytes(4))[0])


def _clear_low_word(x: float) -> float:
    return math.copysign(_from_high_word(_get_high_word(x)), x)


def _evaluate_polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = 0.0
    for coefficient in reversed(coefficients):
        total = coefficient + x * total
    return total


def _scale(x: float, exponent: int) -> float:
    try:
        return math.ldexp(x, exponent)
    except OverflowError:
        return math.inf


def _normalize(x: float) -> tuple[float, int, int]:
    """The significand in [1, 2), its top 20 fraction bits, and the exponent."""
    fraction, exponent = math.frexp(x)
    return 2 * fraction, _get_high_word(fraction) & 0xFFFFF, exponent - 1


def exp(x: float) -> float:
    if not abs(x) < 746:
        return 0.0 if x < 0 else x * math.inf
    word = _get_high_word(x)
    if word < 0x3E300000:
        return 1 + x
    k = int(x * 1.44269504088896338700 + math.copysign(0.5, x)) if word > 0x3FD62E42 else 0
    if k and word < 0x3FF0A2B2:
        k = 1 if x > 0 else -1
    high, low = x - k * _LN2_HIGH, k * _LN2_LOW
    r = high - low
    c = r - r * r * _evaluate_polynomial(_EXP_COEFFICIENTS, r * r)
    return _scale(1 - ((low - r * c / (2 - c)) - high), k)


def log(x: float) -> float:
    """`x` must be positive or NaN."""
    if not math.isfinite(x):
        return x
    significand, bits, k = _normalize(x)
    if bits + 0x95F64 >= 0x100000:  # above the square root of 2
        significand, k = significand / 2, k + 1
    f = significand - 1
    s = f / (2 + f)
    z = s * s
    odd = z * _evaluate_polynomial(_LOG_COEFFICIENTS[::2], z * z)
    r = odd + z * z * _evaluate_polynomial(_LOG_COEFFICIENTS[1::2], z * z)
    if (bits + 2) & 0xFFFFF < 3:
        correction = f * f * (0.5 - 0.33333333333333333 * f) - k * _LN2_LOW
    elif 0x6147A <= bits <= 0x6B851:
        half_square = 0.5 * f * f
        correction = half_square - (s * (half_square + r) + k * _LN2_LOW)
    else:
        correction = s * (f - r) - k * _LN2_LOW
    return k * _LN2_HIGH - (correction - f)


def log10(x: float) -> float:
    """`x` must be positive or NaN."""
    if not math.isfinite(x):
        return x
    significand, _, k = _normalize(x)
    if k < 0:
        significand, k = significand / 2, k + 1
    low = k * 3.69423907715893078616e-13 + 4.34294481903251816668e-01 * log(significand)
    return low + k * 3.01029995663611771306e-01


def power(x: float, y: float) -> float:
    if y == 0:
        return 1.0
    if math.isnan(x) or math.isnan(y) or (abs(x) == 1 and math.isinf(y)):
        return math.nan
    if y == 2:
        return x * x
    if x < 0 and math.isfinite(x) and math.isfinite(y) and not y.is_integer():
        return math.nan
    sign = math.copysign(1, x) if y % 2 == 1 else 1.0
    if x == 0:
        return sign * (0.0 if y > 0 else math.inf)
    if abs(y) == 1:
        return x if y > 0 else 1 / x
    if y == 0.5:
        return math.sqrt(abs(x))
    if math.isinf(x) or math.isinf(y) or abs(y * math.log2(abs(x))) > 1100:
        return sign * (1.0 if abs(x) == 1 else math.inf if (abs(x) > 1) == (y > 0) else 0.0)
    high, low = _compute_log2(abs(x))
    y_high = _clear_low_word(y)
    return sign * _compute_exp2(y_high * high, (y - y_high) * high + y * low)


def _compute_log2(x: float) -> tuple[float, float]:
    """As an unevaluated sum of two doubles."""
    x, bits, n = _normalize(x)
    center, offset_high, offset_low = 1.0, 0.0, 0.0
    if bits >= 0xBB67A:
        x, n = x / 2, n + 1
    elif bits > 0x3988E:
        center, offset_high, offset_low = (
            1.5,
            5.84962487220764160156e-01,
            1.35003920212974897128e-08,
        )
    u, v = x - center, 1 / (x + center)
    s = u * v
    s_high = _clear_low_word(s)
    word = (_get_high_word(x) >> 1 | 0x20000000) + 0x80000 + ((center > 1) << 18)
    t_high = _from_high_word(word)
    s_low = v * ((u - s_high * t_high) - s_high * (x - (t_high - center)))
    r = (s * s) * (s * s) * _evaluate_polynomial(_LOG2_COEFFICIENTS, s * s) + s_low * (s_high + s)
    t_high = _clear_low_word(3 + s_high * s_high + r)
    u, v = s_high * t_high, s_low * t_high + (r - ((t_high - 3) - s_high * s_high)) * s
    p_high = _clear_low_word(u + v)
    z_high = 9.61796700954437255859e-01 * p_high
    z_low = -7.02846165095275826516e-09 * p_high + (v - (p_high - u)) * 9.61796693925975554329e-01
    z_low += offset_low
    high = _clear_low_word(z_high + z_low + offset_high + n)
    return high, z_low - (high - n - offset_high - z_high)


def _compute_exp2(high: float, low: float) -> float:
    """2 to the power of `high + low`."""
    total = high + low
    n = int(total + math.copysign(0.5, total)) if _get_high_word(total) > 0x3FE00000 else 0
    high -= n
    t = _clear_low_word(low + high)
    u = t * 6.93147182464599609375e-01
    v = (low - (t - high)) * 6.93147180559945286227e-01 + t * -1.90465429995776804525e-09
    z = u + v
    w = v - (z - u)
    c = z - z * z * _evaluate_polynomial(_EXP_COEFFICIENTS, z * z)
    return _scale(1 - ((z * c / (c - 2) - (w + z * w)) - z), n)
