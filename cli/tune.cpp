// The main form, which tunes a model and writes its config, and graph_tune tune, which only measures.
#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/console.h"
#include "cli/report.h"
#include "cli/tuning.h"
#include "graph_tune/output.h"
#include "report/tuning_text.h"

namespace graph_tune::cli {
namespace {

constexpr const char* kRecordsSuffix = ".records.jsonl";

std::map<std::string, std::string> pins_from(const Arguments& arguments) {
  std::map<std::string, std::string> pins;
  for (const std::string& text : arguments.all("--pin")) {
    const size_t equals = text.rfind('=');  // a node's name may hold one too
    if (equals == std::string::npos) throw InputError("--pin is \"" + text + "\"; use NODE=LAYOUT");
    const std::string layout = text.substr(equals + 1);
    if (pins.try_emplace(text.substr(0, equals), layout).first->second != layout) {
      throw InputError("--pin gives \"" + text.substr(0, equals) + "\" two layouts");
    }
  }
  return pins;
}

void print_tasks(const Arguments& arguments, const Model& model) {
  print((arguments.has("--json") ? tasks_json : tasks_table)(list_tasks(model)));
}

void tune_and_select(const Arguments& arguments) {
  TuneOptions options = search_options(arguments);
  options.solver = arguments.choice("--solver", {"auto", "dp", "pbqp", "greedy", "uniform"});
  options.pins = pins_from(arguments);
  options.baselines = arguments.has("--report");
  options.inputs = given_inputs(arguments);
  options.config_path = arguments.text("--output", beside_work(arguments, ".best.json"));
  const Model model = Model::load(arguments.text("MODEL"), load_options(arguments, options.inputs));
  if (arguments.text("--tasks") == "list") return print_tasks(arguments, model);
  options.tasks = chosen_tasks(arguments, model);
  const std::string records_path = arguments.text("--records", beside_work(arguments, kRecordsSuffix));
  const ReportFiles report{arguments.text("--report"), arguments.text("--dot")};
  std::vector<std::string> keep = files_of(model, arguments, {"--inputs", "--tuning-records"});
  keep.insert(keep.end(), {records_path, options.library});
  require_output_path(options.config_path, keep);
  keep.push_back(options.config_path);
  report.require_writable(keep);

  Records records = open_records(records_path, model, arguments);
  ProgressDisplay display(options);
  const TuneResult result = tune(model, records, options);
  display.erase();
  print((arguments.has("--json") ? summary_json : summary_text)(result, records.path(), options.config_path));
  resume_interrupts();
  report.write(model, {result.config, options.config_path}, records, options.inputs);
}

void tune_only(const Arguments& arguments) {
  TuneOptions options = search_options(arguments);
  const Model model = Model::load(arguments.text("MODEL"), load_options(arguments));
  if (arguments.text("--tasks") == "list") return print_tasks(arguments, model);
  options.tasks = chosen_tasks(arguments, model);
  Records records =
      open_records(arguments.text("--output", beside_work(arguments, kRecordsSuffix)), model, arguments);
  ProgressDisplay display(options);
  const SearchSummary search = tune_kernels(model, records, options);
  display.erase();
  print((arguments.has("--json") ? search_json : search_text)(search, records.path()));
}

}  // namespace

Command main_command() {
  return {
      "",
      "Tune an ONNX model for this CPU: measure kernels, select layouts, check, and write the best config",
      "graph_tune net.onnx --records kernel.log\n"
      "graph_tune net.onnx --records kernel.log --budget 2m --threads 4 -o net.json",
      join({model_flags(),
            {{"--records", "FILE", "Measurements, read and appended to; default: STEM.records.jsonl"},
             {"-o,--output", "FILE", "The config to write; default: STEM.best.json"},
             {"--solver", "NAME", "auto (the default), dp, pbqp, or the baselines greedy and uniform"},
             {"--pin", "NODE=LAYOUT", "Hold one node to a layout; may be repeated", Flag::kRepeated},
             {"--inputs", "FILE", "An .npz file of inputs to check the outputs on; default: random ones"},
             {"--report", "FILE", "Also write an HTML page of what the tuner did"},
             dot_flag()},
            search_flags()}),
      tune_and_select};
}

Command tune_command() {
  return {"tune", "Measure kernels only, with the flags of tvmc tune",
          "graph_tune tune net.onnx -o kernel.log --trials 500 --tuner ga\n"
          "graph_tune tune net.onnx --tasks list",
          join({model_flags(),
                {{"-o,--output", "FILE", "The records to append to; default: STEM.records.jsonl"}},
                search_flags()}),
          tune_only};
}

}  // namespace graph_tune::cli
