#include "driver/running/matching_configs.h"

#include <algorithm>

#include "driver/planning/config_fit.h"
#include "driver/rounded_weights.h"
#include "driver/running/requests.h"
#include "support/fork_guard.h"

namespace graph_tune {
namespace {

constexpr const char* kApplies = "applies";

// Most configs of other models fail this test, which needs no import.
bool takes_inputs(const ModelFacts& facts, const Config& config) {
  std::vector<DeclaredTensor> ports = facts.inputs;
  std::ranges::copy(facts.optional_inputs, std::back_inserter(ports));
  return std::ranges::all_of(config.inputs, [&](const InputConfig& input) {
    const auto port = std::ranges::find(ports, input.name, &DeclaredTensor::name);
    return port != ports.end() && fits(*port, input.type.shape);
  });
}

// kApplies, or else a warning, or nothing.
std::string verdict_on(const OnnxSource& source, const NamedConfig& config) {
  const bool has_same_structure = config.model == source.fingerprint();
  if (has_same_structure && !config.is_narrow()) return kApplies;
  try {
    fit_config(model_of(source, import_options_for(config, {})), config, {});
    return kApplies;
  } catch (const InputError& error) {
    return has_same_structure ? error.what() : "";
  } catch (const UnsupportedError&) {
    return "";
  }
}

// What is wrong with the file of rounded weights may be mended, so that is not remembered.
std::string remembered_verdict(HeldModel& model, const ConfigFile& file, const NamedConfig& config) {
  try {
    return model.remembered(file.name + file.text, [&] {
      std::string verdict = verdict_on(model.source(), config);
      if (verdict != kApplies && config.precision) with_rounded_weights(*config.precision);
      return verdict;
    });
  } catch (const InputError&) {
    return verdict_on(model.source(), config);
  }
}

}  // namespace

std::vector<ConfigFile> matching_configs(HeldModel& model, const std::vector<ConfigFile>& configs,
                                         const Warn& warn) {
  std::vector<ConfigFile> matching;
  std::vector<std::string> warnings;
  for (const ConfigFile& file : configs) {
    const ForkGuard guard;
    const NamedConfig config = parse_config_file(file);
    if (!takes_inputs(model.facts(), config)) continue;
    const std::string verdict = remembered_verdict(model, file, config);
    if (verdict == kApplies) matching.push_back(file);
    if (verdict != kApplies && !verdict.empty()) warnings.push_back(verdict);
  }
  // Beside a config that applies, the others are those of a model with the same structure.
  if (warn && matching.empty()) std::ranges::for_each(warnings, warn);
  return matching;
}

}  // namespace graph_tune
