// The command line of cli/, with --scheduler added to the commands that search.
#include <algorithm>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/program.h"
#include "cli/tuning.h"
#include "python/bindings/callbacks.h"
#include "python/bindings/module.h"

namespace graph_tune::python {
namespace {

// The exit status follows from the C++ type of an error.
template <class Call>
auto with_exit_status(const Call& call) {
  const GilHeld gil;
  try {
    return with_gil(call);
  } catch (const nb::python_error& error) {
    if (!error.matches(error_class("GraphTuneError"))) throw;
    if (error.matches(error_class("MachineError"))) throw MachineError(nb::str(error.value()).c_str());
    throw InputError(nb::str(error.value()).c_str());
  }
}

Runner cluster_runner(nb::handle connect, const cli::Arguments& arguments) {
  const int parallel = cli::search_options(arguments).parallel;  // refuses a bad flag before the wait
  Runner runner = with_exit_status([&] {
    const nb::object cancelled = nb::cpp_function([] { return cli::defer_interrupts().load(); });
    return runner_of(connect(text(arguments.text("--scheduler")), text(arguments.text("--build-cmd")),
                             parallel, cancelled));
  });
  runner.run = [run = runner.run](const auto& jobs) { return with_exit_status([&] { return run(jobs); }); };
  return runner;
}

int run_command_line(const std::vector<nb::bytes>& arguments, nb::handle connect) {
  std::vector<cli::Command> commands = cli::all_commands();
  for (cli::Command& command : commands) {
    if (std::ranges::count(command.flags, "--budget", &cli::Flag::names) == 0) continue;
    command.flags.push_back({"--scheduler", "ADDRESS", "Measure on the workers of this Dask scheduler"});
    command.run = [run = command.run, connect](cli::Arguments given) {
      if (given.has("--scheduler")) given.runner = cluster_runner(connect, given);
      run(given);
    };
  }
  std::vector<std::string> words;
  words.reserve(arguments.size());
  for (const nb::bytes& word : arguments) words.emplace_back(word.c_str(), word.size());
  const GilReleased released;
  return cli::run_program(commands, words);
}

}  // namespace

void bind_command_line(nb::module_& module) { module.def("run_command_line", run_command_line); }

}  // namespace graph_tune::python
