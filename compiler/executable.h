// A program, linked into this process and ready to run.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "codegen/loader.h"
#include "compiler/assembly.h"
#include "graph/symbols.h"
#include "runtime/context.h"

namespace graph_tune {

// Throws InputError unless the tensor can be that input.
void check_type(const TensorInfo& port, const TensorType& given);

struct RunOptions {
  int64_t number = 0;  // seeds the random operators
  // Asked now and then inside loops. Once it returns true, the run throws Interrupted.
  std::function<bool()> cancelled;
  // Gives an output its memory, in place of a new tensor's.
  std::function<Tensor(size_t output, TensorType type)> allocate;
  int64_t* phase_ns = nullptr;  // as a Request has it
};

// Any number of threads may run it at once, each in memory of its own. They hold a ForkGuard if another may
// fork.
class Executable {
 public:
  // The host must be able to run the code. Without `code`, it loads the program's objects. Where the
  // program's weights are null, rebase_weights() must come before the first run.
  Executable(Program program, std::shared_ptr<runtime::ThreadPool> pool, LoadedCode code = {});
  // For a compiled library, which serves requests in a context of its own, one at a time. The program only
  // describes it.
  using Library = std::function<void(const runtime::Request&)>;
  Executable(Program program, Library library) : program_(std::move(program)), library_(std::move(library)) {}

  // Row-major buffers in the plan's order, unchecked. `shapes` is of the inputs, unless they are fixed.
  // Throws InputError on an index out of range, or shapes that the network cannot take.
  void run(std::span<const void* const> inputs = {}, std::span<void* const> outputs = {},
           std::span<const int64_t* const> shapes = {}, int64_t number = 0);
  // Checks the inputs' types too.
  std::vector<Tensor> evaluate(std::span<const Tensor> inputs, const RunOptions& options = {});
  // The median nanoseconds of each of the plan's steps over `repeat` runs. Steps that share a phase divide
  // its time by their bytes.
  std::vector<double> profile(std::span<const Tensor> inputs, int repeat);

  // The is_weights packings laid end to end: their size, and a move to other memory of that
  // size, aligned to 64 bytes. Not during a run.
  size_t weights_bytes() const;
  void rebase_weights(const std::byte* memory);

  runtime::ThreadPool& pool() { return *pool_; }
  const Program& program() const { return program_; }
  // Of one run, as far as the shapes so far have made it grow.
  size_t working_bytes() const;
  // Returns the value that each symbol had at the end of the latest run.
  SymbolValues symbol_values() const;

 private:
  void serve(const runtime::Request& request);
  void add_context(std::list<runtime::Context>& contexts);

  Program program_;
  Library library_;
  std::shared_ptr<runtime::ThreadPool> pool_;
  LoadedCode code_;
  std::vector<runtime::Kernel> kernels_;
  std::vector<const void*> addresses_;  // of the constants
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
  std::list<runtime::Context> idle_;  // the latest to run comes first
};

// All the way from a plan.
inline Executable compile_plan(const Plan& plan, const Target& target,
                               std::shared_ptr<runtime::ThreadPool> pool, const Pack& pack = {}) {
  return {make_program(assemble(plan, target), pack), std::move(pool)};
}

}  // namespace graph_tune
