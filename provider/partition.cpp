#include "provider/partition.h"

#include <fmt/format.h>

#include <cstring>

#include "graph_tune/error.h"
#include "graph_tune/tune.h"
#include "provider/onnx_writer.h"

namespace graph_tune::provider {
namespace {

constexpr size_t kWorthDropping = size_t{64} << 20;

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), [](Ort::ConstValueInfo value) { return value.GetName(); });
  return names;
}

std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> strings(names.size());
  std::ranges::transform(names, strings.begin(), &std::string::c_str);
  return strings;
}

Tensor borrowed(Ort::ConstValue value) {
  const auto type = value.GetTensorTypeAndShapeInfo();
  auto* data = static_cast<std::byte*>(const_cast<void*>(value.GetTensorRawData()));
  return {{dtype_of(type.GetElementType()).value(), type.GetShape()}, {std::shared_ptr<void>(), data}};
}

// For the shapes of a first request, from which all others borrow.
ConfigFile tuned_config(const std::string& onnx, const NamedTensors& inputs, const Options& options) {
  LoadOptions load;
  for (const auto& [name, tensor] : inputs) load.given_shapes[name] = tensor.shape();
  const Warn& warn = options.network.warn;
  const double budget_s = options.budget_s.value_or(0);
  Records records = options.records.empty() ? Records()
                    : budget_s > 0          ? Records::open(options.records, warn)
                                            : Records::read(options.records, warn);
  const TuneOptions tuning{.machine = {.threads = options.network.threads},
                           .budget_s = budget_s,
                           .winograd = options.network.winograd,
                           .library = options.library,
                           .inputs = inputs,
                           .warn = warn};
  return {tune(Model::from_bytes(onnx, load), records, tuning).config};
}

}  // namespace

Partition::Partition(Ort::ConstGraph graph, Ort::ConstNode fused, const Options& options, bool is_in_body)
    : OrtNodeComputeInfo{},
      options_(options),
      inputs_(names_of(fused.GetInputs())),
      outputs_(names_of(fused.GetOutputs())) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) noexcept -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) noexcept {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) noexcept {
    return status_of([&] { static_cast<Partition*>(self)->compute(Ort::KernelContext(context)); });
  };
  if (options.network.configs.empty()) {
    onnx_ = to_onnx(graph, fused.GetOutputs()).value();
    // A branch may first be taken long after the first request, which it must not hold up then.
    if (options.tunes() || !is_in_body) return;
    try {
      load({}, true);
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): its first run falls back
    }
    return;
  }
  // A config names the nodes of the file, which ONNX Runtime has rewritten by now.
  file_ = options.model.empty() ? graph.GetModelPath() : options.model;
  if (file_.empty()) throw InputError("a config needs the model's file; name it with the option \"model\"");
  load({});
}

void Partition::load(const NamedTensors& inputs, bool ahead) {
  DynamicOptions options = options_.network;
  options.compiles_ahead = ahead;
  if (options_.tunes()) options.configs = {tuned_config(onnx_, inputs, options_)};
  DynamicNetwork network =
      file_.empty() ? DynamicNetwork::from_bytes(onnx_, options) : DynamicNetwork::load(file_, options);
  const auto require = [&](const std::vector<std::string>& names, const std::string& name) {
    const auto found = std::ranges::find(names, name);
    if (found != names.end()) return static_cast<size_t>(found - names.begin());
    throw InputError(
        fmt::format("the provider's part of the session lacks \"{}\" of {}, so it cannot take a config; give "
                    "it the records",
                    name, file_));
  };
  for (const DeclaredTensor& input : network.inputs()) require(inputs_, input.name);
  output_numbers_.clear();
  for (const DeclaredTensor& output : network.outputs())
    output_numbers_.push_back(require(outputs_, output.name));
  if (output_numbers_.size() != outputs_.size())
    throw InputError(file_ + " has fewer outputs than the session's model");
  network_ = std::move(network);
}

void Partition::run(const NamedTensors& inputs, Ort::KernelContext context) {
  const auto lend_threads = [&](int count, const std::function<void()>& work) {
    const auto call = [](void* data, size_t) { (*static_cast<const std::function<void()>*>(data))(); };
    context.ParallelFor(call, count, 0, const_cast<std::function<void()>*>(&work));
  };
  const auto allocate = [&](size_t output, const Shape& shape) {
    return context.GetOutput(output_numbers_[output], shape).GetTensorMutableRawData();
  };
  network_.value().run(inputs, {lend_threads, allocate});
}

void Partition::compute(Ort::KernelContext context) {
  if (falls_back_) return fall_back(context);
  NamedTensors inputs;
  for (size_t i = 0; i < inputs_.size(); ++i) inputs[inputs_[i]] = borrowed(context.GetInput(i));
  const auto hand_over = [&](const std::exception& error) {
    if (!open_fallback()) return false;
    fall_back(context);  // which fails too, if the request is at fault
    if (!falls_back_.exchange(true))
      options_.network.warn(fmt::format("ONNX Runtime takes a part of the model back: {}", error.what()));
    return true;
  };
  try {
    if (has_run_) return run(inputs, context);
    if (const std::scoped_lock lock(mutex_); !network_) load(inputs);
    run(inputs, context);
    const std::scoped_lock lock(mutex_);
    if (onnx_.size() > kWorthDropping && !fallback_) std::string().swap(onnx_);
    has_run_ = true;
  } catch (const UnsupportedError& error) {
    if (!hand_over(error)) throw;
  } catch (const InputError& error) {
    // What tuning refuses is a mistake in the options.
    if ((options_.tunes() && !network_) || !hand_over(error)) throw;
  }
}

bool Partition::open_fallback() {
  const std::scoped_lock lock(mutex_);
  if (!fallback_ && !onnx_.empty()) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(options_.network.threads);
    options.AddConfigEntry("session.intra_op.allow_spinning", "0");
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    fallback_.emplace(environment_.emplace(), onnx_.data(), onnx_.size(), options);
  }
  return fallback_.has_value();
}

void Partition::fall_back(Ort::KernelContext context) {
  std::vector<const OrtValue*> inputs(inputs_.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = context.GetInput(i);
  std::vector<Ort::Value> results(outputs_.size());
  Ort::ThrowOnError(Ort::GetApi().Run(fallback_.value(), nullptr, c_strings(inputs_).data(), inputs.data(),
                                      inputs.size(), c_strings(outputs_).data(), results.size(),
                                      reinterpret_cast<OrtValue**>(results.data())));
  for (size_t i = 0; i < results.size(); ++i) {
    void* data =
        context.GetOutput(i, results[i].GetTensorTypeAndShapeInfo().GetShape()).GetTensorMutableRawData();
    std::memcpy(data, results[i].GetTensorRawData(), results[i].GetTensorSizeInBytes());
  }
}

}  // namespace graph_tune::provider
