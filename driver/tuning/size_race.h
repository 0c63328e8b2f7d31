// Times a config against none, on requests of each size that it was tuned for. Both run in sessions, so the
// times are those that a user gets.
#pragma once

#include "driver/monitor.h"

namespace graph_tune {

// One entry for each of the model's samples, or one for fixed shapes. Each runs on the one of the user's
// requests that is nearest to it in size, or without any on made-up inputs. Empty where this machine cannot
// time them.
std::vector<SizeSummary> race_by_size(const Model& model, const std::string& config, Monitor& monitor);

}  // namespace graph_tune
