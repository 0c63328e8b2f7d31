#include "report/graphviz.h"

#include "support/files.h"
#include "support/process.h"

namespace graph_tune {

std::string dot_to_svg(const std::string& dot) {
  constexpr double kMostSeconds = 15;  // an unrolled recurrent layer takes minutes
  require_program("dot");
  const TemporaryFolder folder;
  const auto source = folder.path() / "graph.dot";
  const auto drawing = folder.path() / "graph.svg";
  write_file(source, dot);
  run_command({"dot", "-Tsvg", "-o", drawing, source}, kMostSeconds);
  return read_file(drawing);
}

}  // namespace graph_tune
