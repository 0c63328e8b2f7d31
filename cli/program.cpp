#include "cli/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "cli/console.h"
#include "cli/parser.h"
#include "graph_tune/error.h"

namespace graph_tune::cli {
namespace {

using Words = std::vector<std::string>;

bool is_help(const std::string& word) { return word == "-h" || word == "--help"; }

std::string list_commands(const std::vector<Command>& commands, const std::string& prefix) {
  std::string list = "Commands, each with its own --help:\n";
  for (const auto& [name, summary, example, flags, run] : commands) {
    if (name.empty() || !name.starts_with(prefix)) continue;
    list += fmt::format("  {:<26}{}\n", name, summary.substr(0, summary.find('\n')));
  }
  return list + "\n";
}

// The words that may follow `prefix` in a command's name.
Words next_words(const std::vector<Command>& commands, const std::string& prefix) {
  Words words;
  for (const Command& command : commands) {
    if (command.name.empty() || !command.name.starts_with(prefix)) continue;
    const std::string rest = command.name.substr(prefix.size());
    const std::string word = rest.substr(0, rest.find(' '));
    if (std::ranges::count(words, word) == 0) words.push_back(word);
  }
  return words;
}

// The main form begins with a model or a flag, and a model's path need not exist to look like one.
bool begins_main_form(const std::string& word) {
  std::error_code ignored;
  return word.starts_with('-') || word.find_first_of("./") != std::string::npos ||
         std::filesystem::exists(word, ignored);
}

void dispatch(const std::vector<Command>& commands, Words words) {
  if (words.empty()) throw InputError("give a model or a command; see graph_tune --help");
  if (words[0] == "--version") return print("graph_tune " GRAPH_TUNE_VERSION "\n");
  if (words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  std::string name;
  std::string prefix;
  while (!words.empty() && std::ranges::count(next_words(commands, prefix), words[0]) > 0) {
    name = prefix + words[0];
    prefix = name + " ";
    words.erase(words.begin());
  }

  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command != commands.end() && (!name.empty() || begins_main_form(words[0]))) {
    const auto arguments = parse_arguments(*command, words, name.empty() ? list_commands(commands, "") : "");
    if (arguments) command->run(*arguments);
    return;
  }
  if (!words.empty() && is_help(words[0])) {
    const auto first =
        std::ranges::find_if(commands, [&](const Command& c) { return c.name.starts_with(prefix); });
    return print(fmt::format("{}Example:\n  {}\n", list_commands(commands, prefix),
                             first->example.substr(0, first->example.find('\n'))));
  }
  const Words choices = next_words(commands, prefix);
  const std::string list = fmt::format("{}", fmt::join(choices, ", "));
  if (words.empty()) throw InputError(fmt::format("{} needs one of {}", name, list));
  const std::string hint = suggestion(words[0], choices);
  throw InputError(fmt::format("there is no command {}\"{}{}\"{}", name.empty() ? "or file " : "", prefix,
                               words[0], hint.empty() ? "; the commands are " + list : hint));
}

int fail(int status, const std::string& message) {
  warn(message);
  return status;
}

}  // namespace

int run_program(const std::vector<Command>& commands, const Words& words) {
  try {
    take_over_process();
    dispatch(commands, words);
    finish_output();
    return 0;
  } catch (const InputError& error) {
    return fail(kExitBadInput, error.what());
  } catch (const UnsupportedError& error) {
    return fail(kExitUnsupported, error.what());
  } catch (const MachineError& error) {
    return fail(kExitFault, error.what());
  } catch (const Interrupted& error) {
    return fail(kExitInterrupted, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return fail(kExitBadInput, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kExitFault, "out of memory");
  } catch (const std::exception& error) {
    return fail(kExitFault, std::string("internal error: ") + error.what());
  }
}

}  // namespace graph_tune::cli
