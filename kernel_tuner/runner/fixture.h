// The data that schedules are checked and timed on.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/constants.h"
#include "plan/plan.h"
#include "runtime/pages.h"

namespace graph_tune {

// What all layouts and schedules of one computation share.
struct Fixture {
  std::string computation;
  std::vector<Tensor> operands;
  std::optional<Tensor> expected;  // evaluated by the first check
  std::vector<Expr> formulas;      // that gave it: one computation may have several scales
  PackingCache packings{size_t{64} << 20};
};

// Keeps the fixtures that were used last, within a bounded memory.
class FixtureCache {
 public:
  std::shared_ptr<Fixture> get(const Workload& workload);

 private:
  std::list<std::shared_ptr<Fixture>> fixtures_;  // the latest first
};

// A workload's operands and result in memory, placed as in a network's arena. Rival schedules run on the same
// memory, so that none is luckier in its pages.
class StepMemory {
 public:
  StepMemory(Workload workload, std::shared_ptr<Fixture> fixture);

  const Workload& workload() const { return plan_.steps.front().workload; }
  Fixture& fixture() const { return *fixture_; }
  // The plan of one step, whose ports are inputs() and outputs().
  Plan plan(const Schedule& schedule) const;
  std::span<const void* const> inputs() const { return inputs_; }
  std::span<void* const> outputs() const { return {&output_, 1}; }

  // Overwrites the result, so that an earlier schedule's cannot pass for the next one's.
  void spoil_result();
  Tensor result() const;

 private:
  std::shared_ptr<Fixture> fixture_;
  Plan plan_;
  runtime::Pages memory_;
  std::vector<const void*> inputs_;
  void* output_ = nullptr;
};

// Stand-in weights. Inside a network, a step's weights have left the nearer caches by the time that it runs
// again, so each timed run reads the next stretch of a pool.
class WeightPool {
 public:
  // Makes room for a cycle of `cycle_bytes`, and for a single run that reads `run_bytes`.
  void reserve(size_t cycle_bytes, size_t run_bytes);
  const std::byte* next(size_t run_bytes);

 private:
  runtime::Pages memory_;
  size_t capacity_ = 0;
  size_t cycle_ = 0;
  size_t cursor_ = 0;
};

}  // namespace graph_tune
