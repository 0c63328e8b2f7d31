#include "provider/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <sstream>

#include "driver/recording/recording_files.h"
#include "graph_tune/error.h"

namespace graph_tune::provider {
namespace {

// ONNX Runtime files a provider's options under its name in lower case.
constexpr std::string_view kPrefix = "ep.graphtuneexecutionprovider.";

// An option as the user gave it.
struct Given {
  const std::string& key;
  const std::string& text;

  template <class T>
  T number(T least, T most) const {
    T value{};
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, value);
    if (parsed.ec != std::errc() || parsed.ptr != end || !(value >= least && value <= most))
      throw InputError(
          fmt::format(R"(the option "{}" is "{}"; use a number from {} to {})", key, text, least, most));
    return value;
  }
  bool flag() const { return number(0, 1) == 1; }
};

void add_configs(Options& options, Given given) {
  std::istringstream paths(given.text);
  for (std::string path; std::getline(paths, path);) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(path, ignored);
    std::ranges::copy(is_folder ? configs_in(path) : std::vector{ConfigFile::read(path)},
                      std::back_inserter(options.configs));
    if (const auto records = std::filesystem::path(path) / kRecordsOfParts;
        std::filesystem::exists(records, ignored))
      options.records_of_parts = records;
  }
}

enum Trait : uint8_t { kIsPath = 1, kTunes = 2 };

struct Option {
  std::string_view name;
  int traits;
  void (*set)(Options& to, Given given);
};

constexpr Option kOptions[] = {
    {"config", kIsPath, add_configs},
    {"record", kIsPath, [](Options& to, Given given) { to.record = given.text; }},
    {"model", kIsPath, [](Options& to, Given given) { to.model = given.text; }},
    {"threads", 0, [](Options& to, Given given) { to.network.threads = given.number(0, 1024); }},
    {"cache_size", 0, [](Options& to, Given given) { to.network.cache_size = given.number(1, 1'000'000); }},
    {"winograd", 0, [](Options& to, Given given) { to.network.winograd = given.flag(); }},
    {"padding", 0, [](Options& to, Given given) { to.network.padding = given.text; }},
    {"records", kIsPath | kTunes, [](Options& to, Given given) { to.records = given.text; }},
    {"library", kIsPath | kTunes, [](Options& to, Given given) { to.library = given.text; }},
    {"budget", kTunes, [](Options& to, Given given) { to.budget_s = given.number(0.0, 1e9); }},
    {"prints_status", 0, [](Options& to, Given given) { to.prints_status = given.flag(); }},
    {"random_stream", 0, [](Options& to, Given given) { to.random_stream = given.number(0U, UINT32_MAX); }},
    {"keeps_weights", 0, [](Options& to, Given given) { to.keeps_weights = given.flag(); }},
};

std::vector<std::string_view> names_with(int traits) {
  std::vector<std::string_view> names;
  for (const Option& option : kOptions) {
    if ((option.traits & traits) == traits) names.push_back(option.name);
  }
  return names;
}

void set(Options& options, const std::string& key, const std::string& value) {
  const auto* option = std::ranges::find(kOptions, key, &Option::name);
  if (option == std::end(kOptions))
    throw InputError(
        fmt::format("{} has no option \"{}\"; it has {}", kName, key, fmt::join(names_with(0), ", ")));
  option->set(options, {key, value});
}

}  // namespace

const std::string& option_names() {
  static const std::string kNames = fmt::format(R"({{"all": {}, "paths": {}, "tuning": {}}})", names_with(0),
                                                names_with(kIsPath), names_with(kTunes));
  return kNames;
}

Options options_of(const OrtSessionOptions& session, Log& log) {
  Options options;
  options.network.borrows_threads = true;
  options.network.warn = [&log](const std::string& message) { log.warn(message); };
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(&session, &entries));
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) set(options, key.substr(kPrefix.size()), value);
    if (key == "ep.context_enable") options.writes_compiled_model = value == "1";
    if (key == "ep.context_embed_mode") options.embeds_partitions = value == "1";
    if (key == "ep.context_file_path") options.compiled_path = value;
    if (key == "session.disable_cpu_ep_fallback") options.forbids_cpu = value == "1";
    if (key.starts_with("optimization.") || key.starts_with("session.disable_"))
      options.optimiser_settings[key] = value;
  }
  if (options.tunes() && !options.configs.empty())
    throw InputError(
        "give the provider either a config, or records, a library and a budget to make one from");
  return options;
}

}  // namespace graph_tune::provider
