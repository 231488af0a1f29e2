"""C text that keeps compiler flags and processor modes from changing floats unnoticed."""

from quantdialect.backends.c.firmware.options import IN_CODE

FLOAT_REFUSALS = """\
/* Every float operation must round as it is written. */
#ifdef __FAST_MATH__
#error "-ffast-math would change the results"
#elif defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error "-funsafe-math-optimizations, or a part of it, would change the results"
#elif defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "-ffinite-math-only would change the results"
#elif defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ && __FLT_EVAL_METHOD__ != 16
#error "excess precision would change the results; on x86, use -msse2 -mfpmath=sse"
#endif"""

FLOAT_PREAMBLE = f"""\
{FLOAT_REFUSALS}
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif

/* Short doubles, as with -fsingle-precision-constant, would change the results. */
typedef char doubles_must_have_64_bits[sizeof(1.0) == 8 ? 1 : -1];

#include <math.h>
#include <string.h>"""

FLOAT_PROBE = """\
PLACED
static int has_bits(float x, uint32_t expected) {
  volatile float opaque = x;
  const float seen = opaque;
  uint32_t bits;
  memcpy(&bits, &seen, sizeof bits);
  return bits == expected;
}

/* Not every flag has a macro, and the program that calls us sets the processor's modes. */
PLACED NOINLINE
static int floats_are_exact(void) {
  volatile float zero = 0, one = 1, five = 5, least_normal = 1.17549435e-38f;
  volatile float subnormal = 1e-40f, above_one = 1.000244140625f;
  volatile union { uint32_t bits; float value; } not_a_number = {0x7FC00000}, huge = {0x7F800000};
  const float unordered = not_a_number.value;
  return has_bits(above_one * above_one - one, 0x3A000000)          /* Not fused. */
         && has_bits(above_one + 8388608.0f - 8388608.0f, 0x3F800000) /* Not regrouped. */
         && has_bits(five / 3, 0x3FD55555)                  /* No reciprocal, no rounding up. */
         && has_bits(one / five, 0x3E4CCCCD)                /* No rounding down. */
         && has_bits(least_normal * 0.5f, 0x00400000)       /* No subnormal is flushed... */
         && has_bits(subnormal * 16777216, 0x090B6100)      /* ...or read as zero. */
         && has_bits(-zero + 0.0f, 0)                       /* Zeros have signs. */
         && unordered != unordered && isinf(huge.value);
}""".replace("PLACED", IN_CODE)

FLOAT_COMPLAINT = (
    "floats do not follow IEEE 754. Compile and link without -ffast-math, -ffp-contract=fast\n"
    " *      and the like, round to nearest, and keep subnormal numbers"
)
