#include "graph_tune/dynamic_network.h"

#include "driver/recording/recorder.h"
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

}  // namespace

class DynamicNetwork::State : public Session {
 public:
  // The model has either a path or bytes.
  State(HeldModel model, const DynamicOptions& options, const std::filesystem::path& path,
        std::string_view bytes)
      : Session(std::move(model), options) {
    if (!options.record.empty())
      recorder.emplace(options.record,
                       RecordedModel{.path = path, .threads = options.threads, .padding = options.padding},
                       bytes, options.warn);
  }

  std::optional<Recorder> recorder;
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
  // A request that is refused is best left out, but a host may have the outputs written over the inputs.
  if (state_->recorder && host.allocate) state_->recorder->add(inputs);
  NamedTensors outputs = state_->run(inputs, host);
  if (state_->recorder && !host.allocate) state_->recorder->add(inputs);
  return outputs;
}
std::vector<NamedShapes> DynamicNetwork::cached_shapes() const { return state_->cached_shapes(); }
size_t DynamicNetwork::weights_bytes() const { return state_->weights_bytes(); }

}  // namespace graph_tune
