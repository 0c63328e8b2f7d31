#include "driver/calibration/error_budget.h"

#include <cmath>
#include <utility>

#include "driver/machine.h"
#include "graph/reference.h"
#include "support/cores.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

constexpr int kVerifications = 5;
constexpr double kAim = 0.97;     // of the budget
constexpr double kEnough = 0.92;  // a plan that uses this much of it ends the search
constexpr double kWideStep = 16;
constexpr double kFloat32Error = 1e-4;

// Of the inputs that the tensors with fixed scales depend on.
std::vector<InputRange> input_ranges(const Graph& graph, const Precision& precision, const Samples& samples) {
  std::vector<bool> matters(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    matters[id] = std::ranges::any_of(precision.scalings, [&](const Scaling& scaling) {
      return scaling.tensor == graph[id].name && has_fixed_scales(scaling.form);
    });
  // A loop stores a variable after it has loaded it, so this takes several sweeps.
  std::set<int> variables;
  for (size_t known = SIZE_MAX; std::exchange(known, variables.size()) != variables.size();) {
    for (NodeId id = graph.size() - 1; id >= 0; --id) {
      const auto* store = graph[id].as<op::Store>();
      if (!matters[id] && (store == nullptr || !variables.contains(store->variable))) continue;
      if (const auto* load = graph[id].as<op::Load>()) variables.insert(load->variable);
      for (const NodeId input : graph[id].inputs) matters[input] = true;
    }
  }
  std::vector<InputRange> ranges;
  for (size_t port = 0; port < graph.inputs.size(); ++port) {
    const auto& [name, id] = graph.inputs[port];
    if (!matters[id] || !has_range(graph[id].type.dtype)) continue;
    Tensors values;
    for (const size_t sample : samples.all) values.push_back(samples.inputs[sample][port]);
    std::vector<Scaling> own = precision.scalings;
    std::erase_if(own, [&, &tensor = graph[id].name](const Scaling& scaling) {
      return scaling.tensor != tensor || !has_fixed_scales(scaling.form);
    });
    ranges.push_back(range_of_samples(name, values, own));
  }
  return ranges;
}

std::map<std::string, double> shares_of(const Graph& graph, const Precision& precision) {
  std::map<std::string, double> shares;
  double total = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto layer = std::ranges::find(precision.layers, graph[id].name, &LayerPrecision::name);
    if (layer == precision.layers.end()) continue;
    const double flops = flops_of(workload_of(graph, {&id, 1}).workload);
    shares[std::string(layer->encoding.name)] += flops;
    total += flops;
  }
  if (total == 0) return {{std::string(kFp32.name), 1}};
  for (auto& [encoding, share] : shares) share /= total;
  return shares;
}

}  // namespace

ErrorBudget::ErrorBudget(const Model& model, const TuneOptions& options, Samples samples,
                         const EncodingPins& pins, const Observation& observation)
    : model_(model),
      monitor_(options),
      max_error_(options.max_error.value()),
      power_(options.kl_divergence ? 1 : 2),
      limit_(std::pow(kAim * max_error_, power_)),
      samples_(std::move(samples)),
      encodings_(
          offer_encodings(model.impl(), observation, platform_of(options).target, options.winograd, pins)),
      stepper_(model.impl().graph, options),
      calibration_(calibrate(encodings_, stepper_, samples_, monitor_)),
      parts_(model.impl().graph, calibration_.expected, samples_.all, options.kl_divergence) {
  measure_sensitivity(encodings_, stepper_, samples_, calibration_, parts_, monitor_);
  stepper_.forget_kernels();
  // A fault of the passes or of the float32 kernels would otherwise be on both sides of the comparison.
  const size_t smallest = samples_.by_size[0];
  calibration_.expected[smallest] =
      evaluate(model.impl().imported, samples_.inputs[smallest],
               {.threads = usable_cores(), .progress = [&](double) { monitor_.report(); }});
}

size_t ErrorBudget::typical_sample() const {
  const std::vector<size_t>& typical = samples_.near[model_.impl().open.typical()];
  return typical.empty() ? samples_.all[0] : typical[0];
}

// The error follows from the sum, nearly, so each verification says where to look next. A user's metric may
// follow the sum in any way, and the range is then halved.
Solution ErrorBudget::search(const std::function<Solution(double limit)>& solve) {
  std::optional<double> good;
  double bad = INFINITY;
  for (int tried = 1;; ++tried) {
    const Solution solution = solve(limit_);
    const double error = verify(solution.config).with_margin;
    const bool is_kept = is_kept_by(solution.config);
    if (!is_kept && !good && (solution.error == 0 || solution.error > limit_)) return solution;
    if (is_kept) good = limit_;
    if (!is_kept) bad = std::min(solution.error, limit_);
    if (good && (tried >= kVerifications || (is_kept && error >= kEnough * max_error_))) break;
    const double low = good.value_or(0);
    limit_ = solution.error * std::pow(kAim * max_error_ / error, power_);
    if (monitor_.options().metric || !(limit_ > low && limit_ < bad) || tried >= kVerifications)
      limit_ = !good ? bad / kWideStep : std::isinf(bad) ? kWideStep * low : std::sqrt(low * bad);
  }
  return solve(limit_ = *good);
}

double ErrorBudget::by_metric(const std::vector<Tensors>& outputs, const std::vector<size_t>& samples) const {
  const std::vector<Port>& ports = model_.impl().graph.outputs;
  const auto named = [&](const std::vector<Tensors>& all) {
    std::vector<NamedTensors> some(samples.size());
    for (size_t i = 0; i < samples.size(); ++i) {
      for (size_t port = 0; port < ports.size(); ++port) some[i][ports[port].name] = all[samples[i]][port];
    }
    return some;
  };
  const double error = monitor_.options().metric(samples, named(outputs), named(calibration_.expected));
  if (std::isnan(error)) throw InputError("the metric gave NaN");
  return error;
}

const ErrorBudget::Errors& ErrorBudget::verify(const Config& config) {
  const Precision precision = config.precision.value_or(Precision());
  const std::string key = digest(to_json({config.target, config.threads, config.inputs, config.nodes}));
  if (verified_.contains(key)) return verified_[key];
  Executable executable = stepper_.compile(narrowed(model_.impl().graph, precision), config);
  const bool has_metric = static_cast<bool>(monitor_.options().metric);
  std::vector<Tensors> outputs(samples_.inputs.size());
  std::vector<OutputParts::Differences> differences(outputs.size());
  for (const size_t sample : samples_.all) {
    monitor_.report();
    const Tensors own = executable.evaluate(samples_.inputs[sample]);
    if (has_metric) outputs[sample] = own;
    differences[sample] = parts_.differences(own, calibration_.expected[sample]);
  }
  const auto squared_error = [&](const std::vector<size_t>& samples) {
    std::vector<OutputParts::Differences> some;
    for (const size_t sample : samples) some.push_back(differences[sample]);
    return parts_.squared_error(some);
  };
  const auto error = [&](const std::vector<size_t>& samples) {
    return has_metric ? by_metric(outputs, samples) : std::pow(squared_error(samples).measured, 1 / power_);
  };
  Errors errors{error(samples_.held_out)};
  const double of_all = error(samples_.all);
  errors.worst = std::max({errors.worst, of_all, 0.0});
  for (const std::vector<size_t>& samples : samples_.near) {
    errors.by_size.push_back(samples.empty()                         ? std::nullopt
                             : samples.size() == samples_.all.size() ? std::optional(of_all)
                                                                     : error(samples));
    errors.worst = std::max(errors.worst, errors.by_size.back().value_or(0));
  }
  // A user's metric judges whole sets, so nothing is known of its spread.
  const auto with_margin = [&](const std::vector<size_t>& samples) {
    return has_metric || !config.is_narrow() ? 0 : std::pow(squared_error(samples).with_margin, 1 / power_);
  };
  errors.with_margin = with_margin(samples_.all);
  // GPTQ fits weights to the calibrating samples, whose error is then too low. So the others must pass alone.
  const auto is_fitted = [&](const LayerPrecision& layer) {
    return encodings_.precision.rounded.contains(layer.key());
  };
  if (std::ranges::any_of(precision.layers, is_fitted)) {
    errors.with_margin = std::max(errors.with_margin, with_margin(samples_.held_out));
    for (const std::vector<size_t>& samples : samples_.held_out_by_size)
      errors.worst = std::max(errors.worst, error(samples));
  }
  errors.with_margin = std::max(errors.with_margin, errors.worst);
  return verified_[key] = std::move(errors);
}

bool ErrorBudget::is_kept_by(const Config& config) {
  return verify(config).with_margin <= std::max(max_error_, config.is_narrow() ? 0 : kFloat32Error);
}

PrecisionSummary ErrorBudget::finish(Config& config, std::span<const double> sample_shares) {
  const double error = config.is_narrow() ? verify(config).worst : 0;
  Precision& precision = config.precision.emplace(config.precision.value_or(encodings_.precision));
  precision.max_error = max_error_;
  precision.error = error;
  precision.weights = weights_digest(model_.impl().imported);
  precision.inputs = input_ranges(model_.impl().graph, precision, samples_);
  for (TradePoint& point : precision.trade) point.error = std::pow(point.error, 1 / power_);
  for (size_t size = 0; size < samples_.near.size(); ++size) {
    if (samples_.near[size].empty()) continue;
    precision.tokens += sample_shares[size] * parts_.tokens(calibration_.expected[samples_.near[size][0]]);
  }
  rounded_files_.store(precision);
  return {max_error_, error, shares_of(model_.impl().graph, precision)};
}

}  // namespace graph_tune
