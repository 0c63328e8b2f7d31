// Network, the face of a session with one program.
#include "graph_tune/network.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codegen/codegen.h"
#include "compiler/roofline.h"
#include "driver/machine.h"
#include "driver/running/compiled_library.h"
#include "driver/running/session.h"
#include "driver/step_title.h"
#include "graph_tune/compile.h"
#include "support/cores.h"
#include "support/fork_guard.h"
#include "support/memory.h"
#include "support/parallel.h"

namespace graph_tune {

struct Network::Impl {
  Impl(const Model& model, const PlannedNetwork& planned, Assembly assembly, bool winograd)
      : inputs(model.inputs()),
        outputs(model.outputs()),
        threads(planned.threads),
        steps(planned.plan.steps),
        code{assembly.target, {}, assembly.kernels, {}, assembly.step_kernels},
        session(model, planned, std::move(assembly), winograd) {}

  Impl(std::string path, CompiledLibrary loaded)
      : inputs(loaded.sample),
        outputs(loaded.executable.program().outputs),
        threads(loaded.threads),
        library(std::move(path)),
        session(std::move(loaded.executable)) {}

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<const int64_t*> shapes;  // of `inputs`
  int threads;
  std::string library;  // its path, if it is one; it then lacks the next two
  std::vector<Step> steps;
  Assembly code;  // only its kernels
  Session session;
  Executable& executable = session.executable();
};

namespace {

std::unique_ptr<Network::Impl> build(const Model& model, const NetworkOptions& options) try {
  const Target target = runnable_target_of(options.machine);
  const auto [fitted, prepared] = prepare_plan(model, options);
  const PlannedNetwork planned = plan_network(fitted, prepared, target);
  return std::make_unique<Network::Impl>(fitted, planned, assemble(planned.plan, target), options.winograd);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

bool is_open(const TensorInfo& port) { return std::ranges::count(port.type.shape, OpenShapes::kOpen) > 0; }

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

Network open_library(const std::filesystem::path& path, int threads) try {
  return Network(std::make_unique<Network::Impl>(path, load_compiled_library(path, threads)));
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

Network::Network(const Model& model, const NetworkOptions& options) : Network(build(model, options)) {}
Network::Network(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {
  for (const TensorInfo& input : impl_->inputs) impl_->shapes.push_back(input.type.shape.data());
}
Network::Network(Network&&) noexcept = default;
Network& Network::operator=(Network&&) noexcept = default;
Network::~Network() = default;

const std::vector<TensorInfo>& Network::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo>& Network::outputs() const { return impl_->outputs; }
int Network::threads() const { return impl_->threads; }
NamedTensors Network::run(const NamedTensors& inputs) { return impl_->session.run(inputs, {}); }

MemoryUse Network::memory() const {
  const Program& program = impl_->executable.program();
  const size_t working = impl_->executable.working_bytes();
  return {working, program.live_bytes + working - program.sizes.arena_bytes,
          constant_offsets(program.constants).back()};
}

void Network::run(std::span<const void* const> inputs, std::span<void* const> outputs) try {
  if (inputs.size() != impl_->inputs.size() || outputs.size() != impl_->outputs.size()) {
    throw InputError(fmt::format("the network has {} inputs and {} outputs, not {} and {}",
                                 impl_->inputs.size(), impl_->outputs.size(), inputs.size(), outputs.size()));
  }
  if (const auto open = std::ranges::find_if(impl_->outputs, is_open); open != impl_->outputs.end())
    throw InputError(fmt::format("the shape of the output \"{}\" varies, so run the network on named tensors",
                                 open->name));
  Session& session = impl_->session;
  NamedTensors borrowed;
  for (size_t i = 0; !session.input_ranges().empty() && i < inputs.size(); ++i) {
    auto* data = static_cast<std::byte*>(const_cast<void*>(inputs[i]));
    borrowed[impl_->inputs[i].name] = {impl_->inputs[i].type, {std::shared_ptr<void>(), data}};
  }
  if (!is_within(session.input_ranges(), borrowed))
    return void(session.run(borrowed, {.allocate = [&](size_t i, const Shape&) { return outputs[i]; }}));
  const ForkGuard guard;
  impl_->executable.run(inputs, outputs, impl_->shapes, session.next_run_number());
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

Latency Network::time(const NamedTensors& inputs, int repeat, NamedTensors* outputs) try {
  constexpr double kWarmUpMs = 100;
  constexpr int kMaxWarmUpRuns = 200;
  constexpr double kDefaultMs = 1000;
  constexpr size_t kMinDefaultRuns = 3;
  constexpr size_t kMaxDefaultRuns = 1'000'000;

  const ForkGuard guard;
  const Program& program = impl_->executable.program();
  const std::vector<Tensor> ordered = in_order(program.inputs, inputs);
  std::vector<Tensor> results = impl_->executable.evaluate(ordered);
  const bool ports_vary =
      std::ranges::any_of(program.inputs, is_open) || std::ranges::any_of(program.outputs, is_open);
  std::vector<const void*> from(ordered.size());
  std::vector<void*> to(results.size());
  std::ranges::transform(ordered, from.begin(), [](const Tensor& tensor) { return tensor.data(); });
  std::ranges::transform(results, to.begin(), [](Tensor& tensor) { return tensor.data(); });
  const auto run_ms = [&] {
    const int64_t start = runtime::now_ns();
    if (ports_vary) {
      results = impl_->executable.evaluate(ordered, {impl_->session.next_run_number()});
    } else {
      impl_->executable.run(from, to, impl_->shapes, impl_->session.next_run_number());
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
  if (outputs != nullptr) *outputs = run(inputs);
  return summarise(std::move(ms));
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

Profile Network::profile(const NamedTensors& inputs, int repeat) try {
  if (!impl_->library.empty())
    throw InputError(impl_->library +
                     " is a library, whose steps have no names; profile its model and config");
  const ForkGuard guard;
  Executable& executable = impl_->executable;
  const std::vector<double> ns = executable.profile(in_order(executable.program().inputs, inputs), repeat);
  Substitution value_of = substitution_of(executable.symbol_values());
  Profile profile{{},
                  measure_peak_gflops(impl_->code.target, executable.pool()),
                  measure_bandwidth_gbs(executable.pool())};
  for (size_t i = 0; i < ns.size(); ++i) {
    StepProfile& step = profile.steps.emplace_back(describe(sampled(impl_->steps[i], value_of)));
    step.ms = ns[i] * 1e-6;
    if (ns[i] == 0) step.flops = step.bytes = 0;  // its branch was not taken
  }
  return profile;
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

void Network::dump_code(const std::filesystem::path& folder, const std::string& format) const try {
  const bool is_ir = format == "ll";
  if (!is_ir && format != "asm")
    throw InputError(fmt::format("there is no code format \"{}\"; use ll or asm", format));
  if (!impl_->library.empty())
    throw InputError(impl_->library + " is a library; dump the code of its model and config");
  const Assembly& code = impl_->code;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError(fmt::format("cannot create {}: {}", folder.string(), error.message()));
  parallel_for(code.kernels.size(), usable_cores(), [&](size_t i) {
    const Kernel& kernel = code.kernels[i];
    if (!kernel.spec) return;
    write_file(folder / (kernel.symbol + (is_ir ? ".ll" : ".s")),
               generate(kernel, code.target, is_ir ? CodeForm::kLlvmIr : CodeForm::kAssembly));
  });
  std::string index;
  for (size_t i = 0; i < impl_->steps.size(); ++i) {
    const StepProfile step = describe(impl_->steps[i]);
    index += fmt::format("{} {}: {}, {}, {}\n", i, step.name, step.computation, step.layouts, step.schedule);
    for (const uint32_t kernel : code.step_kernels[i]) index += "  " + code.kernels[kernel].symbol + "\n";
  }
  write_file(folder / "steps.txt", index);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

}  // namespace graph_tune
