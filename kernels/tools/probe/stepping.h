// Runs a thread one instruction at a time, with x86's trap flag. On other processors it does
// nothing.

#pragma once

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <initializer_list>

namespace tfops::probe {

struct Instruction {
  bool is_atomic = false, is_system_call = false;
  // Memory that the instruction both reads and writes without being atomic, as `++count` often
  // does.
  void* updated = nullptr;
  int updated_bytes = 0;
};

class Stepper {
 public:
  // These run in a signal handler, on the stepped thread. Stepping ends when Before returns false.
  virtual bool Before(Instruction next) = 0;
  virtual void Ended() {}

  void Start();
  static void Stop() {
    Stepper* stepper = current_;
    current_ = nullptr;
    if (stepper) stepper->Ended();
  }

 private:
  static void OnTrap(int, siginfo_t*, void* context);

  __attribute__((tls_model("initial-exec"))) static inline thread_local Stepper* volatile current_;
};

#ifdef __x86_64__

// `code` is at a ModRM byte that names memory. `rex` is 0 if there is no such prefix.
inline void* AddressOf(const unsigned char* code, int rex, int immediate_bytes,
                       const greg_t* registers) {
  static constexpr int kRegisters[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                       REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                       REG_R12, REG_R13, REG_R14, REG_R15};
  const int mode = *code >> 6;
  const bool has_index_byte = (*code & 7) == 4;
  code += has_index_byte;
  const int base = *code & 7, index = (*code >> 3 & 7) | (rex & 2) << 2, scale = *code >> 6;
  const bool has_base = mode != 0 || base != 5;
  ++code;

  int32_t displacement = mode == 1 ? static_cast<int8_t>(*code) : 0;
  if (mode == 2 || !has_base) std::memcpy(&displacement, code, sizeof displacement);
  uint64_t address = static_cast<int64_t>(displacement);
  if (has_base) address += registers[kRegisters[base | (rex & 1) << 3]];
  if (has_index_byte && index != 4) address += uint64_t(registers[kRegisters[index]]) << scale;
  if (!has_base && !has_index_byte) {  // Relative to the next instruction.
    address += reinterpret_cast<uint64_t>(code) + sizeof displacement + immediate_bytes;
  }
  return reinterpret_cast<void*>(address);
}

// Decodes just enough of the next instruction.
inline Instruction Decode(const greg_t* registers) {
  constexpr unsigned char kLock = 0xF0, kShortOperand = 0x66;
  const auto* code = reinterpret_cast<const unsigned char*>(registers[REG_RIP]);
  bool is_short = false, has_rare_prefix = false;
  for (; std::memchr("\x66\x67\xF2\xF3\x2E\x3E\x26\x36\x64\x65", *code, 10); ++code) {
    (*code == kShortOperand ? is_short : has_rare_prefix) = true;
  }
  const int rex = (*code & 0xF0) == 0x40 ? *code++ : 0;
  const int opcode = *code++;

  Instruction instruction;
  instruction.is_system_call = opcode == 0x0F && *code == 0x05;
  instruction.is_atomic = opcode == kLock || ((opcode & 0xFE) == 0x86 && *code >> 6 != 3);
  // Arithmetic with a register or a constant (but not comparison), and inc and dec.
  const bool has_constant = opcode == 0x80 || opcode == 0x81 || opcode == 0x83;
  const bool updates = ((opcode & 0xC6) == 0 && opcode < 0x38) ||
                       (has_constant && (*code >> 3 & 7) != 7) ||
                       (opcode >= 0xFE && (*code >> 3 & 7) < 2);
  if (updates && *code >> 6 != 3 && !has_rare_prefix) {
    const int bytes = !(opcode & 1) ? 1 : rex & 8 ? 8 : is_short ? 2 : 4;
    const int immediate_bytes = opcode == 0x81 ? (bytes == 2 ? 2 : 4) : has_constant;
    instruction.updated = AddressOf(code, rex, immediate_bytes, registers);
    instruction.updated_bytes = bytes;
  }
  return instruction;
}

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
