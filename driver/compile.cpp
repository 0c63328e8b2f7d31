#include "graph_tune/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "codegen/targets.h"
#include "compiler/library_object.h"
#include "driver/machine.h"
#include "driver/model.h"
#include "driver/planning/config_fit.h"
#include "driver/planning/planning.h"
#include "graph_tuner/config/config_adapt.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/interrupts.h"
#include "support/memory.h"
#include "support/process.h"

namespace graph_tune {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

bool fits_identifier(unsigned char c) { return c < 0x80 && (std::isalnum(c) || c == '_'); }

std::string library_name(const fs::path& library, std::string name) {
  if (name.empty()) {
    name = library.filename();
    name = name.substr(0, name.find('.'));
    if (name.starts_with("lib") && name.size() > 3) name.erase(0, 3);
    std::ranges::replace_if(name, std::not_fn(fits_identifier), '_');
  }
  if (name.empty() || !std::ranges::all_of(name, fits_identifier) || !std::isalpha(name[0])) {
    throw InputError(fmt::format(
        "\"{}\" cannot start a C identifier; pass --name with a letter, then letters, digits or _", name));
  }
  if (name.size() == 1 && std::string_view("FRWXfrwx").find(name) != std::string_view::npos) {
    throw InputError(fmt::format(
        "the name \"{}\" gives the status {:c}_OK, which <unistd.h> defines too; pass another --name", name,
        std::toupper(name[0])));
  }
  return name;
}

Words compiler_for(const Target& target, const std::string& command) {
  const auto architecture = [](const Target& of) { return of.triple.substr(0, of.triple.find('-')); };
  const bool is_cross = architecture(target) != architecture(host_target());
  const std::string usual = is_cross ? architecture(target) + "-linux-gnu-g++" : "c++";
  Words words = split_command(command.empty() ? usual : command);
  try {
    require_program(words[0]);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}; install a C++ compiler for {}, or name one with --cross-compiler",
                                 error.what(), target.triple));
  }
  return words;
}

BuildFunction default_build(const Words& compiler) {
  return [compiler](const fs::path& object, const fs::path& library) {
    if (library.extension() == ".a") return run_command({"ar", "rcs", library, object});
    Words command = compiler;
    command.insert(command.end(),
                   {"-shared", "-Wl,--as-needed,-z,defs", "-Xlinker",
                    "-soname=" + library.filename().string(), "-o", library, object, "-pthread"});
    run_command(command);
  };
}

// Neither a model given as the output by mistake, nor a header of the user's own, may be lost.
void check_replaceable(const fs::path& library, const fs::path& header, const Model& model) {
  for (const fs::path& file : model.files()) {
    if (is_same_file(library, file) || is_same_file(header, file))
      throw InputError(fmt::format("compiling would overwrite {}; choose another path", file.string()));
  }
  if (fs::exists(library) && !(fs::is_regular_file(library) && fs::is_empty(library)) &&
      !is_library(library)) {
    throw InputError(fmt::format("{} exists and is no library; choose another path", library.string()));
  }
  constexpr std::string_view kOurs = "/* A neural network compiled by graph_tune";
  if (library.filename() == header.filename() ||
      (fs::exists(header) && first_bytes(header, kOurs.size()) != kOurs)) {
    throw InputError(fmt::format("the header would replace {}; pass another --name", header.string()));
  }
}

// What the caller leaves open is the config's, whatever this machine is.
Target settle_machine(const Machine& machine, PlanOptions& options) {
  if (options.config && options.threads == 0) options.threads = options.config->threads;
  return options.config && machine.cpu.empty() && machine.triple.empty()
             ? stored_target(options.config->target)
             : target_of(machine);
}

// A library cannot compile again, so it gets the general graph. A config was tuned on the specialised one,
// and the few steps in which the two differ get default schedules.
PlannedNetwork plan_library(const Model& tuned, const PlanOptions& options, const Target& target) {
  if (tuned.impl().open.samples.empty()) return plan_network(tuned, options, target);
  const auto warn_of = [&](const std::exception& error) {
    if (options.warn)
      options.warn(
          fmt::format("the library needs dimensions to be equal where its samples' are: {}", error.what()));
  };
  try {
    Model general = general_model(tuned);
    PlanOptions adapted = options;
    if (const std::optional<NamedConfig>& config = options.config) {
      if (config->precision) general = with_precision(general, *config->precision);
      adapted.config = {adapt_config(general.impl().graph, *config, true).config, config->name};
    }
    return plan_network(general, adapted, target);
  } catch (const InputError& error) {  // a narrowed layer may be fused otherwise there
    warn_of(error);
  } catch (const UnsupportedError& error) {  // or an operator need the equal extents
    warn_of(error);
  }
  return plan_network(tuned, options, target);
}

}  // namespace

fs::path compile_library(const Model& model, const fs::path& library, const NetworkOptions& network,
                         const CompileOptions& options) try {
  if (fs::is_directory(library) || !library.has_filename()) {
    throw InputError(fmt::format("\"{}\" is a folder; name a file such as libnet.so", library.string()));
  }
  LibraryJob job{.name = library_name(library, options.name),
                 .weights_digest = weights_digest(model.impl().imported)};
  auto [fitted, settled] = prepare_plan(model, network);
  job.target = settle_machine(network.machine, settled);
  fs::path header = library.parent_path() / (job.name + ".h");
  check_replaceable(library, header, model);
  job.compiler = compiler_for(job.target, options.compiler);
  job.checkpoint = [&] {
    if (options.cancelled && options.cancelled()) throw Interrupted();
  };
  // Beside the library, so that a rename puts the results in place.
  const TemporaryFolder folder(library.has_parent_path() ? library.parent_path() : ".");

  PlannedNetwork planned = plan_library(fitted, settled, job.target);
  job.threads = planned.threads;
  job.input_ranges = planned.config.input_ranges();
  std::vector<Plan> plans;
  plans.push_back(std::move(planned.plan));
  if (settled.config && !job.input_ranges.empty()) {
    const PlanOptions untuned{.threads = job.threads, .winograd = settled.winograd};
    plans.push_back(plan_library(opened_for(model, *settled.config), untuned, job.target).plan);
  }
  for (const TensorInfo& input : fitted.inputs()) job.sample.push_back(input.type.shape);
  const LibraryParts parts = build_library_parts(plans, job, folder.path());
  fs::create_directory(folder.path() / "built");
  const fs::path built = folder.path() / "built" / library.filename();
  job.checkpoint();
  (options.build ? options.build : default_build(job.compiler))(parts.object, built);
  if (!fs::exists(built)) throw BuildError("the build function did not write " + built.string());
  job.checkpoint();
  const auto both_or_neither = hold_off_interrupts();
  fs::rename(built, library);
  fs::rename(parts.header, header);
  return header;
} catch (const std::bad_alloc&) {
  throw out_of_memory();
}

bool is_library(const fs::path& path) {
  const std::string magic = first_bytes(path, 8);
  return magic.starts_with("\177ELF") || magic == "!<arch>\n";
}

}  // namespace graph_tune
