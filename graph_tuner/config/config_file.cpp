// Configs on disk. A reader never sees half of one, and a failed write leaves the old one.
#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#include "graph_tune/error.h"
#include "graph_tuner/config/config.h"
#include "support/files.h"

namespace graph_tune {
namespace {

// Where the config is a link, the file may lie beside the link or beside its target.
std::filesystem::path beside(const std::filesystem::path& config, const std::filesystem::path& file) {
  std::error_code error;
  std::filesystem::path near = std::filesystem::absolute(config).replace_filename(file.filename());
  if (std::filesystem::exists(near, error)) return near;
  return std::filesystem::weakly_canonical(config, error).replace_filename(file.filename());
}

}  // namespace

Config read_config(const std::filesystem::path& path) {
  std::error_code ignored;
  try {
    if (std::filesystem::is_directory(path, ignored)) throw InputError("a folder, not a config");
    std::ifstream file(path, std::ios::binary);
    if (!file) throw InputError(fmt::format("cannot read the config: {}", std::strerror(errno)));
    // A model given by mistake may be gigabytes; its first byte gives it away.
    const int first = file.peek();
    if (std::string_view("{ \t\r\n\xEF").find(static_cast<char>(first)) == std::string_view::npos)
      throw InputError("not a config, which is a JSON object in UTF-8");
    std::ostringstream text;
    text << file.rdbuf();
    Config config = parse_config(text.view());
    if (config.precision && !config.precision->rounded_file.empty())
      config.precision->rounded_file = beside(path, config.precision->rounded_file);
    return config;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

void write_config(Config config, const std::filesystem::path& path) {
  if (config.precision)
    config.precision->rounded_file = std::filesystem::path(config.precision->rounded_file).filename();
  write_file(path, to_json(config));
}

}  // namespace graph_tune
