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

namespace graph_tune {

struct ExecutableOptions {
  int threads = 1;
  // Takes the place of `threads`. Executables that share a pool must not run at once.
  std::shared_ptr<runtime::ThreadPool> pool;
  // Stands in for pack_constants(), as PackingCache::pack does. It may be called during any run.
  std::function<std::vector<PackedData>(std::span<const Constant>, int threads)> pack;
  // Leaves the is_weights packings out: rebase_weights() must then come before the first run.
  bool skip_weights = false;
};

// Holds on to neither the plan nor its unpacked weights, but for those of the detours, which are compiled and
// packed when a run first takes them. One run at a time.
class Executable {
 public:
  Executable(const Plan& plan, Assembly assembly, LoadedCode code, const ExecutableOptions& options);
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

  // Row-major buffers in the plan's order, unchecked. Throws InputError on an index out of range.
  // `phase_ns`, unless empty, receives the time of each phase.
  void run(std::span<const void* const> inputs = {}, std::span<void* const> outputs = {},
           std::span<int64_t> phase_ns = {});

  // Checks the inputs' types, and returns new tensors.
  std::vector<Tensor> evaluate(std::span<const Tensor> inputs);

  // The median nanoseconds of each of the plan's steps over `repeat` runs. Steps that share a phase divide
  // its time by their bytes.
  std::vector<double> profile(std::span<const Tensor> inputs, int repeat);

  // The is_weights packings laid end to end: their size, and a move to other memory of that
  // size, aligned to 64 bytes. Null moves them back.
  size_t weights_bytes() const;

  void rebase_weights(const std::byte* memory);

  int threads() const;
  runtime::ThreadPool& pool();
  const Assembly& assembly() const;  // without its constants
  const ArenaPlan& arena() const;
  size_t constant_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Generates what shared_object_cache() lacks, on all cores. The host must be able to run the target's code.
Executable compile_plan(const Plan& plan, const Target& target, const ExecutableOptions& options = {});

}  // namespace graph_tune
