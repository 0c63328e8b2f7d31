// A network as constant data. It holds no address but those of its kernels and constants, so it can be built
// in memory or written out as the source of a library.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/kernel.h"
#include "runtime/script.h"

namespace graph_tune::runtime {

// The numbers into a kernel's `bases`. The inputs start at kFirstPortBase. The outputs follow them, then the
// blocks, and then the constants.
constexpr uint32_t kScratchBase = 0;
constexpr uint32_t kArenaBase = 1;
constexpr uint32_t kFirstPortBase = 2;

// Buffers of a fixed size lie in the arena. The others take turns in blocks, which grow as they must.
struct ProgramSizes {
  uint32_t instructions = 0;
  uint32_t registers = kRunRegister + 1;
  uint32_t segments = 0;
  uint32_t inputs = 0;
  uint32_t outputs = 0;
  uint32_t blocks = 0;
  uint32_t constants = 0;
  size_t arena_bytes = 0;
  bool is_fixed = true;          // no extent varies, and nothing branches
  bool keeps_denormals = false;  // since the model has one as a guard against zero

  uint32_t output_base(uint32_t output) const { return kFirstPortBase + inputs + output; }
  uint32_t block_base(uint32_t block) const { return output_base(outputs) + block; }
  uint32_t constant_base(uint32_t constant) const { return block_base(blocks) + constant; }
};

struct Program : ProgramSizes {
  const Instruction* script = nullptr;
  const Kernel* kernels = nullptr;
  const void* const* constant_data = nullptr;
};

}  // namespace graph_tune::runtime
