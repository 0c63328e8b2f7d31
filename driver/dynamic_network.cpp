#include "graph_tune/dynamic_network.h"

#include <fmt/format.h>

#include <malloc.h>
#include <algorithm>
#include <deque>
#include <future>
#include <list>
#include <mutex>

#include "driver/borrowing.h"
#include "driver/config_fit.h"
#include "driver/host_outputs.h"
#include "driver/machine.h"
#include "driver/model.h"
#include "driver/network.h"
#include "driver/planning.h"
#include "driver/specialisation.h"
#include "frontends/onnx.h"
#include "runtime/run_numbers.h"
#include "support/fork_guard.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

bool has_fixed_shape(const DeclaredTensor& tensor) {
  return tensor.shape &&
         std::ranges::all_of(*tensor.shape, [](const auto& extent) { return extent.index() == 0; });
}

// Where a name of the model's stands for two extents. Some exporters give unrelated dimensions one name, so
// that alone is no error.
std::string disagreement(const std::vector<DeclaredTensor>& inputs, const NamedShapes& shapes) {
  std::map<std::string, std::pair<std::string, int64_t>> firsts;
  for (const auto& [input, type, declared] : inputs) {
    const Shape& shape = shapes.at(input);
    for (size_t axis = 0; declared && axis < std::min(shape.size(), declared->size()); ++axis) {
      const auto* name = std::get_if<std::string>(&(*declared)[axis]);
      if (name == nullptr || name->empty()) continue;
      const auto& [other, extent] = firsts.try_emplace(*name, input, shape[axis]).first->second;
      if (extent != shape[axis])
        return fmt::format(R"(the inputs disagree on the dimension "{}": it is {} in "{}" and {} in "{}")",
                           *name, extent, other, shape[axis], input);
    }
  }
  return "";
}

void check_shape(const DeclaredTensor& input, const Shape& shape) {
  const auto fits = [](const auto& declared, int64_t extent) {
    return declared.index() != 0 || std::get<0>(declared) == extent;
  };
  if (!input.shape || std::ranges::equal(*input.shape, shape, fits)) return;
  std::vector<std::string> extents;
  for (const auto& extent : *input.shape)
    extents.push_back(std::visit([](const auto& value) { return fmt::format("{}", value); }, extent));
  std::ranges::replace(extents, std::string(), std::string("?"));
  throw InputError(fmt::format("input \"{}\" has the wrong shape: it is {}, but the model takes [{}]",
                               input.name, shape_text(shape), fmt::join(extents, ",")));
}

// The network, compiled for the shapes that it serves.
struct Form {
  Form(const Plan& plan, ServedShapes shapes, const Target& target, const ExecutableOptions& options)
      : executable(compile_plan(plan, target, options)), served(std::move(shapes)) {
    for (const auto& [name, type] : plan.inputs) inputs.push_back({name, open_type(type)});
  }

  bool takes(const NamedTensors& tensors) const {
    std::vector<Shape> given;
    for (const TensorInfo& input : inputs) {
      const auto found = tensors.find(input.name);
      if (found == tensors.end()) return false;
      given.push_back(found->second.shape());
    }
    return tensors.size() == inputs.size() && served.contains(given);
  }

  bool is_fixed() const { return std::ranges::all_of(served.inputs, &Extents::is_fixed); }

  Executable executable;
  std::vector<TensorInfo> inputs;
  ServedShapes served;
  const Config* range = nullptr;  // the config for several shapes that it comes from
};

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
        metadata(source.metadata()),
        optional_inputs_(source.optional_inputs()),
        source_(std::move(source)),
        options_(std::move(options)) {
    if (options_.cache_size < 1) throw InputError("the cache must hold at least 1 form");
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

  NamedTensors run(const NamedTensors& tensors, const Host& host) {
    std::vector<std::string> warnings;
    NamedTensors results;
    {
      std::optional<ForkGuard> guard(std::in_place);
      RunOptions options{.number = next_run_number()};
      HostOutputs given(host, tensors);
      if (host.allocate) options.allocate = std::bind_front(&HostOutputs::allocate, &given);
      if (options_.cancelled) {
        options.cancelled = [&] {
          guard.reset();
          const bool is_cancelled = options_.cancelled();
          guard.emplace();
          return is_cancelled;
        };
      }
      const auto form = form_for(tensors, [&](const std::string& message) { warnings.push_back(message); });
      const std::vector<Tensor> ordered = in_order(form->inputs, tensors);
      std::vector<Tensor> values;
      on_lent_threads(host, [&] { values = form->executable.evaluate(ordered, options); });
      given.deliver(values);
      for (size_t i = 0; i < values.size(); ++i) results[outputs[i].name] = std::move(values[i]);
    }
    deliver(warnings);
    return results;
  }

  std::vector<NamedShapes> cached_shapes() {
    const ForkGuard guard;
    const std::scoped_lock lock(cache_mutex_);
    std::vector<NamedShapes> all;
    for (const auto& form : cache_) {
      NamedShapes& shapes = all.emplace_back();
      for (const auto& [name, type] : form->inputs) shapes[name] = type.shape;
    }
    return all;
  }

  size_t weights_bytes() {
    const ForkGuard guard;
    return constants_.live_bytes();
  }

  const std::vector<DeclaredTensor> inputs;
  const std::vector<DeclaredTensor> outputs;
  const ModelMetadata metadata;

 private:
  // A seed takes the place of the bits that differ between sessions.
  int64_t next_run_number() {
    constexpr int64_t kRuns = runtime::RunNumbers::kCountedRuns;
    constexpr int64_t kSeeds = int64_t{1} << 30;  // so that a number is within the bounds of an extent
    const int64_t number = runs_.next();
    return options_.seed ? *options_.seed % kSeeds * kRuns + number % kRuns : number;
  }

  void on_lent_threads(const Host& host, const std::function<void()>& job) {
    if (!host.lend_threads || !options_.borrows_threads || !pool_->begin_loan()) return job();
    std::packaged_task<void()> task([&] {
      const ForkGuard::Inherited guard;
      job();
    });
    std::future<void> outcome = task.get_future();
    const std::unique_ptr<runtime::ThreadPool, void (*)(runtime::ThreadPool*)> loan(
        pool_.get(), [](runtime::ThreadPool* pool) { pool->end_loan(); });
    host.lend_threads(pool_->threads(), [&] {
      pool_->join([](void* data) { (*static_cast<decltype(task)*>(data))(); }, &task);
    });
    outcome.get();
  }

  void deliver(const std::vector<std::string>& warnings) const {
    if (options_.warn) std::ranges::for_each(warnings, options_.warn);
  }

  void load(const Warn& warn) {
    const ForkGuard guard;
    const std::vector<ConfigFile>& files = options_.configs;
    pool_ = std::make_shared<runtime::ThreadPool>(
        threads_for(options_.threads, files.empty() ? ConfigFile() : files[0], warn),
        options_.borrows_threads);
    // So a config of another model is refused now, and not at some later run.
    for (const ConfigFile& file : files) {
      SpecialisedModel imported = import(parse_config_file(file).shapes(), warn);
      imported.model = model_for(imported.model, file);
      configs_.push_back(fitted_config(imported.model, file, warn));
      compile(imported, {to_json(configs_.back()), file.name}, warn,
              configs_.back().samples.empty() ? nullptr : &configs_.back());
    }
    const bool fixed = std::ranges::all_of(inputs, has_fixed_shape);
    if (cache_.empty() && fixed) compile(import({}, warn), {}, warn);
    if (cache_.empty()) source_->require_support();
    if (cache_.empty() && options_.compiles_ahead) compile_ahead(warn);
    if (fixed && optional_inputs_.empty()) source_.reset();
  }

  void compile_ahead(const Warn& warn) {
    constexpr int64_t kUsualLength = 32;
    NamedShapes shapes;
    for (const auto& [name, type, declared] : inputs) {
      if (!declared) return;
      Shape& shape = shapes[name];
      for (const auto& extent : *declared)
        shape.push_back(extent.index() == 0 ? std::get<0>(extent) : shape.empty() ? 1 : kUsualLength);
    }
    try {
      compile(import_open(shapes, warn), {}, warn);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the first run has shapes that it takes
    } catch (const UnsupportedError&) {  // NOLINT(bugprone-empty-catch): or is told why not
    }
  }

  // One for exactly these shapes is best, then that of the nearest range, then any other.
  std::shared_ptr<Form> cached(const NamedTensors& tensors) {
    const std::scoped_lock lock(cache_mutex_);
    if (!source_) return cache_.front();
    constexpr int kDoesNotFit = 3;
    const auto misfit = [&](const std::shared_ptr<Form>& form) {
      if (!form->takes(tensors)) return std::pair(kDoesNotFit, 0.0);
      if (form->range == nullptr) return std::pair(form->is_fixed() ? 0 : 2, 0.0);
      return std::pair(1, configs_.size() > 1 ? distance(*form->range, shapes_of(tensors)) : 0);
    };
    auto best = std::pair(kDoesNotFit, 0.0);
    for (auto form = cache_.begin(); form != cache_.end();) {
      const auto next = std::next(form);
      if (const auto own = misfit(*form); own < best) {
        best = own;
        cache_.splice(cache_.begin(), cache_, form);
      }
      form = next;
    }
    return best.first == kDoesNotFit ? nullptr : cache_.front();
  }

  std::shared_ptr<Form> form_for(const NamedTensors& tensors, const Warn& warn) {
    if (auto form = cached(tensors)) return form;
    NamedShapes shapes;
    for (const DeclaredTensor& input : inputs) {
      const auto found = tensors.find(input.name);
      if (found == tensors.end()) throw InputError(fmt::format("input \"{}\" is missing", input.name));
      shapes[input.name] = found->second.shape();
    }
    for (const DeclaredTensor& input : optional_inputs_) {
      if (tensors.contains(input.name)) shapes[input.name] = tensors.at(input.name).shape();
    }

    for (const DeclaredTensor& input : inputs) check_shape(input, shapes[input.name]);
    const std::scoped_lock lock(compiling_);
    if (auto form = cached(tensors)) return form;
    for (const Config& config : configs_) {
      if (config.samples.empty() && config.shapes().shapes == shapes)
        return compile(import(config.shapes(), warn), {to_json(config)}, warn);
    }
    std::shared_ptr<Form> form;
    {
      const SpecialisedModel imported = import_open(shapes, warn);
      in_order(imported.model.inputs(), tensors);  // refuses wrong inputs before the wait for code
      form = compile(imported, borrowed_for(imported.model, shapes), warn);
    }
    malloc_trim(0);  // the weights that the passes made have just been freed
    return form;
  }

  // Notices and warnings would only repeat themselves for later forms.
  Warn if_first(const Warn& warn) const { return has_compiled_ ? Warn() : warn; }

  SpecialisedModel import(const OpenShapes& open, const Warn& warn) const {
    return specialised_model(source_.value(),
                             {.given_shapes = open.samples.empty() ? open.shapes : NamedShapes(),
                              .notice = if_first(warn),
                              .open = open});
  }

  // With every dimension open that the model leaves open.
  SpecialisedModel import_open(const NamedShapes& shapes, const Warn& warn) const {
    OpenShapes open{shapes, {shapes}};
    for (const auto* ports : {&inputs, &optional_inputs_}) {
      for (const auto& [name, type, declared] : *ports) {
        for (size_t axis = 0; shapes.contains(name) && axis < shapes.at(name).size(); ++axis) {
          if (!declared || (axis < declared->size() && (*declared)[axis].index() != 0))
            open.shapes[name][axis] = OpenShapes::kOpen;
        }
      }
    }
    const std::string cause = disagreement(inputs, shapes);
    try {
      SpecialisedModel imported = import(open, warn);
      const Model::Impl& model = imported.model.impl();
      check_requirements(model.graph, model.dimensions(shapes));
      return imported;
    } catch (const InputError& error) {
      if (cause.empty()) throw;
      throw InputError(fmt::format("{}; {}", cause, error.what()));
    }
  }

  ConfigFile borrowed_for(const Model& model, const NamedShapes& shapes) const {
    if (configs_.empty()) return {};
    Config nearest =
        std::ranges::min(configs_, {}, [&](const Config& config) { return distance(config, shapes); });
    if (!options_.winograd) nearest.rounding_limit = 0;
    Config config = borrowed_config(model.impl().graph, nearest, target_, pool_->threads());
    config.samples = model.impl().open.samples;
    return {to_json(config)};
  }

  std::shared_ptr<Form> compile(const SpecialisedModel& imported, const ConfigFile& config, const Warn& warn,
                                const Config* range = nullptr) {
    const NetworkOptions options{config, {.threads = pool_->threads()}, options_.winograd, if_first(warn)};
    const auto pack = [this](std::span<const Constant> constants, int threads) {
      malloc_trim(0);  // what importing and compiling have freed would add to the peak
      return constants_.pack(constants, threads);
    };
    auto form = std::make_shared<Form>(plan_network(imported.model, options, target_).plan, imported.served,
                                       target_, ExecutableOptions{.pool = pool_, .pack = pack});
    form->range = range;
    has_compiled_ = true;
    const std::scoped_lock lock(cache_mutex_);
    cache_.push_front(form);
    const auto may_go = [](const auto& other) { return other->range == nullptr; };
    if (std::ranges::count_if(cache_, may_go) > options_.cache_size)
      cache_.erase(std::next(std::ranges::find_if(cache_.rbegin(), cache_.rend(), may_go)).base());
    return form;
  }

  const std::vector<DeclaredTensor> optional_inputs_;
  std::optional<OnnxSource> source_;  // holds the unpacked weights, so only while it may be imported again
  DynamicOptions options_;
  std::deque<Config> configs_;
  Target target_ = target_of({});
  std::shared_ptr<runtime::ThreadPool> pool_;
  ConstantPool constants_;
  runtime::RunNumbers runs_;
  std::mutex compiling_;  // runs of the cached forms do not wait for it
  bool has_compiled_ = false;
  std::mutex cache_mutex_;
  std::list<std::shared_ptr<Form>> cache_;  // the latest first
};

DynamicNetwork DynamicNetwork::load(const std::filesystem::path& path, const DynamicOptions& options) try {
  return DynamicNetwork(std::make_shared<State>(guarded([&] { return OnnxSource::read(path); }), options));
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

DynamicNetwork DynamicNetwork::from_bytes(std::string_view onnx, const DynamicOptions& options) try {
  return DynamicNetwork(
      std::make_shared<State>(guarded([&] { return OnnxSource::parse(onnx, "model"); }), options));
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

const std::vector<DeclaredTensor>& DynamicNetwork::inputs() const { return state_->inputs; }
const std::vector<DeclaredTensor>& DynamicNetwork::outputs() const { return state_->outputs; }
const ModelMetadata& DynamicNetwork::metadata() const { return state_->metadata; }
NamedTensors DynamicNetwork::run(const NamedTensors& inputs, const Host& host) try {
  return state_->run(inputs, host);
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}
std::vector<NamedShapes> DynamicNetwork::cached_shapes() const { return state_->cached_shapes(); }
size_t DynamicNetwork::weights_bytes() const { return state_->weights_bytes(); }

}  // namespace graph_tune
