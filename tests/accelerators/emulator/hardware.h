// Takes the place of the package's hardware.h, so that a generated kernel runs on driver.cc.
#pragma once

#define DEVICE inline
#define TABLE static const int
#define KERNEL void

struct alignas(16) float4 {
  float x, y, z, w;
};

#include "fibre.h"

// Declared here, since parsing the standard headers would take longer than all else.
extern "C" {
float floorf(float), ceilf(float), rintf(float), fabsf(float), sqrtf(float), expf(float),
    expm1f(float), logf(float), log1pf(float), tanhf(float), erff(float), erfcf(float), sinf(float),
    cosf(float), powf(float, float);
}

inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline float infinity() { return __builtin_inff(); }

template <int FLOATS>
void start_copy(float* to, const float* from) {
  queue_copy(to, from, FLOATS);
}

template <int PENDING>
void wait_for_copies() {
  land_copies(PENDING);
}

// Unpacks the arguments as cuLaunchKernel does. Braces evaluate from left to right.
template <class... Arguments>
void call(void (*kernel)(Arguments...), void** arguments) {
  struct InOrder {
    InOrder(void (*kernel)(Arguments...), Arguments... values) { kernel(values...); }
  };
  InOrder{kernel, *static_cast<Arguments*>(*arguments++)...};
}
