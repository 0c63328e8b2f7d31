#include "compiler/executable.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "graph_tune/error.h"
#include "support/cores.h"

namespace graph_tune {
namespace {

runtime::Kernel address_of(const Kernel& kernel, const LoadedCode& code) {
  if (kernel.builtin != nullptr) return kernel.builtin;
  void* address = code(kernel.symbol);
  if (address == nullptr) throw std::runtime_error("the loaded code lacks the kernel " + kernel.symbol);
  return reinterpret_cast<runtime::Kernel>(address);
}

// The arguments of one run.
struct Buffers {
  Buffers(const std::vector<PortType>& input_ports, const std::vector<PortType>& output_ports,
          std::span<const Tensor> tensors) {
    if (!std::ranges::equal(input_ports, tensors, {}, &PortType::type, &Tensor::type)) {
      throw InputError("the tensors do not have the types of the network's inputs");
    }
    for (const Tensor& tensor : tensors) inputs.push_back(tensor.data());
    for (const PortType& port : output_ports) outputs.push_back(results.emplace_back(port.type).data());
  }

  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::vector<Tensor> results;
};

}  // namespace

struct Executable::State {
  struct Weights {
    uint32_t constant = 0;
    size_t offset = 0;
    size_t bytes = 0;
  };

  // Finds the kernels up to `end` that are still missing.
  void link(size_t end, LoadedCode loaded) {
    for (size_t i = code.empty() ? 0 : assembly.usual_kernels; i < end; ++i)
      kernels[i] = address_of(assembly.kernels[i], loaded);
    code.push_back(std::move(loaded));
  }

  void pack_usual(const ExecutableOptions& options) {
    std::vector<Constant> wanted;
    std::vector<uint32_t> numbers;
    for (uint32_t i = 0; i < assembly.usual_constants; ++i) {
      const Packing& packing = assembly.constants[i].packing;
      if (packing.is_weights) {
        weights.push_back({i, weights_bytes, packing.bytes});
        weights_bytes += runtime::round_up(packing.bytes, runtime::kCacheLine);
        if (options.skip_weights) continue;
      }
      wanted.push_back(std::move(assembly.constants[i]));
      numbers.push_back(i);
    }
    constant_bytes = constant_offsets(wanted).back();
    const auto packed = pack(wanted, usable_cores());
    constants.resize(assembly.constants.size());
    for (size_t i = 0; i < numbers.size(); ++i) constants[numbers[i]] = packed[i];
    assembly.constants.erase(assembly.constants.begin(),
                             assembly.constants.begin() + static_cast<ptrdiff_t>(assembly.usual_constants));
  }

  void prepare_detours() {
    if (code.size() > 1) return;
    const std::vector<PackedData> packed = pack(assembly.constants, usable_cores());
    const std::span missing = std::span(assembly.kernels).subspan(assembly.usual_kernels);
    link(kernels.size(), load_objects(shared_object_cache().get(missing, assembly.target, usable_cores())));
    for (size_t i = 0; i < packed.size(); ++i) {
      const auto number = static_cast<uint32_t>(assembly.usual_constants + i);
      constants[number] = packed[i];
      context->set_constant(number, packed[i].get());
    }
    assembly.constants.clear();
  }

  runtime::Program program() const {
    return {.kernels = kernels.data(),
            .phase_starts = assembly.phase_starts.data(),
            .task_starts = assembly.task_starts.data(),
            .calls = assembly.calls.data(),
            .arguments = assembly.arguments.data(),
            .phases = static_cast<uint32_t>(assembly.detours.size()),
            .inputs = assembly.inputs,
            .outputs = assembly.outputs,
            .constants = static_cast<uint32_t>(constants.size()),
            .arena_bytes = assembly.arena.bytes,
            .scratch_bytes = assembly.scratch_bytes,
            .keeps_denormals = assembly.keeps_denormals,
            .detours = assembly.detours.data(),
            .scans = assembly.scans.data(),
            .scan_count = static_cast<uint32_t>(assembly.scans.size())};
  }

  Assembly assembly;
  std::vector<PortType> inputs;
  std::vector<PortType> outputs;
  decltype(ExecutableOptions::pack) pack;
  std::vector<LoadedCode> code;  // of the usual kernels, and then of the detours
  std::vector<std::string> step_names;
  std::vector<double> step_bytes;
  std::vector<runtime::Kernel> kernels;
  std::vector<PackedData> constants;
  size_t constant_bytes = 0;
  std::vector<Weights> weights;
  size_t weights_bytes = 0;
  std::shared_ptr<runtime::ThreadPool> pool;
  std::unique_ptr<runtime::Context> context;
};

Executable::Executable(const Plan& plan, Assembly assembly, LoadedCode code, const ExecutableOptions& options)
    : state_(new State{std::move(assembly), plan.inputs, plan.outputs,
                       options.pack ? options.pack : pack_constants}) {
  State& state = *state_;
  for (const Step& step : plan.steps) {
    state.step_names.push_back(step.name);
    state.step_bytes.push_back(static_cast<double>(step.workload.type().bytes() + 1));
  }
  state.kernels.resize(state.assembly.kernels.size());
  state.link(state.assembly.usual_kernels, std::move(code));
  state.pack_usual(options);
  state.pool = options.pool ? options.pool : std::make_shared<runtime::ThreadPool>(options.threads);
  state.context = std::make_unique<runtime::Context>(state.program(), *state.pool);
  if (!state.context->is_ready()) throw std::bad_alloc();
  for (uint32_t i = 0; i < state.constants.size(); ++i)
    state.context->set_constant(i, state.constants[i].get());
  state.context->before_detours([](void* data) { static_cast<State*>(data)->prepare_detours(); }, &state);
}

Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

void Executable::run(std::span<const void* const> inputs, std::span<void* const> outputs,
                     std::span<int64_t> phase_ns) {
  runtime::Context& context = *state_->context;
  if (context.run(inputs.data(), outputs.data(), phase_ns.empty() ? nullptr : phase_ns.data()) == 0) return;
  const std::string& name = state_->step_names[state_->assembly.first_steps[context.failed_phase()]];
  throw InputError(fmt::format("an index is out of range where \"{}\" is computed; check the inputs", name));
}

std::vector<Tensor> Executable::evaluate(std::span<const Tensor> inputs) {
  const Buffers buffers(state_->inputs, state_->outputs, inputs);
  run(buffers.inputs, buffers.outputs);
  return buffers.results;
}

std::vector<double> Executable::profile(std::span<const Tensor> inputs, int repeat) {
  const Buffers buffers(state_->inputs, state_->outputs, inputs);
  const std::vector<int>& first_steps = state_->assembly.first_steps;
  const size_t phases = first_steps.size() - 1;
  run(buffers.inputs, buffers.outputs);
  std::vector<std::vector<int64_t>> runs(std::max(repeat, 1), std::vector<int64_t>(phases));
  for (std::vector<int64_t>& phase_ns : runs) run(buffers.inputs, buffers.outputs, phase_ns);

  std::vector<double> step_ns = state_->step_bytes;
  const auto median = runs.begin() + std::ssize(runs) / 2;
  for (size_t phase = 0; phase < phases; ++phase) {
    std::ranges::nth_element(runs, median, {}, [&](const std::vector<int64_t>& ns) { return ns[phase]; });
    const std::span steps(step_ns.begin() + first_steps[phase], step_ns.begin() + first_steps[phase + 1]);
    double bytes = 0;
    for (const double share : steps) bytes += share;
    for (double& share : steps) share *= static_cast<double>((*median)[phase]) / bytes;
  }
  return step_ns;
}

size_t Executable::weights_bytes() const { return state_->weights_bytes; }

void Executable::rebase_weights(const std::byte* memory) {
  for (const auto& [constant, offset, bytes] : state_->weights) {
    state_->context->set_constant(constant,
                                  memory != nullptr ? memory + offset : state_->constants[constant].get());
  }
}

int Executable::threads() const { return state_->pool->threads(); }
runtime::ThreadPool& Executable::pool() { return *state_->pool; }
const Assembly& Executable::assembly() const { return state_->assembly; }
const ArenaPlan& Executable::arena() const { return state_->assembly.arena; }
size_t Executable::constant_bytes() const { return state_->constant_bytes; }

Executable compile_plan(const Plan& plan, const Target& target, const ExecutableOptions& options) {
  Assembly assembly = assemble(plan, target);
  const std::span usual = std::span(assembly.kernels).first(assembly.usual_kernels);
  LoadedCode code = load_objects(shared_object_cache().get(usual, target, usable_cores()));
  return {plan, std::move(assembly), std::move(code), options};
}

}  // namespace graph_tune
