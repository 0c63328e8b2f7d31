// Runs a step's generated kernels and holds them against the reference.
#pragma once

#include <random>

#include "algorithms/algorithms.h"
#include "codegen/loader.h"

namespace graph_tune::testing {

// Seeded choices for property tests.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int between(int low, int high) { return std::uniform_int_distribution(low, high)(engine_); }
  bool one_in(int n) { return between(1, n) == 1; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, static_cast<int>(choices.size()) - 1)];
  }
  Layout image_layout(int rank);
  Layout any_order(int rank);
  // The host, or the host posing as a machine with other vectors: LLVM splits or narrows them, so the
  // geometry of AVX-512 and NEON code is tested everywhere.
  Target target();

 private:
  std::mt19937_64 engine_;
};

// Each test runs this many cases, times GRAPH_TUNE_TEST_ROUNDS if that is set.
int cases(int usual);

// A step whose kernels are compiled and loaded. Its operands and result have placements with gaps.
class LoadedStep {
 public:
  explicit LoadedStep(StepCode code, const Target& target);

  // `workload` has the shapes that `dimensions` lead to. Fails the test if anything outside the result was
  // written.
  Tensor run(const Workload& workload, std::span<const Tensor> operands,
             std::span<const int64_t> dimensions = {}, int32_t* status = nullptr) const;

 private:
  StepCode code_;
  LoadedCode loaded_;
  std::vector<runtime::Kernel> functions_;
};

// As a slice of a concat along axis 1 has it.
Placement placement_with_gaps(Shape shape, const Layout& layout);

Tensor run_step(const Workload& workload, const Schedule& schedule, const Target& target,
                std::span<const Tensor> operands, int32_t* status = nullptr);

// Often puts the weights in sections, where that is legal. The space does so only for large ones.
Schedule perhaps_in_sections(Schedule schedule, const Workload& workload, const Target& target, Dice& dice);

// Checks a random schedule of the space, with random loops around it, on random operands. Returns whether
// the space had one; with `wanted`, one with such a stage.
using StageFilter = std::function<bool(const StageSchedule&)>;
bool check_some_schedule(const Workload& workload, Dice& dice, const StageFilter& wanted = {});
// Holds it against the reference, on random operands.
void check_schedule(const Workload& workload, const Schedule& schedule, const Target& target, Dice& dice);

Operand floats(Shape shape, Layout layout);
Operand constant(Shape shape);

}  // namespace graph_tune::testing
