#include "provider/options.h"

#include <fmt/format.h>

#include <charconv>
#include <sstream>

#include "driver/recording/recording_files.h"
#include "graph_tune/error.h"

namespace graph_tune::provider {
namespace {

// ONNX Runtime files a provider's options under its name in lower case.
constexpr std::string_view kPrefix = "ep.graphtuneexecutionprovider.";

template <class T>
T number(const std::string& key, const std::string& text, T least, T most) {
  T value{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || !(value >= least && value <= most))
    throw InputError(
        fmt::format(R"(the option "{}" is "{}"; use a number from {} to {})", key, text, least, most));
  return value;
}

void set(Options& options, const std::string& key, const std::string& value) {
  if (key == "config") {
    std::istringstream paths(value);
    for (std::string path; std::getline(paths, path);) {
      std::error_code ignored;
      const bool is_folder = std::filesystem::is_directory(path, ignored);
      std::ranges::copy(is_folder ? configs_in(path) : std::vector{ConfigFile::read(path)},
                        std::back_inserter(options.configs));
    }
  } else if (key == "record") {
    options.record = value;
  } else if (key == "prints_status") {
    options.prints_status = number(key, value, 0, 1) == 1;
  } else if (key == "threads") {
    options.network.threads = number(key, value, 0, 1024);
  } else if (key == "cache_size") {
    options.network.cache_size = number(key, value, 1, 1'000'000);
  } else if (key == "winograd") {
    options.network.winograd = number(key, value, 0, 1) == 1;
  } else if (key == "random_stream") {
    options.random_stream = number<uint32_t>(key, value, 0, UINT32_MAX);
  } else if (key == "keeps_weights") {
    options.keeps_weights = number(key, value, 0, 1) == 1;
  } else if (key == "budget") {
    options.budget_s = number(key, value, 0.0, 1e9);
  } else if (key == "model" || key == "records" || key == "library") {
    (key == "model" ? options.model : key == "records" ? options.records : options.library) = value;
  } else {
    throw InputError(fmt::format(
        "{} has no option \"{}\"; it has config, record, model, threads, cache_size, winograd, records, "
        "library, budget, prints_status, random_stream and keeps_weights",
        kName, key));
  }
}

}  // namespace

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
