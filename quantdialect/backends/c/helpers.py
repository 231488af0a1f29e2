"""The C functions that expressions may call, where C99 has none that is exact everywhere."""

import re
from collections.abc import Iterable

_FOR_BOTH_FLOATS = """
static inline REAL of_bits@(WORD bits) {
  REAL x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

static inline WORD bits_of@(REAL x) {
  WORD bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline REAL max_number@(REAL a, REAL b) { return a > b || b != b ? a : b; }

static inline REAL min_number@(REAL a, REAL b) { return a < b || b != b ? a : b; }

/* A NaN wins, and 0 is above -0. */
static inline REAL maximum@(REAL a, REAL b) {
  if (a == b) return of_bits@(bits_of@(a) & bits_of@(b));
  return a > b || a != a ? a : b;
}

/* From WHOLE up, every value is a whole number, so the sum rounds. */
static inline REAL round_to_even@(REAL x) {
  const REAL size = fabs@(x), shifted = size + WHOLE@, whole = shifted - WHOLE@;
  return copysign@(size < WHOLE@ ? whole : size, x);
}
"""

_OTHERS = """
static inline int32_t bit_length(uint64_t x) {
  int32_t length = 0;
  for (; x; x >>= 1) length++;
  return length;
}

static inline int32_t count_ones(uint64_t x) {
  int32_t count = 0;
  for (; x; x >>= 1) count += (int32_t)(x & 1);
  return count;
}

static inline uint64_t integer_power(int64_t base, int64_t exponent) {
  uint64_t result = 1, square = (uint64_t)base;
  if (exponent < 0 && base != 1 && base != -1) return 0;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
    if (bits & 1) result *= square;
  return result;
}

/* An inexact sum gets an odd last bit, so that rounding it again gives what rounding once would. */
static inline double sum_to_odd(double a, double b) {
  const double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
  const uint64_t bits = bits_of(sum);
  if (!(error < 0 || error > 0) || (bits & 1)) return sum;
  return of_bits((error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

/* The fused multiply-add of small C libraries rounds twice. */
static inline float multiply_addf(float a, float b, float c) {
#ifdef __FP_FAST_FMAF
  return __builtin_fmaf(a, b, c);
#else
  return (float)sum_to_odd((double)a * b, c);
#endif
}

static inline double multiply_add(double a, double b, double c) { return fma(a, b, c); }

/* For Helium, Clang folds such a factor into a conversion, and may encode the wrong power. */
static inline float power_of_two(float x) {
#if defined __clang__ && defined __ARM_FEATURE_MVE
  __asm__("" : "+r"(x));
#endif
  return x;
}

static inline float float_of_half(uint32_t half) {
  const uint32_t sign = (half & 0x8000) << 16, size = half & 0x7FFF;
  const float least = power_of_two(1.0f / 16777216);
  if (size < 0x400) return of_bitsf(sign | bits_off((float)size * least));
  return of_bitsf(sign | ((size << 13) + (size < 0x7C00 ? 0x38000000u : 0x70000000u)));
}

/* The bits of the nearest value of a small float type. The last five arguments are its codes. */
static inline int32_t narrow_float(double x, int fraction_bits, int least_exponent, int32_t sign,
                                   int32_t largest, int32_t overflow, int32_t not_a_number,
                                   int32_t minus_zero) {
  const uint64_t bits = bits_of(x), one = (uint64_t)1 << 52, digits = (bits & (one - 1)) | one;
  const int above = (int)((bits >> 52) & 0x7FF) - 1023 - least_exponent;
  const int dropped = 52 - fraction_bits - (above < 0 ? above : 0);
  int32_t code = above < 0 ? 0 : above << fraction_bits;
  if (x != x) return not_a_number;
  if (dropped < 54) {
    const uint64_t below_half = ((uint64_t)1 << (dropped - 1)) - 1;
    code += (int32_t)((digits + below_half + ((digits >> dropped) & 1)) >> dropped);
  }
  if (code > largest) code = overflow;
  return !(bits >> 63) ? code : code ? code | sign : minus_zero;
}
"""

_CALLED = re.compile(r"(\w+)\(")


def _specialized(real: str, word: str, suffix: str, digits: int) -> str:
    text = _FOR_BOTH_FLOATS.replace("REAL", real).replace("WORD", word).replace("@", suffix)
    return text.replace("WHOLE", f"{2.0**digits:.1f}")


def helpers_for(templates: Iterable[str], more: str, qualifiers: str) -> list[str]:
    """
    Of these definitions and `more`, those that the texts need, each after its own needs.
    `qualifiers` take the place of `static inline`.
    """
    floats = _specialized("float", "uint32_t", "f", 23) + _specialized("double", "uint64_t", "", 52)
    called = {name for template in templates for name in _CALLED.findall(template)}
    needed: list[str] = []
    for definition in reversed((floats + _OTHERS + more).strip().split("\n\n")):
        name, *callees = _CALLED.findall(definition)
        if name in called:
            called.update(callees)
            needed.insert(0, definition.replace("static inline", qualifiers))
    return needed
