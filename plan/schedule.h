// A schedule says how a workload is computed: algorithm, register tile, blocking and thread split.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graph_tune {

struct Algorithm;  // plan/algorithm.h
struct Workload;

// A setting of an algorithm. Its kind tells the search which values are alike.
struct Knob {
  enum class Kind : uint8_t {
    kVariant,  // another value is in effect another algorithm
    kSize,     // of a tile; values are alike by their ratio
    kAmount,   // likewise, but it matters less
    kChoice,   // no two values are alike
    kFlags,    // a sum of powers of two, each a switch of its own
    kBlock,    // of a loop around the kernel, which it leaves as it is; 0 is no blocking
  };

  static constexpr int kMostChoices = 3;  // or flags, that the search tells apart

  std::string_view name;
  Kind kind;
  // What any value but 0 brings: an inexactness as Algorithm has it, and the need for a timing.
  int inexactness = 0;
  bool needs_timing = false;
};

class StageSchedule {
 public:
  // With all of its knobs at 0.
  explicit StageSchedule(const Algorithm& algorithm);

  const Algorithm& algorithm() const { return *algorithm_; }
  bool has(const Knob& knob) const;
  // The knob must be one of the algorithm's.
  int operator[](const Knob& knob) const { return values_[place_of(knob)]; }
  int& operator[](const Knob& knob) { return values_[place_of(knob)]; }
  StageSchedule with(const Knob& knob, int value) const;

  bool operator==(const StageSchedule&) const = default;
  std::strong_ordering operator<=>(const StageSchedule& other) const;

 private:
  size_t place_of(const Knob& knob) const;

  const Algorithm* algorithm_;
  std::vector<int> values_;  // in the order of the algorithm's knobs
};

struct Schedule {
  std::vector<StageSchedule> stages;
  int strip = 0;           // of a chain: rows of its result that are finished at a time
  int pixel_splits = 1;    // the work is cut into pixel_splits x channel_splits tasks for the threads
  int channel_splits = 1;  // a single task runs on the calling thread
  int lanes = 0;           // of its vectors, where they are narrower than the target's

  auto operator<=>(const Schedule&) const = default;
};

// Of a step whose extents vary: the schedule for sizes from `least` on, until the next entry's.
struct SizedSchedule {
  int64_t least = 0;
  Schedule schedule;

  bool operator==(const SizedSchedule&) const = default;
};

// `schedules` has the best for each of some sizes, which ascend. Each serves the sizes nearest to its own.
std::vector<SizedSchedule> by_nearest_size(std::vector<SizedSchedule> schedules);

// `schedule`, changed so that it packs its weights as `other` does.
Schedule packing_like(const Schedule& other, Schedule schedule);

// The algorithm and the knobs that are not 0, as in "NAME pixels=6 vectors=2; pixel_splits=2", with " | "
// between a chain's stages. Records know a schedule by this text.
std::string to_string(const Schedule& schedule);

// Whether two schedules run the same kernels, so that one costs no compilation after the other.
bool shares_code(const Schedule& a, const Schedule& b);
// Whether they have the same algorithms, with tiles of the same size.
bool shares_tile(const Schedule& a, const Schedule& b);
// Whether they have the same algorithms, in the same variants.
bool shares_variant(const StageSchedule& a, const StageSchedule& b);
bool shares_variant(const Schedule& a, const Schedule& b);

// Whether it pays only on some machines, or only while the core's other thread is idle. No estimate chooses
// it.
bool needs_timing(const Schedule& schedule);

// Whether each of its sums is made of its own products.
bool is_exact(const Schedule& schedule);
// 0 for an exact schedule; otherwise the most that Algorithm::inexactness says of a stage.
int inexactness(const Schedule& schedule, const Workload& workload);
constexpr int kAnyInexactness = 10;
// The name of the first algorithm that is not exact, for messages.
std::string_view inexact_algorithm(const Schedule& schedule);

}  // namespace graph_tune
