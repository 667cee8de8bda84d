// Runs a thread one instruction at a time, with x86's trap flag. On other processors it does
// nothing.

#ifndef TFOPS_PROBE_STEPPING_H_
#define TFOPS_PROBE_STEPPING_H_

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <cerrno>
#include <initializer_list>

#include "instructions.h"

namespace tfops::probe {

class Stepper {
 public:
  // These run in a signal handler, on the stepped thread. Stepping ends when Before returns false.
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

// Other system calls may block SIGTRAP or copy the flag to a new thread, and the next trap would be
// fatal.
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
    const Instruction next = Decode(registers);
    const bool safe = !next.is_system_call || CanStepThrough(registers[REG_RAX]);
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
