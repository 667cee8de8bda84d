#ifndef TFOPS_INTERNAL_ATTRIBUTES_H_
#define TFOPS_INTERNAL_ATTRIBUTES_H_

// Every function in these headers is either hidden or always inlined, so a library exports none of
// them, and libraries built with different versions of the headers can share a process.
#define TFOPS_HIDDEN __attribute__((visibility("hidden")))
#define TFOPS_INLINE inline __attribute__((always_inline))

// For code that runs once, when the library is loaded. Optimising it would only slow down builds.
#ifdef __clang__
#define TFOPS_AT_LOAD __attribute__((noinline, optnone))
#else
#define TFOPS_AT_LOAD __attribute__((noinline, optimize("O0")))
#endif

// Whether the compiler is working out a constant, as for `constexpr T kHalf = T(1) / 2`.
#if defined(__clang__) || __GNUC__ >= 9
#define TFOPS_IS_CONSTANT __builtin_is_constant_evaluated()
#else
#define TFOPS_IS_CONSTANT false
#endif

// Lets a function be called on a GPU too, where nvcc compiles it.
#ifdef __CUDACC__
#define TFOPS_HOST_DEVICE __host__ __device__
#else
#define TFOPS_HOST_DEVICE
#endif
#define TFOPS_ANYWHERE TFOPS_HOST_DEVICE TFOPS_INLINE

#endif  // TFOPS_INTERNAL_ATTRIBUTES_H_
