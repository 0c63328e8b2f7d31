#include "python/bindings/module.h"

#include "python/bindings/callbacks.h"
#include "support/fork_guard.h"

NB_MODULE(_core, module) {
  using namespace graph_tune::python;
  // A session in a global variable, or in a daemon thread, is no leak.
  nb::set_leak_warnings(false);
  module.attr("version") = GRAPH_TUNE_VERSION;
  // A daemon thread may still be inside a session when static data is destroyed.
  Py_AtExit(graph_tune::stop_guarded_work);
  register_errors();
  bind_networks(module);
  bind_tuning(module);
  bind_command_line(module);
}
