// Runs a model on requests of any shapes. It holds a few specialisations of the model, usually one, each of
// which it takes from the cache or else compiles when a request first needs it.
#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "compiler/constants.h"
#include "compiler/executable.h"
#include "driver/cache/stored_program.h"
#include "driver/planning/planning.h"
#include "driver/running/held_model.h"
#include "graph_tune/dynamic_network.h"
#include "runtime/run_numbers.h"

namespace graph_tune {

// DynamicNetwork and Network are its public faces. All work is done under a ForkGuard, so the caller's
// `warn`, which may wait for a thread that forks, is called afterwards.
class Session {
 public:
  Session(HeldModel model, DynamicOptions options);
  // These two have one program, and refuse the shapes that it does not take. The assembly is that of the
  // plan.
  Session(const Model& model, const PlannedNetwork& planned, Assembly assembly, bool winograd);
  explicit Session(Executable library);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const ModelFacts& facts() const { return model_.facts(); }
  const std::vector<ConfigFile>& config_files() const { return options_.configs; }
  // Whether one of those computes a layer in a narrow type.
  bool is_narrow() const { return std::ranges::any_of(configs_, &Config::is_narrow); }
  // Whether the cache may hold the model's programs.
  bool has_cache() const { return model_.cache() != nullptr; }
  ModelBytes model_bytes();
  // `cancelled` is as the options' own, for this run alone. It must not wait for a thread that forks.
  NamedTensors run(const NamedTensors& tensors, const Host& host,
                   const std::function<bool()>& cancelled = {});
  // For a session with one program: that program, and the values that it is accurate for.
  Executable& executable() { return only_->executable; }
  const std::vector<InputRange>& input_ranges() const { return only_->input_ranges; }
  int64_t next_run_number() { return runs_.next(); }
  std::vector<NamedShapes> cached_shapes();
  size_t weights_bytes();

 private:
  struct Loaded {
    Executable executable;
    ServedShapes served;
    bool is_narrow = false;
    std::vector<InputRange> input_ranges;
    std::optional<size_t> range;  // the number of the config for several shapes that it follows
  };
  using Warnings = std::vector<std::string>;
  // Fills in all but the program, which is made from the result.
  using Assemble = std::function<Assembly(SpecialisedProgram& made, const Warn& warn)>;

  void start_threads(int threads);
  OnnxSource source() { return model_.source().with_padding(options_.padding); }
  void load(Warnings& warnings);
  std::shared_ptr<Loaded> loaded_for(const NamedTensors& tensors, bool may_narrow, Warnings& warnings);
  std::shared_ptr<Loaded> find_loaded(const NamedTensors& tensors, bool may_narrow);
  std::shared_ptr<Loaded> for_config(size_t number, Warnings& warnings);
  std::shared_ptr<Loaded> for_shapes(const NamedShapes& shapes, Warnings& warnings);
  Model import_open(const NamedShapes& shapes, const Warn& warn);
  Assembly assembly_of(const Model& model, const std::optional<NamedConfig>& config, SpecialisedProgram& made,
                       const Warn& warn) const;
  std::optional<NamedConfig> borrowed_for(const Model& model, const NamedShapes& shapes) const;

  // The first of the cache's entries with these names that `suits`. Otherwise it compiles what `assemble`
  // gives, and stores that under the first name that is free.
  SpecialisedProgram obtain(const std::vector<std::string>& names,
                            const std::function<bool(const SpecialisedProgram&)>& suits,
                            const Assemble& assemble);
  std::shared_ptr<Loaded> link(SpecialisedProgram specialisation) const;
  std::shared_ptr<Loaded> add(SpecialisedProgram specialisation, std::optional<size_t> range,
                              Warnings& warnings);
  bool may_need_another(const ServedShapes& served) const;

  void on_lent_threads(const Host& host, const std::function<void()>& job);
  void deliver(const Warnings& warnings) const;

  DynamicOptions options_;
  Target target_;
  std::shared_ptr<runtime::ThreadPool> pool_;
  std::string key_;                // of all that shapes a program, besides the model and the request
  std::vector<Config> configs_;    // as they were fitted to the model
  bool has_input_ranges_ = false;  // some config has, so any request may need the float32 model
  std::shared_ptr<Loaded> only_;
  ConstantPool constants_;
  runtime::RunNumbers runs_;

  std::mutex compiling_;  // guards these two; runs of what is loaded do not wait for it
  HeldModel model_;
  bool has_warned_ = false;

  std::mutex loaded_mutex_;
  std::list<std::shared_ptr<Loaded>> loaded_;  // the latest to run comes first
};

}  // namespace graph_tune
