#include "driver/running/session.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>

#include <algorithm>
#include <future>
#include <ranges>
#include <set>

#include "driver/machine.h"
#include "driver/planning/borrowing.h"
#include "driver/recording/recording_files.h"
#include "driver/running/matching_configs.h"
#include "driver/running/requests.h"
#include "support/fork_guard.h"
#include "support/hash.h"
#include "support/idle_code.h"
#include "support/memory.h"

namespace graph_tune {
namespace {

// A model that must be compiled for each size would otherwise fill the cache.
constexpr int kMostStoredForShapes = 4;

bool has_fixed_shape(const DeclaredTensor& tensor) {
  return tensor.shape &&
         std::ranges::all_of(*tensor.shape, [](const auto& extent) { return extent.index() == 0; });
}

Shape shape_of(const Shape& shape) { return shape; }
Shape shape_of(const Tensor& tensor) { return tensor.shape(); }

// `given` has shapes or tensors, by name.
template <class Named>
bool serves(const Program& program, const ServedShapes& served, const Named& given) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : program.inputs) {
    const auto found = given.find(input.name);
    if (found == given.end()) return false;
    shapes.push_back(shape_of(found->second));
  }
  return given.size() == shapes.size() && served.contains(shapes);
}

struct Bytes {
  explicit Bytes(const Tensor& tensor)
      : begin(reinterpret_cast<uintptr_t>(tensor.data())), end(begin + tensor.type().bytes()) {}
  bool overlap(const Bytes& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }

  uintptr_t begin;
  uintptr_t end;
};

// A host may give an input's own memory, as for a state that it updates in place. Kernels write results
// before they have read all of their operands, so such an output is computed elsewhere, and copied
// afterwards. Only a KV cache is extended where it is.
std::vector<Tensor> evaluate_for(const Host& host, Executable& executable, std::span<const Tensor> inputs,
                                 RunOptions options) {
  std::map<size_t, Tensor> postponed;
  const std::vector<Bytes> taken(inputs.begin(), inputs.end());
  const auto allocate = [&](size_t output, TensorType type) {
    auto* data = static_cast<std::byte*>(host.allocate(output, type.shape));
    if (data == nullptr) return Tensor(std::move(type));
    Tensor given(std::move(type), {std::shared_ptr<void>(), data});
    const auto& caches = executable.program().extended_inputs;
    const Bytes own(given);
    const auto is_in_the_way = [&](size_t input) {
      return own.overlap(taken[input]) &&
             !(caches.contains(output) && caches.at(output) == input && inputs[input].data() == data &&
               inputs[input].shape() == given.shape());
    };
    if (std::ranges::none_of(std::views::iota(size_t{0}, inputs.size()), is_in_the_way)) return given;
    return Tensor((postponed[output] = given).type());
  };
  if (host.allocate) options.allocate = std::ref(allocate);
  std::vector<Tensor> results = executable.evaluate(inputs, options);
  for (auto& [output, given] : postponed) {
    std::copy_n(results[output].data(), given.type().bytes(), given.data());
    results[output] = given;
  }
  return results;
}

// Tells the plans of one model apart. Its files are part of every name in the cache.
std::string name_of(const Model& model, const Config& config, const Assembly& assembly) {
  const std::span script(assembly.program.script);
  std::string text(reinterpret_cast<const char*>(script.data()), script.size_bytes());
  for (const Kernel& kernel : assembly.kernels) text += kernel.symbol;
  return digest(text + to_json(config) + fmt::format("{}", model.impl().open.samples));
}

HeldModel held(const OnnxSource& source) {
  const ForkGuard guard;
  return source.stamps().empty() ? HeldModel(source) : HeldModel::open(source.files()[0], source);
}

}  // namespace

Session::Session(HeldModel model, DynamicOptions options)
    : options_(std::move(options)), target_(target_of({})), runs_(options_.seed), model_(std::move(model)) {
  if (options_.cache_size < 1) throw InputError("the cache must hold at least 1 specialisation");
  Warnings warnings;
  try {
    const ForkGuard guard;
    load(warnings);
  } catch (const std::bad_alloc&) {
    throw out_of_memory();
  }
  deliver(warnings);
}

Session::Session(const Model& model, const PlannedNetwork& planned, Assembly assembly, bool winograd)
    : options_{.winograd = winograd, .padding = model.impl().source.value().padding()},
      target_(assembly.target),
      model_(held(model.impl().source.value())) {
  const ForkGuard guard;
  start_threads(planned.threads);
  has_input_ranges_ = !planned.config.input_ranges().empty();
  if (has_input_ranges_) model_.outlive_files();
  const std::string name = name_of(model, planned.config, assembly);
  const auto given = [&](SpecialisedProgram& made, const Warn&) {
    made.config = planned.config;
    return std::move(assembly);
  };
  only_ = link(obtain({name}, [](const SpecialisedProgram&) { return true; }, given));
  model_.release(has_input_ranges_);
}

Session::Session(Executable library) : only_(std::make_shared<Loaded>(Loaded{std::move(library)})) {}

Session::~Session() {
  const ForkGuard guard;
  loaded_.clear();
  only_.reset();
}

void Session::start_threads(int threads) {
  pool_ = std::make_shared<runtime::ThreadPool>(threads, options_.borrows_threads);
  key_ = fmt::format("{} {} {} {} {} {} {} {} {} {}", target_.triple, target_.cpu, target_.features,
                     target_.dot_products, target_.has_bfloat16, target_.l1_bytes, target_.l2_bytes,
                     pool_->threads(), options_.winograd, digest(options_.padding));
  for (const ConfigFile& file : options_.configs) key_ += digest(file.name) + digest(file.text);
}

void Session::load(Warnings& warnings) {
  std::vector<ConfigFile>& files = options_.configs;
  const Warn warn = [&](const std::string& message) { warnings.push_back(message); };
  if (!options_.config_folder.empty())
    std::ranges::copy(matching_configs(model_, configs_in(options_.config_folder), warn),
                      std::back_inserter(files));
  std::optional<NamedConfig> first;
  for (const ConfigFile& file : files) {
    NamedConfig config = parse_config_file(file);
    has_input_ranges_ |= !config.input_ranges().empty();
    if (!first) first = std::move(config);
  }
  start_threads(threads_for(options_.threads, first, warn));

  // What is wrong with the model or a config is reported now, and not at some later run.
  const bool has_fixed_shapes = std::ranges::all_of(facts().inputs, has_fixed_shape);
  if (files.empty() && !has_fixed_shapes) {
    model_.remembered("is supported", [&] {
      model_.source().require_support();
      return "yes";
    });
  }
  if (!has_fixed_shapes || !facts().optional_inputs.empty() || has_input_ranges_) model_.outlive_files();
  for (size_t number = 0; number < files.size(); ++number) for_config(number, warnings);
  if (!files.empty() || (!has_fixed_shapes && !options_.compiles_ahead)) return;
  const std::optional<NamedShapes> shapes = usual_shapes(facts());
  if (has_fixed_shapes) return void(for_shapes(shapes.value(), warnings));
  try {
    if (shapes) for_shapes(*shapes, warnings);
  } catch (const InputError&) {        // NOLINT(bugprone-empty-catch): the first run has shapes that it takes
  } catch (const UnsupportedError&) {  // NOLINT(bugprone-empty-catch): or is told why not
  }
}

NamedTensors Session::run(const NamedTensors& tensors, const Host& host,
                          const std::function<bool()>& cancelled) try {
  Warnings warnings;
  NamedTensors results;
  {
    std::optional<ForkGuard> guard(std::in_place);
    RunOptions options{runs_.next(), cancelled};
    if (options_.cancelled) {
      options.cancelled = [&] {
        guard.reset();
        const bool is_cancelled = options_.cancelled();
        guard.emplace();
        return is_cancelled;
      };
    }
    std::shared_ptr<Loaded> loaded = only_ ? only_ : loaded_for(tensors, true, warnings);
    std::vector<Tensor> ordered = in_order(loaded->executable.program().inputs, tensors);
    if (!is_within(loaded->input_ranges, tensors)) {
      loaded = loaded_for(tensors, false, warnings);
      ordered = in_order(loaded->executable.program().inputs, tensors);
    }
    const Program& program = loaded->executable.program();
    std::vector<Tensor> values;
    on_lent_threads(host,
                    [&] { values = evaluate_for(host, loaded->executable, ordered, std::move(options)); });
    for (size_t i = 0; i < values.size(); ++i) results[program.outputs[i].name] = std::move(values[i]);
  }
  deliver(warnings);
  return results;
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

// A program for exactly these shapes comes first, then one for a range, and then any other. Within each of
// these, narrow programs come first, and then the nearest range.
std::shared_ptr<Session::Loaded> Session::find_loaded(const NamedTensors& tensors, bool may_narrow) {
  const std::scoped_lock lock(loaded_mutex_);
  constexpr int kDoesNotFit = 3;
  const auto misfit = [&](const Loaded& own) {
    if ((own.is_narrow && !may_narrow) || !serves(own.executable.program(), own.served, tensors))
      return std::tuple(kDoesNotFit, false, 0.0);
    if (!own.range)
      return std::tuple(std::ranges::all_of(own.served.inputs, &Extents::is_fixed) ? 0 : 2, !own.is_narrow,
                        0.0);
    return std::tuple(1, !own.is_narrow,
                      configs_.size() > 1 ? distance(configs_[*own.range], shapes_of(tensors)) : 0);
  };
  auto best = std::tuple(kDoesNotFit, false, 0.0);
  for (auto next = loaded_.begin(); next != loaded_.end();) {
    const auto candidate = next++;
    if (const auto own = misfit(**candidate); own < best) {
      best = own;
      loaded_.splice(loaded_.begin(), loaded_, candidate);
    }
  }
  return std::get<0>(best) == kDoesNotFit ? nullptr : loaded_.front();
}

std::shared_ptr<Session::Loaded> Session::loaded_for(const NamedTensors& tensors, bool may_narrow,
                                                     Warnings& warnings) {
  if (auto loaded = find_loaded(tensors, may_narrow)) return loaded;
  const NamedShapes shapes = checked_shapes(facts(), tensors);
  const std::scoped_lock lock(compiling_);
  // A tensor that is no input of the model needs no program: the caller's check refuses it.
  NamedTensors inputs = tensors;
  std::erase_if(inputs, [&](const auto& input) { return !shapes.contains(input.first); });
  if (auto loaded = find_loaded(inputs, may_narrow)) return loaded;
  for (size_t number = 0; may_narrow && number < configs_.size(); ++number) {
    if (configs_[number].samples.empty() && configs_[number].shapes().shapes == shapes)
      return for_config(number, warnings);
  }
  return for_shapes(shapes, warnings);
}

std::shared_ptr<Session::Loaded> Session::for_config(size_t number, Warnings& warnings) {
  const auto plan = [&](SpecialisedProgram& made, const Warn& warn) {
    const NamedConfig config = parse_config_file(options_.configs[number]);
    const FittedModel fitted = fit_config(model_of(source(), import_options_for(config, warn)), config, warn);
    return assembly_of(fitted.model, fitted.config, made, warn);
  };
  SpecialisedProgram made =
      obtain({fmt::format("config {}", number)}, [](const SpecialisedProgram&) { return true; }, plan);
  if (number == configs_.size()) {
    configs_.push_back(made.config.value());
    has_warned_ = false;  // each config has warnings of its own
  }
  return add(std::move(made), configs_[number].samples.empty() ? std::nullopt : std::optional(number),
             warnings);
}

std::shared_ptr<Session::Loaded> Session::for_shapes(const NamedShapes& shapes, Warnings& warnings) {
  const auto plan = [&](SpecialisedProgram& made, const Warn& warn) {
    const Model model = import_open(shapes, warn);
    return assembly_of(model, borrowed_for(model, shapes), made, warn);
  };
  const auto suits = [&](const SpecialisedProgram& stored) {
    return serves(stored.program, stored.served, shapes);
  };
  std::vector<std::string> names;
  for (int i = 0; i < kMostStoredForShapes; ++i) names.push_back(fmt::format("shapes {}", i));
  return add(obtain(names, suits, plan), std::nullopt, warnings);
}

Assembly Session::assembly_of(const Model& model, const std::optional<NamedConfig>& config,
                              SpecialisedProgram& made, const Warn& warn) const {
  made.served = model.impl().served;
  made.config = config;
  return assemble(plan_network(model, {config, pool_->threads(), options_.winograd, warn}, target_).plan,
                  target_);
}

Model Session::import_open(const NamedShapes& shapes, const Warn& warn) try {
  OpenShapes open{shapes, {shapes}};
  open_as_declared(facts().inputs, open.shapes);
  open_as_declared(facts().optional_inputs, open.shapes);
  Model model =
      model_of(source(), {.notice = warn, .open = open, .guesses_typical_extents = configs_.empty()});
  check_requirements(model.impl().graph, model.impl().dimensions(shapes));
  return model;
} catch (const InputError& error) {
  const std::string cause = disagreement(facts(), shapes);
  if (cause.empty()) throw;
  throw InputError(fmt::format("{}; {}", cause, error.what()));
}

std::optional<NamedConfig> Session::borrowed_for(const Model& model, const NamedShapes& shapes) const {
  if (configs_.empty()) return {};
  Config nearest =
      std::ranges::min(configs_, {}, [&](const Config& config) { return distance(config, shapes); });
  if (!options_.winograd) nearest.rounding_limit = 0;
  Config config = borrowed_config(model.impl().graph, nearest, target_, pool_->threads());
  config.samples = model.impl().open.samples;
  return NamedConfig{std::move(config), "config"};
}

SpecialisedProgram Session::obtain(const std::vector<std::string>& names,
                                   const std::function<bool(const SpecialisedProgram&)>& suits,
                                   const Assemble& assemble) {
  const ModelCache* cache = model_.cache();
  std::string free_name;
  const auto look_up = [&]() -> std::optional<SpecialisedProgram> {
    free_name.clear();
    for (size_t i = 0; cache != nullptr && i < names.size(); ++i) {
      const std::optional<Archive> archive = cache->open(key_ + names[i]);
      std::optional<SpecialisedProgram> stored = archive ? read_program(*archive, suits) : std::nullopt;
      if (stored && suits(*stored)) {
        model_.release(may_need_another(stored->served));
        return stored;
      }
      if (!stored && free_name.empty()) free_name = key_ + names[i];
    }
    return std::nullopt;
  };
  if (std::optional<SpecialisedProgram> stored = look_up()) return *std::move(stored);
  // Of several workers that start together, one compiles, and the others map what it has stored.
  const Descriptor lock = free_name.empty() ? Descriptor() : cache->lock();
  if (std::optional<SpecialisedProgram> stored = free_name.empty() ? std::nullopt : look_up())
    return *std::move(stored);

  SpecialisedProgram made;
  Assembly assembly = assemble(made, [&](const std::string& message) { made.warnings.push_back(message); });
  // Now the assembly alone may hold the weights, so that packing frees them one by one. If that fails, a
  // model that has files can be read again.
  const bool may_be_needed = may_need_another(made.served);
  model_.release(may_be_needed || facts().files.empty());
  malloc_trim(0);
  if (free_name.empty()) {
    made.program = make_program(std::move(assembly));
  } else {
    make_and_store(made, std::move(assembly), *cache, free_name);
  }
  model_.release(may_be_needed);
  return made;
}

// Whether a later request could need another specialisation than this one.
bool Session::may_need_another(const ServedShapes& served) const {
  const std::vector<DeclaredTensor>& inputs = facts().inputs;
  if (!facts().optional_inputs.empty() || has_input_ranges_) return true;
  if (std::ranges::all_of(inputs, has_fixed_shape)) return configs_.size() + 1 < options_.configs.size();
  if (!options_.configs.empty() || !served.assumptions.empty() || !served.assumptions_if_empty.empty())
    return true;
  std::set<int> symbols;
  const auto is_as_open = [&](const auto& declared, const Extent& extent) {
    return declared.index() == 0 ||
           (extent.symbol() != nullptr && symbols.insert(extent.symbol()->number).second);
  };
  return !std::ranges::equal(inputs, served.inputs, [&](const DeclaredTensor& input, const Extents& shape) {
    return input.shape && std::ranges::equal(*input.shape, shape, is_as_open);
  });
}

std::shared_ptr<Session::Loaded> Session::link(SpecialisedProgram specialisation) const {
  const Config config = specialisation.config.value_or(Config());
  auto loaded = std::make_shared<Loaded>(Loaded{Executable(std::move(specialisation.program), pool_),
                                                std::move(specialisation.served), config.is_narrow(),
                                                config.input_ranges()});
  // What only the start has needed goes, before the first run brings the weights in.
  malloc_trim(0);
  unmap_idle_code();
  return loaded;
}

std::shared_ptr<Session::Loaded> Session::add(SpecialisedProgram specialisation, std::optional<size_t> range,
                                              Warnings& warnings) {
  // Those of later specialisations would only repeat them.
  if (!std::exchange(has_warned_, true))
    std::ranges::copy(specialisation.warnings, std::back_inserter(warnings));
  constants_.share(specialisation.program.constants);
  std::shared_ptr<Loaded> loaded = link(std::move(specialisation));
  loaded->range = range;
  const std::scoped_lock lock(loaded_mutex_);
  loaded_.push_front(loaded);
  const auto may_go = [](const auto& other) { return !other->range && !other->is_narrow; };
  if (std::ranges::count_if(loaded_, may_go) > options_.cache_size)
    loaded_.erase(std::next(std::ranges::find_if(loaded_.rbegin(), loaded_.rend(), may_go)).base());
  return loaded;
}

ModelBytes Session::model_bytes() {
  const ForkGuard guard;
  const std::scoped_lock lock(compiling_);
  return model_.bytes();
}

std::vector<NamedShapes> Session::cached_shapes() {
  const ForkGuard guard;
  const std::scoped_lock lock(loaded_mutex_);
  std::vector<NamedShapes> all;
  for (const auto& loaded : loaded_) {
    NamedShapes& shapes = all.emplace_back();
    for (const auto& [name, type] : loaded->executable.program().inputs) shapes[name] = type.shape;
  }
  return all;
}

size_t Session::weights_bytes() {
  const ForkGuard guard;
  return constants_.live_bytes();
}

void Session::on_lent_threads(const Host& host, const std::function<void()>& job) {
  if (!host.lend_threads || !options_.borrows_threads || !pool_->begin_loan()) return job();
  std::packaged_task<void()> task([&] {
    const ForkGuard::Inherited guard;
    job();
  });
  std::future<void> outcome = task.get_future();
  const std::unique_ptr<runtime::ThreadPool, void (*)(runtime::ThreadPool*)> loan(
      pool_.get(), [](runtime::ThreadPool* pool) { pool->end_loan(); });
  host.lend_threads(pool_->threads(),
                    [&] { pool_->join([](void* data) { (*static_cast<decltype(task)*>(data))(); }, &task); });
  outcome.get();
}

void Session::deliver(const Warnings& warnings) const {
  if (options_.warn) std::ranges::for_each(warnings, options_.warn);
}

}  // namespace graph_tune
