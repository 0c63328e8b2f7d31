// graph_tune inspect: what a model holds, and whether it can be tuned.
#include "graph_tune/inspect.h"

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/console.h"
#include "cli/requests.h"
#include "report/inspection_text.h"
#include "report/recording_text.h"

namespace graph_tune::cli {
namespace {

void inspect_model(const Arguments& arguments) {
  if (const std::string path = arguments.text("MODEL"); is_folder(path))
    return print((arguments.has("--json") ? recording_json : recording_text)(recorded_models(path)));
  const Inspection inspection = inspect(arguments.text("MODEL"), load_options(arguments));
  print(arguments.has("--json") ? inspection_json(inspection)
                                : inspection_text(inspection, arguments.has("--all-tasks")));
  if (inspection.unsupported.empty()) return;
  std::string all;
  for (const std::string& phrase : inspection.unsupported) all += (all.empty() ? "" : "; ") + phrase;
  throw UnsupportedError(arguments.text("MODEL") + ": not supported: " + all);
}

}  // namespace

Command inspect_command() {
  return {"inspect",
          "Show a model's inputs, outputs, operators, work and anything unsupported, or a recording",
          "graph_tune inspect net.onnx\n"
          "graph_tune inspect bert.onnx --dim sequence_length=128 --all-tasks",
          join({model_flags(),
                {{"--all-tasks", "", "List every tunable task, not only the heaviest"},
                 {"--json", "", "Print one JSON object"}}}),
          inspect_model};
}

}  // namespace graph_tune::cli
