// A compiled network as plain data: its script, its machine code, its packed weights and its ports. It refers
// to no graph or plan, so it can be stored, and it is all that an Executable or a standalone library runs.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "codegen/object_cache.h"
#include "graph/extent.h"
#include "graph_tune/model.h"
#include "runtime/program.h"

namespace graph_tune {

// What a script's kRequire instruction stands for.
struct Requirement {
  std::string message;
  std::vector<std::pair<std::string, uint32_t>>
      symbols;  // the names and registers of those that it depends on
};

using PackedData = std::shared_ptr<const std::byte>;

struct PackedConstant {
  PackedData data;
  size_t bytes = 0;
  bool is_weights = false;  // as its Packing says
  std::string digest;       // its blob_digest(), if anybody has needed that
};

struct Program {
  std::vector<TensorInfo> inputs;  // with -1 for an extent that varies
  std::vector<TensorInfo> outputs;
  // By output: the input that it extends, and whose memory it may therefore have.
  std::map<size_t, size_t> extended_inputs;
  runtime::ProgramSizes sizes;
  std::vector<runtime::Instruction> script;
  std::vector<Requirement> requirements;
  std::vector<ObjectCode> kernels;  // one of runtime/builtins.h has no bytes
  std::vector<PackedConstant> constants;

  // For messages and profiles.
  std::map<int, uint32_t> symbol_registers = {
      {Symbol::kRunNumber, runtime::kRunRegister}};  // by the symbols' numbers
  std::vector<std::string> step_names;
  std::vector<int64_t> step_bytes;  // of their results
  std::vector<int> first_steps;     // phase p runs the steps first_steps[p] to first_steps[p + 1]
  size_t live_bytes = 0;            // the most of the arena that is in use at once
};

}  // namespace graph_tune
