// A program, linked into this process and ready to run.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "codegen/loader.h"
#include "compiler/make_program.h"
#include "runtime/thread_pool.h"

namespace graph_tune {

// Throws InputError unless the tensor can be that input.
void check_type(const TensorInfo& port, const TensorType& given);

struct RunOptions {
  int64_t number = 0;  // seeds the random operators
  // Asked now and then inside loops. Once it returns true, the run throws Interrupted.
  std::function<bool()> cancelled;
  // Gives an output its memory, in place of a new tensor's.
  std::function<Tensor(size_t output, TensorType type)> allocate;
};

// Any number of threads may run it at once, each in memory of its own.
class Executable {
 public:
  // The host must be able to run the code. Without `code`, it loads the program's objects. Where the
  // program's weights are null, rebase_weights() must come before the first run.
  Executable(Program program, std::shared_ptr<runtime::ThreadPool> pool, LoadedCode code = {});
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

  // Row-major buffers in the plan's order, unchecked. `shapes` is of the inputs, unless they are fixed.
  // Throws
  // InputError on an index out of range, or shapes that the network cannot take.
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

  int threads() const;
  runtime::ThreadPool& pool();
  const Program& program() const;
  // Of one run, as far as the shapes so far have made it grow.
  size_t working_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// All the way from a plan.
inline Executable compile_plan(const Plan& plan, const Target& target,
                               std::shared_ptr<runtime::ThreadPool> pool, const Pack& pack = {}) {
  return {make_program(assemble(plan, target), pack), std::move(pool)};
}

}  // namespace graph_tune
