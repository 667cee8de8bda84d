// Running a thread one instruction at a time, with x86's trap flag. Elsewhere it does nothing.

#ifndef TFOPS_PROBE_STEPPING_H_
#define TFOPS_PROBE_STEPPING_H_

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <cerrno>
#include <cstring>
#include <initializer_list>

namespace tfops::probe {

enum class Instruction { kPlain, kAtomic, kSystemCall };

class Stepper {
 public:
  // These run in a signal handler, on the stepped thread. Stepping ends when Before says false.
  virtual bool Before(Instruction next) = 0;
  virtual void Ended() {}

  void Start();
  static void Stop();

 private:
  static void OnTrap(int, siginfo_t*, void* context);

  __attribute__((tls_model("initial-exec"))) static inline thread_local Stepper* volatile current_;
};

inline void Stepper::Stop() {
  Stepper* stepper = current_;
  current_ = nullptr;
  if (stepper) stepper->Ended();
}

#ifdef __x86_64__

inline Instruction Classify(const unsigned char* code) {
  constexpr unsigned char kLock = 0xF0;
  const auto is_prefix = [](unsigned char byte) {
    return (byte & 0xF0) == 0x40 ||
           std::memchr("\x66\x67\xF2\xF3\x2E\x3E\x26\x36\x64\x65", byte, 10);
  };
  while (is_prefix(*code)) ++code;
  const bool exchanges_with_memory = (code[0] & 0xFE) == 0x86 && code[1] >> 6 != 3;
  if (code[0] == kLock || exchanges_with_memory) return Instruction::kAtomic;
  return code[0] == 0x0F && code[1] == 0x05 ? Instruction::kSystemCall : Instruction::kPlain;
}

// Others may block SIGTRAP or copy the flag to a new thread, and the next trap would be fatal.
inline bool CanStepThrough(long system_call) {
  for (long safe : {SYS_futex, SYS_sched_yield, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_madvise}) {
    if (system_call == safe) return true;
  }
  return false;
}

inline void Stepper::OnTrap(int, siginfo_t*, void* context) {
  constexpr greg_t kTrapFlag = 0x100;
  const int saved_errno = errno;
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (Stepper* stepper = current_) {
    const Instruction next = Classify(reinterpret_cast<unsigned char*>(registers[REG_RIP]));
    const bool safe = next != Instruction::kSystemCall || CanStepThrough(registers[REG_RAX]);
    if (!safe || !stepper->Before(next)) Stop();
  }
  registers[REG_EFL] = current_ ? registers[REG_EFL] | kTrapFlag : registers[REG_EFL] & ~kTrapFlag;
  errno = saved_errno;
}

inline void Stepper::Start() {
  struct sigaction action = {};
  action.sa_sigaction = OnTrap;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(SIGTRAP, &action, nullptr);
  current_ = this;
  __asm__ volatile("int3" ::: "memory");
}

#else

inline void Stepper::Start() {}

#endif

}  // namespace tfops::probe

#endif  // TFOPS_PROBE_STEPPING_H_
