// No header of the C library is included, so that a kernel gets only what its dialect has.

#define UNARY(name) \
  inline float name(float x) { return __builtin_##name##f(x); } \
  IF_DOUBLE(inline double name(double x) { return __builtin_##name(x); })
#define BINARY(name) \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  IF_DOUBLE(inline double name(double x, double y) { return __builtin_##name(x, y); })

UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(sqrt)
UNARY(exp) UNARY(exp2) UNARY(log) UNARY(log2) UNARY(log10)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(copysign) BINARY(fmod) BINARY(fmax) BINARY(atan2) BINARY(pow)
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline bool isinf(float x) { return __builtin_isinf(x); }
inline bool isfinite(float x) { return __builtin_isfinite(x); }

static void (*wait_for_group)();

struct AnyPointer {
  void* pointer;
  template <class T>
  operator T*() const { return static_cast<T*>(pointer); }
};

// Passes the buffers one by one, and then the rest.
template <int Count, class Kernel, class... Passed>
void call(Kernel kernel, void* const* buffers, Passed... passed) {
  if constexpr (Count == 0) {
    kernel(passed...);
  } else {
    call<Count - 1>(kernel, buffers, AnyPointer{buffers[Count - 1]}, passed...);
  }
}

template <class... Parameters>
constexpr int count_parameters(void (*)(Parameters...)) { return sizeof...(Parameters); }
