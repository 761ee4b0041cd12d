// Transcendental functions on vectors. NaN and infinity behave as in the C library.
//
// Polynomials that are not plain Taylor series are fitted over the stated range.
#pragma once

#include "vector.h"

namespace lstm_jax::INSTRUCTION_SET {

constexpr float kInfinity = __builtin_inff(), kNaN = __builtin_nanf("");
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;
// Adding this rounds to an integer, and leaves it in the low bits of the sum.
constexpr float kRounder = 1.5f * (1 << 23);

ALWAYS_INLINE Vec polynomial(Vec, float last) { return splat(last); }

template <typename... Rest>
ALWAYS_INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  return polynomial(x, rest...) * x + first;
}

ALWAYS_INLINE Vec abs(Vec x) { return Vec(Bits(x) & 0x7fffffffu); }
ALWAYS_INLINE Vec maximum(Vec a, Vec b) { return (a > b) | (a != a) ? a : b; }
ALWAYS_INLINE Vec minimum(Vec a, Vec b) { return (a < b) | (a != a) ? a : b; }

// Lets NaN through.
ALWAYS_INLINE Vec clamp(Vec x, float low, float high) {
#ifdef __AVX512F__
  return _mm512_maskz_min_ps(0xffff, splat(high), _mm512_maskz_max_ps(0xffff, splat(low), x));
#elif defined(__AVX2__)
  return _mm256_min_ps(splat(high), _mm256_max_ps(splat(low), x));
#else
  x = splat(low) > x ? splat(low) : x;
  return splat(high) < x ? splat(high) : x;
#endif
}

// exp(x) = 2^n (1 + excess), with n in the low bits of `exponent`.
struct Reduced {
  Bits exponent;
  Vec excess;
};

ALWAYS_INLINE Reduced reduce_exp(Vec x) {
  const Vec shifted = x * 1.44269504f + kRounder, n = shifted - kRounder;
  const Vec r = x - n * kLn2High - n * kLn2Low;  // |r| ≤ ln(2) / 2
  const Vec rest = polynomial(r, 0.5f, 0.16666577f, 0.0416665546f, 0.00836317763f, 0.00139261818f);
  return {Bits(shifted), r + r * r * rest};
}

ALWAYS_INLINE Vec power_of_two(Bits exponent) { return Vec((exponent << 23) + (127u << 23)); }

ALWAYS_INLINE Vec exp(Vec x) {
  const auto [exponent, excess] = reduce_exp(clamp(x, -104, 89));
  // Two factors, since 2^n alone leaves the range of floats at both ends.
  const Bits half = exponent >> 1;
  return (1 + excess) * power_of_two(half) * power_of_two(exponent - half);
}

// For |x| ≤ 87.
ALWAYS_INLINE Vec bounded_expm1(Vec x) {
  const auto [exponent, excess] = reduce_exp(x);
  const Vec scale = power_of_two(exponent);
  return scale * excess + (scale - 1);
}

ALWAYS_INLINE Vec expm1(Vec x) { return x > 80 ? exp(x) : bounded_expm1(clamp(x, -80, 80)); }

// The gates' two functions are most of a step's elementwise work, and so have a shorter reduction:
// exp(factor x) = power (1 + r slope), where the power of two may be infinite but not zero.
struct GateExp {
  Vec power, r, slope;
};

ALWAYS_INLINE GateExp gate_exp(Vec x, float factor) {
  constexpr float kBiased = kRounder + 127;
  const Vec shifted = x * (factor * 1.44269504f) + kBiased, n = shifted - kBiased;
#if defined(__FMA__) || defined(__aarch64__)
  const Vec r = x - n * (0.693147182f / factor);
#else
  const Vec r = x - n * (kLn2High / factor) - n * (kLn2Low / factor);
#endif
  const float f = factor, f2 = f * f;
  return {Vec(Bits(shifted) << 23), r,
          polynomial(r, f, 0.499993809f * f2, 0.166664791f * f2 * f, 0.041874866f * f2 * f2,
                     0.00837282998f * f2 * f2 * f)};
}

ALWAYS_INLINE Vec logistic(Vec x) {
  // At the lower end the power of two is infinite, and the result exactly zero.
  const auto [power, r, slope] = gate_exp(clamp(x, -88.8f, 87), -1);
  return 1 / ((1 + r * slope) * power + 1);
}

ALWAYS_INLINE Vec tanh(Vec x) {
  const auto [power, r, slope] = gate_exp(clamp(x, -10, 10), 2);
  const Vec grown = power * r * slope + (power - 1);
  return grown / (grown + 2);
}

ALWAYS_INLINE Vec log(Vec x) {
  // x = 2^n m with m in [√½, √2), and log m = 2 artanh((m - 1) / (m + 1)).
  const Ints n = Ints(Bits(x) - 0x3f3504f3u) >> 23;
  const Vec m = Vec(Bits(x) - (Bits(n) << 23)), s = (m - 1) / (m + 1);
  const Vec log_m = s * polynomial(s * s, 2.f, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9);
  const Vec count = __builtin_convertvector(n, Vec);
  const Vec regular = log_m + count * kLn2Low + count * kLn2High;
  const Vec special = x == 0 ? splat(-kInfinity) : x < 0 ? splat(kNaN) : x;
  return (x > 0) & (x < kInfinity) ? regular : special;
}

ALWAYS_INLINE Vec log1p(Vec x) {
  const Vec sum = 1 + x, lost = (x - (sum - 1)) / sum;
  return log(sum) + ((sum > 0) & (sum < kInfinity) ? lost : Vec{});
}

ALWAYS_INLINE Vec erfc(Vec x) {
  const Vec size = clamp(abs(x), 0, 10), t = 2 / (2 + size);  // t in [1/6, 1]
  const Vec tail =
      exp(-size * size) * t *
      polynomial(t, 0.282054279f, 0.283085705f, 0.236490649f, 0.236769415f, -0.134083587f,
                 0.493722973f, -0.763676982f, 0.503703759f, -0.156832684f, 0.018766468f);
  return x < 0 ? 2 - tail : tail;
}

ALWAYS_INLINE Vec erf(Vec x) {
  const Vec near_zero =
      x * polynomial(x * x, 1.12837917f, -0.376126267f, 0.112835947f, -0.026854212f, 0.00518908742f,
                     -0.00080168643f, 7.87587509e-05f);
  return abs(x) < 1 ? near_zero : 1 - erfc(x);
}

// Recomputes the `rare` lanes, if any, one by one.
template <typename Function>
ALWAYS_INLINE Vec patched(Vec result, Ints rare, Function of_lane) {
  int32_t any = 0;
  for (int lane = 0; lane < kLanes; ++lane) any |= rare[lane];
  for (int lane = 0; any && lane < kLanes; ++lane) {
    if (rare[lane]) result[lane] = of_lane(lane);
  }
  return result;
}

// sin(x + quarters π/2), for |x| < 4096: there, n times each part of π/2 is exact.
ALWAYS_INLINE Vec bounded_sin(Vec x, uint32_t quarters) {
  const Vec shifted = x * 0.636619772f + kRounder, n = shifted - kRounder;
  const Vec r = x - n * 1.5703125f - n * 4.837512970e-4f - n * 7.549789949e-8f, r2 = r * r;
  const Vec sine = r * polynomial(r2, 1.f, -1.f / 6, 1.f / 120, -1.f / 5040, 1.f / 362880);
  const Vec cosine = polynomial(r2, 1.f, -1.f / 2, 1.f / 24, -1.f / 720, 1.f / 40320);
  const Bits quadrant = Bits(shifted) + quarters;
  return Vec(Bits((quadrant & 1) != 0 ? cosine : sine) ^ ((quadrant & 2) << 30));
}

ALWAYS_INLINE Vec sin(Vec x) {
  return patched(bounded_sin(x, 0), abs(x) >= 4096, [&](int i) { return __builtin_sinf(x[i]); });
}

ALWAYS_INLINE Vec cos(Vec x) {
  return patched(bounded_sin(x, 1), abs(x) >= 4096, [&](int i) { return __builtin_cosf(x[i]); });
}

ALWAYS_INLINE Vec pow(Vec x, Vec y) {
  const Vec logarithm = y * log(x);
  // The rounding error of the logarithm grows with it; zero and negative bases end up here too.
  return patched(exp(logarithm), ~(abs(logarithm) < 16),
                 [&](int i) { return __builtin_powf(x[i], y[i]); });
}

}  // namespace lstm_jax::INSTRUCTION_SET
