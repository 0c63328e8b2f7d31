// The Network that runs a plan compiled in this process.
#include <fmt/format.h>

#include <algorithm>

#include "codegen/codegen.h"
#include "compiler/constants.h"
#include "compiler/roofline.h"
#include "driver/running/network.h"
#include "driver/step_title.h"
#include "plan/algorithm.h"
#include "runtime/run_numbers.h"
#include "support/cores.h"
#include "support/files.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

class PlanNetwork : public Network::Impl {
 public:
  PlanNetwork(const PlannedNetwork& planned, Assembly assembly)
      : target_(assembly.target),
        kernels_(assembly.kernels),
        step_kernels_(assembly.step_kernels),
        executable_(make_program(std::move(assembly)),
                    std::make_shared<runtime::ThreadPool>(planned.threads)),
        steps_(planned.plan.steps),
        ports_(planned.plan.inputs) {
    inputs = planned.model.inputs();
    outputs = planned.model.outputs();
    open_inputs = executable_.program().inputs;
    for (const TensorInfo& input : inputs) shapes_.push_back(input.type.shape.data());
    const auto is_open = [](const PortType& port) { return !port.type.is_fixed(); };
    ports_vary = std::ranges::any_of(ports_, is_open) || std::ranges::any_of(planned.plan.outputs, is_open);
    threads = executable_.threads();
  }

  void run(std::span<const void* const> from, std::span<void* const> to) override {
    executable_.run(from, to, shapes_, runs_.next());
  }

  std::vector<Tensor> evaluate(std::span<const Tensor> tensors) override {
    return executable_.evaluate(tensors, {.number = runs_.next()});
  }

  MemoryUse memory() const override {
    const Program& program = executable_.program();
    const size_t blocks = executable_.working_bytes() - program.sizes.arena_bytes;
    return {executable_.working_bytes(), program.live_bytes + blocks,
            constant_offsets(program.constants).back()};
  }

  Profile profile(std::span<const Tensor> tensors, int repeat) override {
    Profile profile;
    const std::vector<double> ns = executable_.profile(tensors, repeat);
    std::vector<Extents> declared;
    std::vector<Shape> given;
    for (size_t i = 0; i < tensors.size(); ++i) {
      declared.push_back(ports_[i].type.shape);
      given.push_back(tensors[i].shape());
    }
    Substitution value_of = substitution_of(dimensions_of(declared, given).value());
    for (size_t i = 0; i < ns.size(); ++i)
      profile.steps.emplace_back(describe(sampled(steps_[i], value_of))).ms = ns[i] * 1e-6;
    profile.peak_gflops = measure_peak_gflops(target_, executable_.pool());
    profile.bandwidth_gbs = measure_bandwidth_gbs(executable_.pool());
    return profile;
  }

  void dump_code(const std::filesystem::path& folder, const std::string& format) const override {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) throw InputError(fmt::format("cannot create {}: {}", folder.string(), error.message()));
    const bool is_ir = format == "ll";
    parallel_for(kernels_.size(), usable_cores(), [&](size_t i) {
      const Kernel& kernel = kernels_[i];
      if (!kernel.spec) return;
      write_file(folder / (kernel.symbol + (is_ir ? ".ll" : ".s")),
                 generate(kernel, target_, is_ir ? CodeForm::kLlvmIr : CodeForm::kAssembly));
    });
    std::string index;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const StepProfile step = describe(steps_[i]);
      index +=
          fmt::format("{} {}: {}, {}, {}\n", i, step.name, step.computation, step.layouts, step.schedule);
      for (const uint32_t kernel : step_kernels_[i]) index += "  " + kernels_[kernel].symbol + "\n";
    }
    write_file(folder / "steps.txt", index);
  }

 private:
  Target target_;
  std::vector<Kernel> kernels_;
  std::vector<std::vector<uint32_t>> step_kernels_;
  Executable executable_;
  std::vector<Step> steps_;
  std::vector<PortType> ports_;         // the inputs
  std::vector<const int64_t*> shapes_;  // of `inputs`
  runtime::RunNumbers runs_;
};

}  // namespace

StepProfile describe(const Step& step) {
  constexpr const char* kKinds[] = {"kernel", "transform", "copy"};
  const std::string title = title_of(step.workload);

  return {
      .name = step.name,
      .kind = kKinds[static_cast<int>(step.kind)],
      .computation = std::string(summary_of(computation_key(step.workload))),
      .layouts = layout_key(step.workload),
      .schedule = to_string(step.schedule),
      .is_plain = std::ranges::any_of(
          step.schedule.stages, [](const StageSchedule& stage) { return !stage.algorithm().generates_code; }),
      .flops = flops_of(step.workload),
      .bytes = bytes_of(step.workload),
      .is_exact = is_exact(step.schedule),
      .title = step.kind == Step::Kind::kKernel ? title
                                                : kKinds[static_cast<int>(step.kind)] +
                                                      title.substr(std::min(title.find(' '), title.size()))};
}

std::unique_ptr<Network::Impl> network_of(const PlannedNetwork& planned, const Target& target) {
  return std::make_unique<PlanNetwork>(planned, assemble(planned.plan, target));
}

}  // namespace graph_tune
