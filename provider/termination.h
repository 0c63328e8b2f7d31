// Lets a Loop heed RunOptions.terminate. ONNX Runtime's API has no getter for that flag, but a run of any
// other session with the same options fails once it is set.
#pragma once

#include <functional>

#include "provider/ort.h"

namespace graph_tune::provider {

// For the run that this thread begins, or null when it ends.
void set_run_options(const OrtRunOptions* options);

// Tells, on any thread, whether the run that this thread is in has been told to end.
std::function<bool()> termination_test();

}  // namespace graph_tune::provider
