#include "driver/rounded_weights.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "frontends/npz.h"
#include "graph/dtype.h"
#include "graph_tune/error.h"
#include "support/files.h"
#include "support/hash.h"

namespace graph_tune {
namespace {

std::string digest_of_all(const std::map<std::string, Tensor>& tensors) {
  std::string digests;
  for (const auto& [name, tensor] : tensors) digests += name + digest_of(tensor);
  return digest(digests);
}

}  // namespace

bool can_store_rounded_weights(const std::filesystem::path& config) {
  std::error_code ignored;
  if (config.empty() || std::filesystem::is_other(config, ignored)) return false;
  const nlohmann::json path = resolved(config).string();
  return nlohmann::json::parse(path.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)) == path;
}

RoundedFiles::~RoundedFiles() {
  std::error_code ignored;
  for (const auto& [path, is_new] : is_new_) {
    if (is_new) std::filesystem::remove(path, ignored);
  }
}

void RoundedFiles::store(Precision& precision) {
  std::map<std::string, Tensor> used;
  for (const LayerPrecision& layer : precision.layers) used.insert(precision.rounded.extract(layer.key()));
  if (used.empty()) return;
  precision.rounded_digest = digest_of_all(used);
  precision.rounded_file =
      resolved(config_).replace_extension(fmt::format("{:.8}.npz", precision.rounded_digest));
  std::error_code ignored;
  if (is_new_.try_emplace(precision.rounded_file, !std::filesystem::exists(precision.rounded_file, ignored))
          .second)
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
  if (digest_of_all(precision.rounded) != precision.rounded_digest)
    throw InputError(
        fmt::format("{} has other weights than it was tuned with; tune again", precision.rounded_file));
  return precision;
}

}  // namespace graph_tune
