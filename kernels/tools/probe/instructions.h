// Decodes just enough of an x86-64 instruction for single-stepping.

#ifndef TFOPS_PROBE_INSTRUCTIONS_H_
#define TFOPS_PROBE_INSTRUCTIONS_H_

#include <ucontext.h>

#include <cstdint>
#include <cstring>

namespace tfops::probe {

struct Instruction {
  bool is_atomic = false, is_system_call = false;
  // Memory that the instruction both reads and writes without being atomic, as `++count` often
  // does.
  void* updated = nullptr;
  int updated_bytes = 0;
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

#endif

}  // namespace tfops::probe

#endif  // TFOPS_PROBE_INSTRUCTIONS_H_
