#include "graph_tune/matching_configs.h"

#include <algorithm>

#include "driver/config_fit.h"
#include "driver/model.h"
#include "support/fork_guard.h"

namespace graph_tune {
namespace {

// Most configs of other models fail this test, which needs no import.
bool takes_inputs(const OnnxSource& source, const Config& config) {
  std::vector<DeclaredTensor> ports = source.inputs();
  std::ranges::copy(source.optional_inputs(), std::back_inserter(ports));
  const auto fits = [](const auto& declared, int64_t extent) {
    return declared.index() != 0 || std::get<0>(declared) == extent;
  };
  return std::ranges::all_of(config.inputs, [&](const InputConfig& input) {
    const auto port = std::ranges::find(ports, input.name, &DeclaredTensor::name);
    return port != ports.end() && (!port->shape || std::ranges::equal(*port->shape, input.type.shape, fits));
  });
}

bool applies(const OnnxSource& source, const ConfigFile& file, std::vector<std::string>& warnings) {
  const Config config = parse_config_file(file);
  if (!takes_inputs(source, config)) return false;
  const bool has_same_structure = config.model == source.fingerprint();
  if (has_same_structure && !(config.precision && config.precision->is_narrow())) return true;
  try {
    const OpenShapes open = config.shapes();
    const Model written =
        model_of(source, {.given_shapes = open.samples.empty() ? open.shapes : NamedShapes(), .open = open});
    fitted_config(model_for(written, file), file, {});
    return true;
  } catch (const InputError& error) {
    if (has_same_structure) warnings.emplace_back(error.what());
  } catch (const UnsupportedError&) {  // NOLINT(bugprone-empty-catch): such a model has no config
  }
  return false;
}

}  // namespace

MatchingConfigs matching_configs(const std::filesystem::path& model, const std::vector<ConfigFile>& configs,
                                 const Warn& warn) {
  MatchingConfigs matching;
  std::vector<std::string> warnings;
  {
    const ForkGuard guard;
    const OnnxSource source = OnnxSource::read(model);
    matching.inputs = source.inputs();
    matching.has_external_data = source.files().size() > 1;
    std::ranges::copy_if(configs, std::back_inserter(matching.configs),
                         [&](const ConfigFile& file) { return applies(source, file, warnings); });
  }
  // Beside a config that applies, the others are those of a model with the same structure.
  if (warn && matching.configs.empty()) std::ranges::for_each(warnings, warn);
  return matching;
}

}  // namespace graph_tune
