// CUDA's built-ins as C++, around the kernel in the file TEXT.

#define IF_DOUBLE(...) __VA_ARGS__
#include "common.inc"

UNARY(expm1) UNARY(log1p) UNARY(erf) UNARY(erfc) BINARY(hypot)

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float(x))
#define __uint_as_float(x) __builtin_bit_cast(float, unsigned(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, double(x))

static struct { unsigned x; } blockIdx, threadIdx;

inline void __syncthreads() {
  const unsigned own = threadIdx.x;
  wait_for_group();
  threadIdx.x = own;
}

#include TEXT

extern "C" void entry(void* const* buffers, const Numbers* numbers, unsigned group, unsigned thread,
                      void (*barrier)()) {
  wait_for_group = barrier;
  blockIdx.x = group;
  threadIdx.x = thread;
  call<count_parameters(run) - 1>(run, buffers, *numbers);
}
