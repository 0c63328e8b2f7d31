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
    return parse_config(text.view());
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

void write_config(const Config& config, const std::filesystem::path& path) {
  write_file(path, to_json(config));
}

}  // namespace graph_tune
