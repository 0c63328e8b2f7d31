// A tuning's dealings with the config library.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "driver/monitor.h"
#include "driver/tuning/network_tasks.h"

namespace graph_tune {

// Calls `work` with the computations that the library settles: their entries have been appended to the
// records. Then the library gets the best timings. Its history gets the job, however that ends. Without a
// library in the options, only calls `work`.
void with_library(NetworkTasks& network, Monitor& monitor, const std::string& model_name,
                  const std::function<void(std::set<std::string>)>& work);

}  // namespace graph_tune
