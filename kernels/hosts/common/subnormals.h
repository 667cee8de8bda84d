// TensorFlow's threads read subnormal numbers as zero. Other hosts must do the same to give the
// same bits, and must leave the runtime's threads as they found them.

#pragma once

#include <cstdint>

#pragma GCC visibility push(hidden)
namespace tfops::internal {

class ScopedSubnormalMode {
 public:
  explicit ScopedSubnormalMode(bool keeps_subnormals)
      : earlier_(Read()), wanted_(keeps_subnormals ? earlier_ & ~kFlush : earlier_ | kFlush) {
    if (wanted_ != earlier_) Write(wanted_);
  }
  ~ScopedSubnormalMode() {
    if (wanted_ != earlier_) Write(earlier_);
  }
  ScopedSubnormalMode(const ScopedSubnormalMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlush = 0x8040;  // The bits FTZ and DAZ of the register MXCSR.
  static uint64_t Read() { return __builtin_ia32_stmxcsr(); }
  static void Write(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlush = 1 << 24;  // The bit FZ of the register FPCR.
  static uint64_t Read() {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr uint64_t kFlush = 0;
  static uint64_t Read() { return 0; }
  static void Write(uint64_t) {}
#endif

  const uint64_t earlier_, wanted_;
};

}  // namespace tfops::internal
#pragma GCC visibility pop
