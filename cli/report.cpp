// graph_tune report: one HTML page of what the tuner did.
#include "cli/report.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/common_flags.h"
#include "cli/console.h"
#include "cli/tuning.h"
#include "graph_tune/output.h"
#include "graph_tune/report.h"
#include "support/files.h"

namespace graph_tune::cli {
namespace {

void report(const Arguments& arguments) {
  const ReportFiles files{arguments.text("--output", beside_work(arguments, ".report.html")),
                          arguments.text("--dot")};
  files.require_writable(
      {arguments.text("--config"), arguments.text("--records"), arguments.text("--inputs")});
  const ConfigFile config = ConfigFile::read(arguments.text("--config"));
  const Records records = Records::read(arguments.text("--records"), warn);
  const NamedTensors inputs = given_inputs(arguments, arguments.text("--inputs"));
  const Model model = Model::load(arguments.text("MODEL"), load_options(arguments, inputs, config));
  files.require_writable(files_of(model, arguments, {}));
  files.write(model, config, records, inputs);
  print(fmt::format("report     {}\n", files.page));
}

}  // namespace

Flag dot_flag() { return {"--dot", "FILE", "Also write the tuned network as Graphviz source"}; }

void ReportFiles::require_writable(std::vector<std::string> keep) const {
  require_output_path(page, keep);
  keep.push_back(page);
  require_output_path(dot, keep);
}

void ReportFiles::write(const Model& model, const ConfigFile& config, const Records& records,
                        const NamedTensors& inputs) const {
  if (page.empty()) {
    if (!dot.empty()) write_file(dot, to_dot(explain(model, config, records, warn)));
    return;
  }
  const Report report = make_report(model, config, records, inputs, warn);
  write_file(page, to_html(report, warn));
  if (!dot.empty()) write_file(dot, to_dot(report.explanation));
}

Command report_command() {
  return {"report", "Write one HTML page: the baselines, the network by layout, each step, and a roofline",
          "graph_tune report net.onnx --config net.best.json --records kernel.log -o net.html",
          join({model_flags(),
                {{"--config", "FILE", "The best-config file", Flag::kRequired},
                 {"--records", "FILE", "The measurements that it was tuned from; only read", Flag::kRequired},
                 {"-o,--output", "FILE", "The page to write; default: STEM.report.html"},
                 dot_flag(),
                 {"--inputs", "FILE", "An .npz file of inputs to time on; default: random ones"}}}),
          report};
}

}  // namespace graph_tune::cli
