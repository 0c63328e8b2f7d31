#include "driver/rounded_weights.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "frontends/npz.h"
#include "graph_tune/error.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

std::string digest_of(const std::map<std::string, Tensor>& tensors) {
  std::string digests;
  for (const auto& [name, tensor] : tensors)
    digests += name + digest({reinterpret_cast<const char*>(tensor.data()), tensor.type().bytes()});
  return digest(digests);
}

std::filesystem::path resolved(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
}

}  // namespace

bool can_store_rounded_weights(const std::filesystem::path& config) {
  std::error_code ignored;
  if (config.empty() || std::filesystem::is_other(config, ignored)) return false;
  const nlohmann::json path = resolved(config).string();
  return nlohmann::json::parse(path.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) == path;
}

void store_rounded_weights(Precision& precision, const std::filesystem::path& config) {
  std::map<std::string, Tensor> used;
  for (const LayerPrecision& layer : precision.layers) used.insert(precision.rounded.extract(layer.key()));
  if (used.empty()) return;
  precision.rounded_digest = digest_of(used);
  precision.rounded_file =
      resolved(config).replace_extension(fmt::format("{:.8}.npz", precision.rounded_digest));
  write_npz(precision.rounded_file, used);
  precision.rounded = std::move(used);
}

Precision with_rounded_weights(Precision precision) {
  if (precision.rounded_file.empty()) return precision;
  if (std::error_code ignored; !std::filesystem::exists(precision.rounded_file, ignored))
    throw InputError(
        fmt::format("its rounded weights are missing; copy {} along with it, and open the config by its path",
                    precision.rounded_file));
  precision.rounded = read_npz(precision.rounded_file);
  if (digest_of(precision.rounded) != precision.rounded_digest)
    throw InputError(
        fmt::format("{} has other weights than it was tuned with; tune again", precision.rounded_file));
  return precision;
}

}  // namespace graph_tune
