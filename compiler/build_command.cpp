#include <fmt/format.h>

#include "graph_tune/build.h"
#include "support/process.h"

namespace graph_tune {
namespace {

constexpr std::string_view kObject = "{obj}";
constexpr std::string_view kLibrary = "{lib}";

// In one pass, so that a path which holds a placeholder stays as it is.
std::string substitute(std::string_view word, const std::string& object, const std::string& library) {
  std::string result;
  while (!word.empty()) {
    if (word.starts_with(kObject)) {
      result += object;
      word.remove_prefix(kObject.size());
    } else if (word.starts_with(kLibrary)) {
      result += library;
      word.remove_prefix(kLibrary.size());
    } else {
      result += word.front();
      word.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace

BuildFunction build_command(const std::string& command, double timeout_s) {
  const std::vector<std::string> pattern = split_command(command);
  for (const std::string_view placeholder : {kObject, kLibrary}) {
    if (command.find(placeholder) == std::string::npos) {
      throw InputError(fmt::format("the build command `{}` lacks {}; write it like `cc -shared {} -o {}`",
                                   command, placeholder, kObject, kLibrary));
    }
  }
  require_program(pattern[0]);
  return [pattern, timeout_s](const std::filesystem::path& object, const std::filesystem::path& library) {
    std::vector<std::string> words = pattern;
    for (std::string& word : words) word = substitute(word, object, library);
    run_command(words, timeout_s);
    if (!std::filesystem::exists(library)) {
      throw BuildError(fmt::format("{} succeeded, but did not write {}", words[0], library.string()));
    }
  };
}

}  // namespace graph_tune
