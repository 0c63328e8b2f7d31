// Compiles whole plans in this process, and checks, profiles and races them on one set of inputs.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/constants.h"
#include "compiler/executable.h"
#include "driver/tuning/network_tasks.h"
#include "driver/tuning/race.h"
#include "driver/tuning/reference_outputs.h"

namespace graph_tune {

struct CompiledPlan {
  Plan plan;
  Executable executable;
  std::optional<double> error;  // as ReferenceOutputs::error_of() gives it
};

// All that is learned from running a whole network. Tests make it up.
class NetworkTimer {
 public:
  virtual ~NetworkTimer() = default;
  virtual double run_ms(CompiledPlan& compiled, std::span<const Tensor> inputs, std::span<Tensor> outputs);
  virtual std::vector<double> step_ns(CompiledPlan& compiled, std::span<const Tensor> inputs, int runs);
  virtual bool is_disturbed(runtime::ThreadPool& pool);
};

class Testbed {
 public:
  // `inputs` are in the graph's order. This machine must be able to run the target's code. Without a
  // `reference`, plans are only timed.
  Testbed(const NetworkTasks& network, Monitor& monitor, NetworkTimer& timer, std::vector<Tensor> inputs,
          std::optional<ReferenceOutputs> reference = {});

  CompiledPlan compile(const Config& config);
  CompiledPlan compile(Plan plan);
  // Whether the weights are small enough for several plans to be compiled at once.
  bool holds_many_plans() const { return network_.weights_bytes() <= size_t{512} << 20; }
  // Whether the error leaves a margin under 1e-4 for other inputs. Where the outputs are so ill-conditioned
  // that exact algorithms miss that too, a plan passes if it is about as good as they are, and within 1e-3.
  // Throws if they are wrong too, unless the model itself is that sensitive.
  bool passes(CompiledPlan& compiled, const Config& config);

  // The median nanoseconds of each step, over about `seconds`.
  std::vector<double> profile(CompiledPlan& compiled, double seconds);
  std::vector<Estimate> race(std::span<CompiledPlan> plans, double seconds);
  bool is_disturbed() { return timer_.is_disturbed(*pool_); }

 private:
  double exact_error(const Config& config);
  TimedRun run_of(CompiledPlan& compiled);

  const NetworkTasks& network_;
  Monitor& monitor_;
  NetworkTimer& timer_;
  std::vector<Tensor> inputs_;
  std::optional<ReferenceOutputs> reference_;
  std::vector<Tensor> outputs_;
  std::shared_ptr<runtime::ThreadPool> pool_;
  PackingCache packings_;
  std::optional<double> exact_error_;
};

// The step that rounds worst, or null if all are exact.
const Step* least_exact_step(const Plan& plan);

}  // namespace graph_tune
