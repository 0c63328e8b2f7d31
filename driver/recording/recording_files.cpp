#include "driver/recording/recording_files.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "frontends/onnx.h"
#include "support/hash.h"
#include "support/private_files.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "graph_tune recording";
constexpr int kVersion = 1;
constexpr std::string_view kEntrySuffix = ".model.json";
constexpr std::string_view kConfigSuffix = ".best.json";

}  // namespace

RecordingFiles::RecordingFiles(const fs::path& folder, const std::string& name)
    : entry((folder / name) += kEntrySuffix),
      config((folder / name) += kConfigSuffix),
      requests(folder / "requests" / name) {}

RecordedModel read_entry(const fs::path& path) try {
  const Json json = Json::parse(read_file(path));
  if (json.at("format") != kFormat || json.at("version") != kVersion)
    throw InputError(
        fmt::format("{} is not of a recording of version {}; upgrade graph_tune, or record again",
                    path.string(), kVersion));
  RecordedModel model{.path = json.at("path").get<std::string>(),
                      .digest = json.at("digest").get<std::string>(),
                      .is_whole = json.at("whole").get<bool>(),
                      .threads = json.at("threads").get<int>(),
                      .padding = json.at("padding").get<std::string>()};
  for (const Json& entry : json.at("shapes"))
    model.usage[entry.at("inputs").get<NamedShapes>()] += entry.at("count").get<double>();
  return model;
} catch (const Json::exception& error) {
  throw InputError(fmt::format("{} is damaged: {}", path.string(), error.what()));
}

std::string entry_text(const RecordedModel& model) {
  Json json{{"format", kFormat},        {"version", kVersion},     {"path", model.path.string()},
            {"digest", model.digest},   {"whole", model.is_whole}, {"threads", model.threads},
            {"padding", model.padding}, {"shapes", Json::array()}};
  for (const auto& [shapes, count] : model.usage)
    json["shapes"].push_back({{"count", std::llround(count)}, {"inputs", shapes}});
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::vector<fs::path> files_ending_in(const fs::path& folder, std::string_view suffix) {
  std::vector<fs::path> files = files_in(folder);
  std::erase_if(files, [&](const fs::path& file) { return !file.native().ends_with(suffix); });
  std::ranges::sort(files);
  return files;
}

std::vector<ConfigFile> configs_in(const fs::path& folder) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored))
    throw InputError(folder.string() + " is no folder");
  std::vector<ConfigFile> configs;
  for (const fs::path& file : files_ending_in(folder, kConfigSuffix))
    configs.push_back(ConfigFile::read(file));
  return configs;
}

std::string digest_of_model(const fs::path& path) {
  std::string all;
  for (const fs::path& file : OnnxSource::read(path).files())
    all = all.empty() ? digest(read_file(file)) : digest(all + digest(read_file(file)));
  return all;
}

bool RecordedModel::is_in(const fs::path& file) const try {
  return digest_of_model(file) == digest;
} catch (const InputError&) {
  return false;
}

std::vector<RecordedModel> read_recording(const fs::path& folder) {
  std::vector<RecordedModel> models;
  for (const fs::path& entry : files_ending_in(folder, kEntrySuffix)) {
    const std::string name = entry.filename();
    const RecordingFiles files(folder, name.substr(0, name.size() - kEntrySuffix.size()));
    RecordedModel& model = models.emplace_back(read_entry(entry));
    model.config = files.config;
    model.records = folder / (model.is_whole ? "records.jsonl" : kRecordsOfParts);
    model.requests = files_ending_in(files.requests, ".npz");
  }
  return models;
}

}  // namespace graph_tune
