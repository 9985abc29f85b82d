#include "backends/gpu/dialects.h"

#include <array>

namespace serried::gpu {
namespace {

// Multiplications and additions must not be contracted into FMAs, or a recomputed value might
// differ from the original. NVRTC has no pragma for that, so its driver passes --fmad=false.

constexpr const char* kCudaText = R"(typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads) void
#define NUMBERS const Numbers numbers
#define FUNCTION __device__ inline
#define GLOBAL
#define RESTRICT __restrict__
#define SHARED __shared__
#define BARRIER() __syncthreads()
#define UNROLL _Pragma("unroll 4")
#define GROUP blockIdx.x
#define THREAD threadIdx.x
#define bits_of_f32 __float_as_uint
#define bits_of_f64 __double_as_longlong
#define f32_of_bits __uint_as_float
#define f64_of_bits __longlong_as_double
)";

constexpr const char* kOpenClText = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
typedef char i8;
typedef uchar u8;
typedef short i16;
typedef ushort u16;
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
typedef float f32;
#define KERNEL(threads) kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define NUMBERS const Numbers numbers
#define FUNCTION static inline
#define GLOBAL global
#define RESTRICT restrict
#define SHARED local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL
#define GROUP get_group_id(0)
#define THREAD get_local_id(0)
#define bits_of_f32 as_uint
#define bits_of_f64 as_long
#define f32_of_bits as_float
#define f64_of_bits as_double
)";

// The coefficients are from tools/fit_polynomials.py.
constexpr const char* kMetalText = R"(#include <metal_stdlib>
#pragma clang fp contract(off)
using namespace metal;
typedef int8_t i8;
typedef uint8_t u8;
typedef int16_t i16;
typedef uint16_t u16;
typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;
typedef uint64_t u64;
typedef float f32;
#define KERNEL(threads) [[max_total_threads_per_threadgroup(threads)]] kernel void
#define NUMBERS constant Numbers& numbers, u32 GROUP [[threadgroup_position_in_grid]], \
                u32 THREAD [[thread_position_in_threadgroup]]
#define FUNCTION inline
#define GLOBAL device
#define RESTRICT
#define SHARED threadgroup
#define BARRIER() threadgroup_barrier(mem_flags::mem_threadgroup)
#define UNROLL
#define bits_of_f32 as_type<u32>
#define f32_of_bits as_type<f32>
// Metal's library lacks these.
inline f32 log1p(f32 x) {
  const f32 sum = 1 + x;
  return sum == 1 || sum == x ? (sum == 1 ? x : log(x)) : log(sum) * (x / (sum - 1));
}
inline f32 expm1(f32 x) {
  const f32 power = exp(x);
  return power == 1 ? x : fabs(x) < 1 ? (power - 1) * (x / log(power)) : power - 1;
}
inline f32 erf(f32 x) {
  const f32 a = fabs(x) > 4 ? 4 : fabs(x);
  return copysign(expm1(a * (-1.12837921f + a * (-0.63661647f + a * (-0.102814406f + a * (
      0.019321704f + a * (-0.00020570029f + a * (-0.0012517576f + a * (0.0003810044f +
      a * -4.0708426e-05f)))))))), x);
}
inline f32 erfc(f32 x) {
  const f32 a = fabs(x) > 11 ? 11 : fabs(x);
  const f32 t = 2 / (2 + a);
  const f32 square = a * a;
  const f32 tail = exp(-square) * t * exp(-1.2654624f + t * (0.9989176f + t * (
      0.38425222f + t * (0.045748394f + t * (-0.030769154f + t * (-0.02123152f + t * (
      -0.7662973f + t * (1.2084695f + t * (-0.7024807f + t * 0.14885332f)))))))) - fma(a, a, -square));
  return x < 0 ? 2 - tail : tail;
}
inline f32 hypot(f32 x, f32 y) {
  const f32 most = fmax(fabs(x), fabs(y));
  if (most == 0 || isinf(most)) return most == 0 ? fabs(x) + fabs(y) : most;
  return most * sqrt(x / most * (x / most) + y / most * (y / most));
}
)";

// Helpers for all dialects. Values of f16 and bf16 are held as their 16 bits, and converted in
// software.
constexpr const char* kCommonText = R"(FUNCTION i64 least(i64 a, i64 b) { return a < b ? a : b; }
FUNCTION i64 greatest(i64 a, i64 b) { return a < b ? b : a; }
FUNCTION u32 rounded_off(u32 bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}
FUNCTION f32 from_bf16(u16 x) { return f32_of_bits((u32)x << 16); }
FUNCTION u16 to_bf16(f32 x) { return (u16)(x != x ? 0x7fc0 : rounded_off(bits_of_f32(x), 16)); }
FUNCTION f32 from_f16(u16 x) {
  const u32 size = x & 0x7fffu;
  const u32 normal = (size << 13) + (size < 0x7c00 ? 112u << 23 : 224u << 23);
  return copysign(size < 0x400 ? (f32)size * 0x1p-24f : f32_of_bits(normal), from_bf16(x));
}
FUNCTION u16 to_f16(f32 x) {
  const u32 subnormal = bits_of_f32(fabs(x) + 0.5f) & 0x7ff;
  const u32 normal = rounded_off(bits_of_f32(fabs(x)) - (112u << 23), 13);
  const u32 size = x != x ? 0x7e00 : fabs(x) < 0x1p-14f ? subnormal : (u32)least(normal, 0x7c00);
  return (u16)(size | bits_of_f32(x) >> 31 << 15);
}
)";

}  // namespace

std::string prelude_of(Dialect dialect) {
  return std::string(std::array{kCudaText, kMetalText, kOpenClText}[static_cast<int>(dialect)]) +
         kCommonText;
}

}  // namespace serried::gpu
