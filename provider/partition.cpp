#include "provider/partition.h"

#include <fmt/format.h>

#include <algorithm>

#include "driver/running/matching_configs.h"
#include "graph_tune/error.h"
#include "graph_tune/tune.h"
#include "provider/onnx_writer.h"
#include "provider/seed.h"
#include "provider/termination.h"
#include "support/fork_guard.h"

namespace graph_tune::provider {
namespace {

// Before a set of shapes is refused, the model is imported for it, which takes long.
constexpr size_t kMostRefusedShapes = 8;

// What tuning refuses is a mistake in the options, which no fallback should hide.
struct TuningError : InputError {
  using InputError::InputError;
};

NamedTensors variables_of(const std::vector<Operand>& operands, std::span<const Ort::ConstValue> values) {
  NamedTensors tensors;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].is_weight()) continue;
    const auto type = values[i].GetTensorTypeAndShapeInfo();
    auto* data = static_cast<std::byte*>(const_cast<void*>(values[i].GetTensorRawData()));
    tensors[operands[i].name()] = {{dtype_of(type.GetElementType()).value(), type.GetShape()},
                                   {std::shared_ptr<void>(), data}};
  }
  return tensors;
}

std::vector<Shape> shapes_of(const std::vector<Ort::ConstValue>& values) {
  std::vector<Shape> shapes;
  for (const Ort::ConstValue& value : values) shapes.push_back(value.GetTensorTypeAndShapeInfo().GetShape());
  return shapes;
}

// The operands that `is_fixed` picks become initializers, and the others inputs. The constants of a run last
// as long as its session, but those of a graph do not.
WrittenModel with_operands(const onnx::ModelProto& nodes, const std::vector<Operand>& operands,
                           std::span<const Ort::ConstValue> values, bool (Operand::*is_fixed)() const,
                           bool are_of_a_run) {
  WrittenModel model{nodes};
  for (size_t i = 0; i < operands.size(); ++i) {
    if ((operands[i].*is_fixed)()) {
      model.add_initializer(operands[i].name(), values[i], !are_of_a_run || !operands[i].is_constant());
    } else {
      *model.proto.mutable_graph()->add_input() = operands[i].port();
    }
  }
  return model;
}

// ONNX Runtime enforces the shapes of a model's inputs, and folds operators by the others.
WrittenModel without_shapes(WrittenModel model) {
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  graph.clear_value_info();
  for (auto* ports : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& port : *ports) port.mutable_type()->mutable_tensor_type()->clear_shape();
  }
  return model;
}

// For the shapes of a first request, from which all others borrow.
ConfigFile tuned_config(const OnnxSource& source, const NamedTensors& inputs, const Options& options) {
  const Model model = model_of(source, {.given_shapes = graph_tune::shapes_of(inputs)});
  const Warn& warn = options.network.warn;
  const double budget_s = options.budget_s.value_or(0);
  try {
    Records records = options.records.empty() ? Records()
                      : budget_s > 0          ? Records::open(options.records, warn)
                                              : Records::read(options.records, warn);
    const TuneOptions tuning{.machine = {.threads = options.network.threads},
                             .budget_s = budget_s,
                             .winograd = options.network.winograd,
                             .library = options.library,
                             .inputs = inputs,
                             .warn = warn};
    return {tune(model, records, tuning).config};
  } catch (const InputError& error) {
    throw TuningError(error.what());
  }
}

}  // namespace

Partition::Partition(Ort::ConstGraph graph, Ort::ConstNode fused, bool is_whole, const Options& options,
                     Log& log)
    : OrtNodeComputeInfo{},
      options_(options),
      log_(log),
      is_whole_(is_whole),
      nodes_(to_onnx(graph, fused.GetOutputs(), fused.GetInputs()).proto) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) noexcept -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) noexcept {};
  Compute = [](OrtNodeComputeInfo* info, void*, OrtKernelContext* context) noexcept {
    auto& self = *static_cast<Partition*>(info);
    const ForkGuard guard;  // a child must not inherit a lock that this run holds
    OrtStatus* status = status_of([&] { self.compute(Ort::KernelContext(context)); });
    const Ort::Status ignored(status_of([&] { self.log_.flush(Ort::KernelContext(context)); }));
    return status;
  };
  for (const Ort::ConstValueInfo& value : inputs_of(graph, fused)) operands_.emplace_back(value);
  seed_ = seed_for(random_nodes_of(nodes_), options.random_stream);
}

// A network that is compiled again must not repeat the random numbers of the one before.
DynamicOptions Partition::next_options() {
  DynamicOptions options = options_.network;
  if (seed_) options.seed = ++*seed_;
  // ONNX Runtime's own nodes may read every position of a part's outputs.
  if (!is_whole_) options.padding.clear();
  return options;
}

void Partition::compile_ahead(Ort::ConstGraph graph, Ort::ConstNode fused) {
  Values weights;
  for (const Ort::ConstValueInfo& value : inputs_of(graph, fused))
    weights.push_back(is_weight(value) ? initializer_of(value) : Ort::ConstValue());
  try {
    code_ = compiled(weights, true);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its first run tries again
  }
}

void Partition::take_file(ModelFile file) {
  DynamicOptions options = next_options();
  options.configs = file.configs;
  code_ = wired(std::make_shared<Session>(std::move(file.model), options));
  code_->is_file = true;
  // ONNX Runtime has found that no more of these is read than the extents that it knows.
  for (const auto& [name, type] : file.inputs) {
    if (std::ranges::count(operands_, name, &Operand::name) == 0) code_->unread[name] = Tensor(type);
  }
}

void Partition::take_file(StandIn stand_in) {
  HeldModel& model = stand_in.model;
  seed_ = seed_for(stand_in.random_nodes, options_.random_stream);
  DynamicOptions options = next_options();
  options.configs = matching_configs(model, options_.configs, options.warn);
  model.keep_files_open();
  code_ = wired(std::make_shared<Session>(std::move(model), options));
  is_stand_in_ = code_->is_file = true;
}

void Partition::record_in(Recorder& recorder, const SessionInputs& inputs) {
  recorder_ = &recorder;
  for (auto [name, type] : inputs) {
    std::ranges::replace(type.shape, OpenShapes::kOpen, 1);
    if (std::ranges::count(operands_, name, &Operand::name) == 0) unread_[name] = Tensor(type);
  }
}

void Partition::describe(Status& status) const {
  if (!code_ || !code_->is_file) return void(status.has_records = options_.tunes());
  for (const ConfigFile& config : code_->session->config_files()) status.configs.push_back(config.name);
  status.is_narrow |= code_->session->is_narrow();
  status.is_cached = code_->session->has_cache();
}

Partition::Code Partition::compiled(const Values& values, bool ahead) {
  const ForkGuard guard;
  OnnxSource source = OnnxSource::parse(
      with_operands(nodes_, operands_, values, &Operand::is_weight, !ahead).bytes(), "model");
  DynamicOptions options = next_options();
  options.compiles_ahead = ahead;
  try {
    if (options_.tunes())
      options.configs = {
          tuned_config(source.with_padding(options.padding), variables_of(operands_, values), options_)};
  } catch (const TuningError& error) {
    if (options_.records.empty() || options_.records != options_.records_of_parts) throw;
    log_.warn(fmt::format("the model runs untuned: {}", error.what()));
  }
  return wired(std::make_shared<Session>(HeldModel(std::move(source)), options));
}

// A file's output is none of the fused node's if it is constant, or an input.
Partition::Code Partition::wired(std::shared_ptr<Session> session) const {
  Code code{std::move(session)};
  const auto& ports = nodes_.graph().output();
  for (const DeclaredTensor& output : code.session->facts().outputs) {
    const auto port = std::ranges::find(ports, output.name, &onnx::ValueInfoProto::name);
    code.outputs.push_back(port != ports.end() ? std::optional<size_t>(port - ports.begin()) : std::nullopt);
  }
  return code;
}

void Partition::revise(const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    Operand& operand = operands_[i];
    if (!operand.revise(values[i]) || !code_) continue;
    // A file lists the initializers that may be overridden, so its network takes them as they come.
    if (code_->is_file && !operand.is_constant()) continue;
    if (code_->is_file)
      log_.warn(fmt::format(R"(the model runs without a config: the session replaces "{}")", operand.name()));
    code_.reset();
  }
}

std::shared_ptr<const Partition::Snapshot> Partition::snapshot_for(const Values& values) {
  const auto publish = [&](std::shared_ptr<const Snapshot> snapshot) {
    const std::scoped_lock lock(mutex_);
    snapshot_.swap(snapshot);
  };
  std::shared_ptr<const Snapshot> snapshot;
  {
    const std::scoped_lock lock(mutex_);
    snapshot = snapshot_;
  }
  if (snapshot && std::ranges::equal(snapshot->operands, values, &Operand::admits)) return snapshot;

  const std::scoped_lock lock(compiling_);
  publish(snapshot = nullptr);
  revise(values);
  if (!code_) {
    const ScopedAffinity affinity(affinity_);
    code_ = compiled(values, false);
  }
  publish(snapshot = std::make_shared<const Snapshot>(Snapshot{*code_, operands_}));
  return snapshot;
}

void Partition::compute(Ort::KernelContext context) {
  Values values(context.GetInputCount());
  for (size_t i = 0; i < values.size(); ++i) values[i] = context.GetInput(i);
  if (is_refused(values)) return fall_back(values, context);
  try {
    const std::shared_ptr<const Snapshot> snapshot = snapshot_for(values);
    const Code& code = snapshot->code;
    const auto lend_threads = [&](int count, const std::function<void()>& work) {
      const auto call = [](void* data, size_t) { (*static_cast<const std::function<void()>*>(data))(); };
      context.ParallelFor(call, count, 0, const_cast<std::function<void()>*>(&work));
    };
    const auto allocate = [&](size_t output, const Shape& shape) -> void* {
      const std::optional<size_t>& number = code.outputs[output];
      return number ? context.GetOutput(*number, shape).GetTensorMutableRawData() : nullptr;
    };
    NamedTensors inputs = variables_of(snapshot->operands, values);
    inputs.insert(code.unread.begin(), code.unread.end());
    if (recorder_ != nullptr) {  // first, since an output may be bound to an input's buffer
      NamedTensors request = inputs;
      request.insert(unread_.begin(), unread_.end());
      recorder_->add(request);
    }
    code.session->run(inputs, {lend_threads, allocate}, termination_test());
  } catch (const TuningError&) {
    throw;
  } catch (const Interrupted&) {
    throw Ort::Exception("Exiting due to terminate flag being set to true.", ORT_FAIL);
  } catch (const MachineError&) {
    fall_back(values, context);  // it says nothing about later requests
  } catch (const std::exception& error) {
    fall_back(values, context);  // which fails too, if the request is at fault
    refuse(values, error.what());
  }
}

bool Partition::is_refused(const Values& values) {
  const std::scoped_lock lock(mutex_);
  return refuses_all_ || (!refused_shapes_.empty() && refused_shapes_.contains(shapes_of(values)));
}

// One odd request, such as an empty one, must not cost all others their speed.
void Partition::refuse(const Values& values, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (refused_shapes_.empty())
    log_.warn(fmt::format("ONNX Runtime takes a part of the model back: {}", reason));
  refused_shapes_.insert(shapes_of(values));
  refuses_all_ = refuses_all_ || !snapshot_ || refused_shapes_.size() == kMostRefusedShapes;
}

void Partition::fall_back(const Values& values, Ort::KernelContext context) {
  std::map<std::string, const OrtValue*> inputs;
  {
    const std::scoped_lock lock(compiling_);
    if (!fallback_) {
      const ScopedAffinity affinity(affinity_);
      fallback_.emplace(
          is_stand_in_
              ? code_->session->model_bytes()
              : without_shapes(with_operands(nodes_, operands_, values, &Operand::is_constant, true)).bytes(),
          options_.network.threads);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (!operands_[i].is_constant()) inputs[operands_[i].name()] = values[i];
    }
  }
  std::vector<std::string> outputs;
  for (const onnx::ValueInfoProto& output : nodes_.graph().output()) outputs.push_back(output.name());
  const std::vector<Ort::Value> results = fallback_->run(inputs, outputs);
  for (size_t i = 0; i < results.size(); ++i) {
    void* data =
        context.GetOutput(i, results[i].GetTensorTypeAndShapeInfo().GetShape()).GetTensorMutableRawData();
    std::copy_n(static_cast<const char*>(results[i].GetTensorRawData()), results[i].GetTensorSizeInBytes(),
                static_cast<char*>(data));
  }
}

}  // namespace graph_tune::provider
