// Any bytes are a records file, an AutoTVM log or a bad file, and each record that is read survives being
// written and read again.
#include <cstdlib>

#include "graph_tune/records.h"
#include "support/files.h"

namespace {

void require_round_trip(const graph_tune::Record& record) try {
  if (graph_tune::parse_record(to_string(record)) != record) std::abort();
} catch (const graph_tune::InputError&) {
  std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  static const graph_tune::TemporaryFolder folder;
  const std::string path = folder.path() / "fuzz.log";
  graph_tune::write_file(path, {data, size});
  const auto records = graph_tune::Records::read(path);
  records.for_each(require_round_trip);
  best_records(records);
  return 0;
} catch (const graph_tune::InputError&) {
  return 0;
}
