// Compiles whole plans in this process, and checks and times them on one set of inputs.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "compiler/executable.h"
#include "driver/tuning/reference_outputs.h"
#include "driver/tuning/session.h"

namespace graph_tune {

struct CompiledPlan {
  Plan plan;
  Executable executable;
  std::optional<double> error;  // as ReferenceOutputs::error_of() gives it
};

// Fills a config's gaps with default schedules that round as the direct algorithm does.
Plan plan_of(const Session& session, const Config& config);
int inexactness_of(const Plan& plan);
// Whether a plan may take the place of one that has passed its check.
bool is_as_exact(const CompiledPlan& challenger, const CompiledPlan& passed);

class TrialGround {
 public:
  // `inputs` are in the graph's order. This machine must be able to run the target's code. Without a
  // `reference`, plans are only timed.
  TrialGround(Session& session, std::vector<Tensor> inputs, std::optional<ReferenceOutputs> reference = {});

  CompiledPlan compile(const Config& config);
  // Whether the weights are small enough for several plans to be compiled at once.
  bool holds_many_plans() const { return session_.weights_bytes <= size_t{512} << 20; }
  // Whether the error leaves a margin under 1e-4 for other inputs. Where the outputs are so ill-conditioned
  // that direct algorithms miss that too, a plan passes if it is about as good as they are, and within 1e-3.
  // Throws if they are wrong too, unless the model itself is that sensitive.
  bool passes(CompiledPlan& compiled, const Config& config);

  // The median milliseconds of as many runs as fill `seconds`, and of at least `least_runs`.
  double time(CompiledPlan& compiled, double seconds, int least_runs);
  // Nanoseconds of each step.
  std::vector<double> profile(CompiledPlan& compiled, int runs) const;

 private:
  double direct_error(const Config& config);

  Session& session_;
  std::vector<Tensor> inputs_;
  std::optional<ReferenceOutputs> reference_;
  std::vector<Tensor> outputs_;
  std::shared_ptr<runtime::ThreadPool> pool_;
  PackingCache packings_;
  std::optional<double> direct_error_;
};

}  // namespace graph_tune
