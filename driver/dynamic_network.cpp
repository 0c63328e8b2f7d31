#include "graph_tune/dynamic_network.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "driver/borrowing.h"
#include "driver/config_fit.h"
#include "driver/machine.h"
#include "driver/model.h"
#include "driver/network.h"
#include "driver/planning.h"
#include "frontends/onnx.h"
#include "support/fork_guard.h"

namespace graph_tune {
namespace {

bool is_fixed(const DeclaredTensor& tensor) {
  return tensor.shape &&
         std::ranges::all_of(*tensor.shape, [](const auto& extent) { return extent.index() == 0; });
}

template <class Port>
NamedShapes shapes_of(const std::vector<Port>& inputs) {
  NamedShapes shapes;
  for (const auto& [name, type] : inputs) shapes[name] = type.shape;
  return shapes;
}

OnnxSource guarded(const std::function<OnnxSource()>& read) {
  const ForkGuard guard;
  return read();
}

}  // namespace

// All work is done under a ForkGuard, so the caller's `warn`, which may wait for a thread that forks, is
// called afterwards.
class DynamicNetwork::State {
 public:
  State(OnnxSource source, DynamicOptions options)
      : inputs(source.inputs()),
        outputs(source.outputs()),
        optional_inputs_(source.optional_inputs()),
        source_(std::move(source)),
        options_(std::move(options)) {
    if (options_.cache_size < 1) throw InputError("the cache must hold at least 1 set of shapes");
    std::vector<std::string> warnings;
    load([&](const std::string& message) { warnings.push_back(message); });
    deliver(warnings);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    const ForkGuard guard;
    cache_.clear();
  }

  NamedTensors run(const NamedTensors& tensors) {
    std::vector<std::string> warnings;
    NamedTensors results;
    {
      const Turn turn(mutex_);
      if (source_) select(tensors, [&](const std::string& message) { warnings.push_back(message); });
      results = cache_.front().network.run(tensors);
    }
    deliver(warnings);
    return results;
  }

  std::vector<NamedShapes> cached_shapes() {
    const Turn turn(mutex_);
    std::vector<NamedShapes> shapes;
    for (const Entry& entry : cache_) shapes.push_back(entry.shapes);
    return shapes;
  }

  size_t weights_bytes() {
    const ForkGuard guard;
    return constants_.live_bytes();
  }

  const std::vector<DeclaredTensor> inputs;
  const std::vector<DeclaredTensor> outputs;

 private:
  struct Entry {
    NamedShapes shapes;
    Network network;
  };

  struct Turn {
    explicit Turn(std::mutex& mutex) : lock(mutex) {}
    ForkGuard guard;
    std::scoped_lock<std::mutex> lock;
  };

  void deliver(const std::vector<std::string>& warnings) const {
    if (options_.warn) std::ranges::for_each(warnings, options_.warn);
  }

  void load(const Warn& warn) {
    const ForkGuard guard;
    const std::vector<ConfigFile>& files = options_.configs;
    pool_ = std::make_shared<runtime::ThreadPool>(
        threads_for(options_.threads, files.empty() ? ConfigFile() : files[0], warn));
    // So a config of another model is refused now, and not at some later run.
    for (const ConfigFile& file : files) {
      const Model model = model_for(import(file.input_shapes(), warn), file);
      configs_.push_back(fitted_config(model, file, warn));
      compile(model, {to_json(configs_.back()), file.name}, warn);
    }
    const bool fixed = std::ranges::all_of(inputs, is_fixed);
    if (cache_.empty()) fixed ? compile(import({}, warn), {}, warn) : source_->require_support();
    if (fixed && optional_inputs_.empty()) source_.reset();
  }

  // Puts the network for these tensors at the front.
  void select(const NamedTensors& tensors, const Warn& warn) {
    NamedShapes shapes;
    for (const DeclaredTensor& input : inputs) {
      const auto found = tensors.find(input.name);
      if (found == tensors.end()) throw InputError(fmt::format("input \"{}\" is missing", input.name));
      shapes[input.name] = found->second.shape();
    }
    for (const DeclaredTensor& input : optional_inputs_) {
      if (tensors.contains(input.name)) shapes[input.name] = tensors.at(input.name).shape();
    }
    if (const auto entry = std::ranges::find(cache_, shapes, &Entry::shapes); entry != cache_.end()) {
      cache_.splice(cache_.begin(), cache_, entry);
      return;
    }
    const Model model = import(shapes, warn);
    in_order(model.inputs(), tensors);  // refuses wrong inputs before the wait for code
    compile(model, config_for(model, shapes), warn);
  }

  // Notices and warnings would only repeat themselves for later shapes.
  Warn if_first(const Warn& warn) const { return cache_.empty() ? warn : Warn(); }

  Model import(const NamedShapes& shapes, const Warn& warn) const {
    return model_of(source_.value(), {.given_shapes = shapes, .notice = if_first(warn)});
  }

  ConfigFile config_for(const Model& model, const NamedShapes& shapes) const {
    if (configs_.empty()) return {};
    Config nearest = nearest_config(configs_, shapes);
    if (shapes_of(nearest.inputs) == shapes) return {to_json(nearest)};
    if (!options_.winograd) nearest.rounding_limit = 0;
    return {to_json(borrowed_config(model.impl().graph, nearest, target_, pool_->threads()))};
  }

  void compile(const Model& model, const ConfigFile& config, const Warn& warn) {
    const NetworkOptions options{config, {.threads = pool_->threads()}, options_.winograd, if_first(warn)};
    const auto pack = [this](std::span<const Constant> constants, int threads) {
      return constants_.pack(constants, threads);
    };
    const Plan plan = plan_network(model, options, target_).plan;
    cache_.push_front({shapes_of(model.inputs()), network_of(plan, target_, {.pool = pool_, .pack = pack})});
    if (std::ssize(cache_) > options_.cache_size) cache_.pop_back();
  }

  const std::vector<DeclaredTensor> optional_inputs_;
  std::optional<OnnxSource> source_;  // holds the unpacked weights, so only while it may be imported again
  DynamicOptions options_;
  std::vector<Config> configs_;
  Target target_ = target_of({});
  std::shared_ptr<runtime::ThreadPool> pool_;
  ConstantPool constants_;
  std::mutex mutex_;
  std::list<Entry> cache_;  // the latest first
};

DynamicNetwork DynamicNetwork::load(const std::filesystem::path& path, const DynamicOptions& options) {
  return DynamicNetwork(std::make_shared<State>(guarded([&] { return OnnxSource::read(path); }), options));
}

DynamicNetwork DynamicNetwork::from_bytes(std::string_view onnx, const DynamicOptions& options) {
  return DynamicNetwork(
      std::make_shared<State>(guarded([&] { return OnnxSource::parse(onnx, "model"); }), options));
}

const std::vector<DeclaredTensor>& DynamicNetwork::inputs() const { return state_->inputs; }
const std::vector<DeclaredTensor>& DynamicNetwork::outputs() const { return state_->outputs; }
NamedTensors DynamicNetwork::run(const NamedTensors& inputs) { return state_->run(inputs); }
std::vector<NamedShapes> DynamicNetwork::cached_shapes() const { return state_->cached_shapes(); }
size_t DynamicNetwork::weights_bytes() const { return state_->weights_bytes(); }

}  // namespace graph_tune
