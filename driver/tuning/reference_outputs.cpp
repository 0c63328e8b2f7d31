#include "driver/tuning/reference_outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/compare.h"
#include "graph/symbols.h"
#include "support/cores.h"

namespace graph_tune {
namespace {

constexpr double kShareOfBudget = 0.35;
constexpr double kLeastSeconds = 2;
// A kernel rounds a sum many times, where the perturbation rounds it once.
constexpr double kRoundingsOfAKernel = 32;
constexpr float kRounding = 0x1p-23F;
// One rounding seldom tips the same near tie that a kernel did. This much does, in one direction or the
// other.
constexpr float kTipping = 0x1p-16F;
// An output that merely follows the values moves by far less than this.
constexpr double kLeastJump = 64 * kTipping;

struct TooSlow : std::exception {};

}  // namespace

ReferenceOutputs::ReferenceOutputs(const Graph& imported, Monitor& monitor, std::vector<Tensor> inputs)
    : imported_(imported), monitor_(monitor), inputs_(std::move(inputs)) {
  const double budget = monitor.options().budget_s.value_or(0);
  try {
    expect(evaluate(0, budget > 0 ? std::max(kShareOfBudget * budget, kLeastSeconds) : INFINITY));
  } catch (const TooSlow&) {
    monitor.warn(
        "the budget is too short for the reference evaluator, so the outputs are only compared with those of "
        "direct algorithms");
  }
}

std::vector<Tensor> ReferenceOutputs::evaluate(float perturbation, double seconds) const {
  const Stopwatch watch;
  double reported_s = 0;
  const auto progress = [&](double done) {
    const double spent = watch.seconds();
    if (spent > seconds || (spent > seconds / 5 && spent > 1.5 * seconds * done)) throw TooSlow();
    if (spent < reported_s + 0.05) return;
    reported_s = spent;
    monitor_.report();
  };
  return graph_tune::evaluate(imported_, inputs_, {usable_cores(), progress, perturbation});
}

const char* advice_on_inputs(const TuneOptions& options) {
  return options.inputs.empty() ? "; the inputs were made up, so pass real ones with --inputs" : "";
}

void ReferenceOutputs::expect(std::vector<Tensor> outputs) {
  is_excused_.assign(outputs.size(), false);
  std::vector<std::string> names;
  for (const Tensor& output : outputs) {
    if (is_all_nan(output) && output.type().elements() > 0)
      names.push_back(imported_.outputs[says_nothing_.size()].name);
    says_nothing_.push_back(is_all_nan(output));
  }
  noise_ =
      rounding_noise(imported_, inputs_, outputs, {usable_cores(), [this](double) { monitor_.report(); }});
  expected_ = std::move(outputs);
  if (names.empty()) return;
  monitor_.warn(std::ranges::count(says_nothing_, false) == 0
                    ? fmt::format("the outputs are all NaN, so nothing was checked{}",
                                  advice_on_inputs(monitor_.options()))
                    : fmt::format("the output \"{}\" is all NaN, so it was not checked{}", names[0],
                                  advice_on_inputs(monitor_.options())));
}

std::optional<double> ReferenceOutputs::error_of(std::span<const Tensor> outputs) const {
  std::optional<double> worst;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const double error = std::max(0.0, difference(outputs[i], expected_.value()[i]) - noise_[i]);
    if (!is_excused_[i] && (error > 0 || !says_nothing_[i])) worst = std::max(worst.value_or(0), error);
  }
  return worst;
}

void ReferenceOutputs::excuse_sensitive(std::span<const Tensor> outputs, double limit) {
  const auto is_wrong = [&](size_t i) {
    return !is_excused_[i] && difference(outputs[i], expected_.value()[i]) > limit + noise_[i];
  };
  for (const float perturbation : {kRounding, kTipping, -kTipping}) {
    if (std::ranges::none_of(std::views::iota(size_t{0}, outputs.size()), is_wrong)) return;
    const std::vector<Tensor> perturbed = evaluate(perturbation, INFINITY);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const double moved = difference(perturbed[i], expected_.value()[i]);
      // Where a tipped tie changes the shape, several may happen to keep it. A fixed shape has no excuse.
      const bool is_reshaped =
          outputs[i].type() != expected_.value()[i].type() && has_control_flow(imported_);
      const double error = is_reshaped ? kLeastJump : difference(outputs[i], expected_.value()[i]);
      const bool explains = perturbation == kRounding && !is_reshaped
                                ? kRoundingsOfAKernel * moved >= error
                                : moved >= std::max(kLeastJump, error / 2);
      if (!is_wrong(i) || !explains) continue;
      is_excused_[i] = true;
      monitor_.warn(
          fmt::format("the model itself is sensitive to rounding on these inputs: it moves \"{}\" by {:.1e} "
                      "of its largest value, so that was not checked{}",
                      imported_.outputs[i].name, moved, advice_on_inputs(monitor_.options())));
    }
  }
}

}  // namespace graph_tune
