// A plan, ready to run in this process. compile_plan() is the usual way to one; a runner that is sent its
// objects takes the stages one by one: assemble(), load_objects() or load_libraries(), then the constructor.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "codegen/loader.h"
#include "compiler/assembly.h"
#include "compiler/constants.h"
#include "runtime/context.h"
#include "runtime/thread_pool.h"

namespace graph_tune {

struct ExecutableOptions {
  int threads = 1;
  // Takes the place of `threads`.
  std::shared_ptr<runtime::ThreadPool> pool;
  // Stands in for pack_constants(), as PackingCache::pack does.
  std::function<std::vector<PackedData>(std::span<const Constant>, int threads)> pack;
  // Leaves the is_weights packings out: rebase_weights() must then come before the first run.
  bool skip_weights = false;
};

struct RunOptions {
  int64_t number = 0;  // seeds the random operators
  // Asked now and then inside loops. Once it returns true, the run throws Interrupted.
  std::function<bool()> cancelled;
  // Gives an output its memory, in place of a new tensor's.
  std::function<Tensor(size_t output, TensorType type)> allocate;
};

// Holds on to neither the plan nor its unpacked weights. Any number of threads may run it at once, each in
// memory of its own.
class Executable {
 public:
  Executable(const Plan& plan, Assembly assembly, LoadedCode code, const ExecutableOptions& options);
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
  // size, aligned to 64 bytes. Null moves them back. Not during a run.
  size_t weights_bytes() const;

  void rebase_weights(const std::byte* memory);

  int threads() const;
  runtime::ThreadPool& pool();
  const Assembly& assembly() const;  // without its constants
  const ArenaPlan& arena() const;
  size_t constant_bytes() const;
  // Of one run, as far as the shapes so far have made it grow.
  size_t working_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Generates what shared_object_cache() lacks, on all cores. The host must be able to run the target's code.
Executable compile_plan(const Plan& plan, const Target& target, const ExecutableOptions& options = {});

}  // namespace graph_tune
