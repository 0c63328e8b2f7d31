// The Network that runs a plan compiled in this process.
#include <fmt/format.h>

#include <algorithm>

#include "codegen/codegen.h"
#include "compiler/roofline.h"
#include "driver/network.h"
#include "plan/algorithm.h"
#include "support/cores.h"
#include "support/files.h"
#include "support/parallel.h"

namespace graph_tune {
namespace {

class PlanNetwork : public Network::Impl {
 public:
  PlanNetwork(const Plan& plan, const Target& target, const ExecutableOptions& options)
      : target_(target), executable_(compile_plan(plan, target, options)) {
    for (const PortType& port : plan.inputs) inputs.push_back({port.name, port.type});
    for (const PortType& port : plan.outputs) outputs.push_back({port.name, port.type});
    for (const Step& step : plan.steps) steps_.push_back(describe(step));
    threads = executable_.threads();
    memory = {executable_.arena().bytes, executable_.arena().live_bytes, executable_.constant_bytes()};
  }

  void run(std::span<const void* const> from, std::span<void* const> to) override {
    executable_.run(from, to);
  }

  Profile profile(std::span<const Tensor> tensors, int repeat) override {
    Profile profile{steps_};
    const std::vector<double> ns = executable_.profile(tensors, repeat);
    for (size_t i = 0; i < ns.size(); ++i) profile.steps[i].ms = ns[i] * 1e-6;
    profile.peak_gflops = measure_peak_gflops(target_, executable_.pool());
    profile.bandwidth_gbs = measure_bandwidth_gbs(executable_.pool());
    return profile;
  }

  void dump_code(const std::filesystem::path& folder, const std::string& format) const override {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) throw InputError(fmt::format("cannot create {}: {}", folder.string(), error.message()));
    const Assembly& assembly = executable_.assembly();
    const bool is_ir = format == "ll";
    parallel_for(assembly.usual_kernels, usable_cores(), [&](size_t i) {
      const Kernel& kernel = assembly.kernels[i];
      if (!kernel.spec) return;
      write_file(folder / (kernel.symbol + (is_ir ? ".ll" : ".s")),
                 generate(kernel, target_, is_ir ? CodeForm::kLlvmIr : CodeForm::kAssembly));
    });
    std::string index;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const StepProfile& step = steps_[i];
      index +=
          fmt::format("{} {}: {}, {}, {}\n", i, step.name, step.computation, step.layouts, step.schedule);
      for (const uint32_t kernel : assembly.step_kernels[i])
        index += "  " + assembly.kernels[kernel].symbol + "\n";
    }
    write_file(folder / "steps.txt", index);
  }

 private:
  Target target_;
  Executable executable_;
  std::vector<StepProfile> steps_;
};

}  // namespace

StepProfile describe(const Step& step) {
  constexpr const char* kKinds[] = {"kernel", "transform", "copy"};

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
      .is_exact = is_exact(step.schedule)};
}

Network network_of(const Plan& plan, const Target& target, const ExecutableOptions& options) {
  return Network(std::make_unique<PlanNetwork>(plan, target, options));
}

}  // namespace graph_tune
