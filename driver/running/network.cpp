#include "driver/running/network.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "driver/machine.h"
#include "driver/model.h"
#include "driver/planning/planning.h"
#include "runtime/cpu.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

std::unique_ptr<Network::Impl> build(const Model& model, const NetworkOptions& options) try {
  const Target target = runnable_target_of(options.machine);
  const auto [fitted, prepared] = prepare_plan(model, options);
  std::unique_ptr<Network::Impl> network = network_of(plan_network(fitted, prepared, target), target);
  if (prepared.config && prepared.config->precision)
    network->input_ranges = prepared.config->precision->inputs;
  if (network->input_ranges.empty()) return network;
  NetworkOptions untuned{.machine = options.machine, .winograd = options.winograd};
  untuned.machine.threads = network->threads;
  network->make_float32 = [unnarrowed = opened_for(model, *prepared.config), untuned] {
    return Network(unnarrowed, untuned);
  };
  return network;
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

// Null where the network itself serves the request.
Network* float32_for(Network::Impl& network, const NamedTensors& inputs) {
  if (is_within(network.input_ranges, inputs)) return nullptr;
  std::call_once(network.has_float32, [&] { network.float32 = network.make_float32(); });
  return &network.float32.value();
}

NamedTensors named(const Network::Impl& network, std::vector<Tensor> outputs) {
  NamedTensors results;
  for (size_t i = 0; i < outputs.size(); ++i) results[network.outputs[i].name] = std::move(outputs[i]);
  return results;
}

Latency summarise(std::vector<double> ms) {
  std::ranges::sort(ms);
  const auto count = static_cast<double>(ms.size());
  const auto quantile = [&](double share) {
    const double position = share * (count - 1);
    const double below = std::floor(position);
    return std::lerp(ms[static_cast<size_t>(below)], ms[static_cast<size_t>(std::ceil(position))],
                     position - below);
  };
  double mean = 0;
  for (const double value : ms) mean += value / count;
  double variance = 0;
  for (const double value : ms) variance += (value - mean) * (value - mean) / count;
  return {.runs = static_cast<int>(ms.size()),
          .median_ms = quantile(0.5),
          .mean_ms = mean,
          .std_ms = std::sqrt(variance),
          .min_ms = ms.front(),
          .max_ms = ms.back(),
          .p10_ms = quantile(0.1),
          .p90_ms = quantile(0.9)};
}

}  // namespace

Network::Network(const Model& model, const NetworkOptions& options) : Network(build(model, options)) {}
Network::Network(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Network::Network(Network&&) noexcept = default;
Network& Network::operator=(Network&&) noexcept = default;
Network::~Network() = default;

const std::vector<TensorInfo>& Network::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo>& Network::outputs() const { return impl_->outputs; }
int Network::threads() const { return impl_->threads; }
MemoryUse Network::memory() const { return impl_->memory(); }

NamedTensors Network::run(const NamedTensors& inputs) try {
  if (Network* float32 = float32_for(*impl_, inputs)) return float32->run(inputs);
  return named(*impl_, impl_->evaluate(in_order(impl_->open_inputs, inputs)));
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

void Network::run(std::span<const void* const> inputs, std::span<void* const> outputs) try {
  if (inputs.size() != impl_->inputs.size() || outputs.size() != impl_->outputs.size()) {
    throw InputError(fmt::format("the network has {} inputs and {} outputs, not {} and {}",
                                 impl_->inputs.size(), impl_->outputs.size(), inputs.size(), outputs.size()));
  }
  for (const auto& [name, type] : impl_->outputs) {
    if (std::ranges::count(type.shape, OpenShapes::kOpen) > 0)
      throw InputError(
          fmt::format("the shape of the output \"{}\" varies, so run the network on named tensors", name));
  }
  NamedTensors borrowed;
  for (size_t i = 0; !impl_->input_ranges.empty() && i < inputs.size(); ++i) {
    auto* data = static_cast<std::byte*>(const_cast<void*>(inputs[i]));
    borrowed[impl_->inputs[i].name] = {impl_->inputs[i].type, {std::shared_ptr<void>(), data}};
  }
  if (Network* float32 = float32_for(*impl_, borrowed)) return float32->run(inputs, outputs);
  impl_->run(inputs, outputs);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

Latency Network::time(const NamedTensors& inputs, int repeat, NamedTensors* outputs) try {
  constexpr double kWarmUpMs = 100;
  constexpr int kMaxWarmUpRuns = 200;
  constexpr double kDefaultMs = 1000;
  constexpr size_t kMinDefaultRuns = 3;
  constexpr size_t kMaxDefaultRuns = 1'000'000;

  const std::vector<Tensor> ordered = in_order(impl_->open_inputs, inputs);
  std::vector<Tensor> results = impl_->evaluate(ordered);
  std::vector<const void*> from(ordered.size());
  std::vector<void*> to(results.size());
  std::ranges::transform(ordered, from.begin(), [](const Tensor& tensor) { return tensor.data(); });
  std::ranges::transform(results, to.begin(), [](Tensor& tensor) { return tensor.data(); });
  const auto run_ms = [&] {
    const int64_t start = runtime::now_ns();
    if (impl_->ports_vary) {
      results = impl_->evaluate(ordered);
    } else {
      impl_->run(from, to);
    }
    return static_cast<double>(runtime::now_ns() - start) * 1e-6;
  };
  double spent = 0;
  for (int i = 0; i < kMaxWarmUpRuns && spent < kWarmUpMs; ++i) spent += run_ms();

  std::vector<double> ms;
  const size_t least = repeat > 0 ? repeat : kMinDefaultRuns;
  const size_t most = repeat > 0 ? repeat : kMaxDefaultRuns;
  spent = 0;
  while (ms.size() < least || (ms.size() < most && spent < kDefaultMs)) spent += ms.emplace_back(run_ms());
  if (outputs != nullptr)
    *outputs = is_within(impl_->input_ranges, inputs) ? named(*impl_, std::move(results)) : run(inputs);
  return summarise(std::move(ms));
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

Profile Network::profile(const NamedTensors& inputs, int repeat) try {
  return impl_->profile(in_order(impl_->open_inputs, inputs), repeat);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

void Network::dump_code(const std::filesystem::path& folder, const std::string& format) const try {
  if (format != "ll" && format != "asm") {
    throw InputError(fmt::format("there is no code format \"{}\"; use ll or asm", format));
  }
  impl_->dump_code(folder, format);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

}  // namespace graph_tune
