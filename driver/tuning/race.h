// Times several ways to answer one request against each other.
#pragma once

#include <functional>
#include <span>

#include "driver/monitor.h"
#include "graph_tuner/config/config.h"
#include "kernel_tuner/statistics.h"

namespace graph_tune {

// A plan clearly wins if it takes less than this fraction of another's time.
constexpr double kClearWin = 0.99;

// Runs once, and gives the milliseconds.
using TimedRun = std::function<double()>;

// The median of the runs that fill a few milliseconds.
double turn_ms(const TimedRun& run);

// The milliseconds of each. They take turns for about `seconds`, and each is compared with the first within
// each turn, so that the machine's drift cancels.
std::vector<Estimate> race(std::span<const TimedRun> runs, double seconds, Monitor& monitor);

// A config against none, in sessions, so the times are those that a user gets. There is one entry for each of
// the model's samples, or one for fixed shapes. Each runs on the user's request that is nearest to it in
// size, or without any on made-up inputs. Empty where this machine cannot time them.
std::vector<SizeSummary> race_by_size(const Model& model, const Config& config, Monitor& monitor);

// The weighted sum of the untuned times over that of the tuned ones, if any size was timed. Without weights,
// all sizes count alike.
std::optional<double> mean_speedup(std::span<const SizeSummary> sizes, std::span<const double> weights);

// Whether the untuned plan is clearly the faster, over all sizes or on one.
bool loses_to_untuned(std::span<const SizeSummary> sizes, std::span<const double> weights);

}  // namespace graph_tune
