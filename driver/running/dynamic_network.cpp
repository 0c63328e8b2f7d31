#include "graph_tune/dynamic_network.h"

#include "driver/recording/recorder.h"
#include "driver/running/matching_configs.h"
#include "driver/running/session.h"
#include "support/fork_guard.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

HeldModel guarded(const std::function<HeldModel()>& open) try {
  const ForkGuard guard;
  return open();
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

DynamicOptions with_folder(DynamicOptions options, HeldModel& model) {
  if (options.config_folder.empty()) return options;
  std::ranges::copy(matching_configs(model, configs_in(options.config_folder), options.warn),
                    std::back_inserter(options.configs));
  return options;
}

}  // namespace

class DynamicNetwork::State : public Session {
 public:
  // The model has either a path or bytes.
  State(HeldModel model, const DynamicOptions& options, const std::filesystem::path& path,
        std::string_view bytes)
      : State(with_folder(options, model), model) {
    if (!options.record.empty())
      recorder.emplace(options.record, RecordedModel{.path = path, .threads = options.threads}, bytes,
                       options.warn);
  }

  std::optional<Recorder> recorder;

 private:
  State(DynamicOptions options, HeldModel& model) : Session(std::move(model), std::move(options)) {}
};

DynamicNetwork DynamicNetwork::load(const std::filesystem::path& path, const DynamicOptions& options) {
  return DynamicNetwork(
      std::make_shared<State>(guarded([&] { return HeldModel::open(path); }), options, path, ""));
}

DynamicNetwork DynamicNetwork::from_bytes(std::string_view onnx, const DynamicOptions& options) {
  return DynamicNetwork(std::make_shared<State>(
      guarded([&] { return HeldModel(OnnxSource::parse(onnx, "model")); }), options, "", onnx));
}

const std::vector<DeclaredTensor>& DynamicNetwork::inputs() const { return state_->facts().inputs; }
const std::vector<DeclaredTensor>& DynamicNetwork::outputs() const { return state_->facts().outputs; }
const ModelMetadata& DynamicNetwork::metadata() const { return state_->facts().metadata; }
NamedTensors DynamicNetwork::run(const NamedTensors& inputs, const Host& host) {
  NamedTensors outputs = state_->run(inputs, host);
  if (state_->recorder) state_->recorder->add(inputs);
  return outputs;
}
std::vector<NamedShapes> DynamicNetwork::cached_shapes() const { return state_->cached_shapes(); }
size_t DynamicNetwork::weights_bytes() const { return state_->weights_bytes(); }

}  // namespace graph_tune
