#include "kernel_tuner/space.h"

#include <map>

#include "kernel_tuner/knobs.h"

namespace graph_tune {
namespace {

// The estimate is trusted to rank within a family (an algorithm and its Winograd tile) roughly, and between
// families hardly, so the space keeps the head of several.
constexpr size_t kWinogradFamilies = 5;
constexpr int kCoresOfAFamily = 3;
constexpr size_t kSchedulesOfACore = 120;

struct Estimated {
  double ns = 0;
  Schedule schedule;

  auto operator<=>(const Estimated&) const = default;
};

class Space {
 public:
  Space(const Workload& workload, const SpaceOptions& options)
      : workload_(workload), options_(options), profiles_(profile_stages(workload)) {}

  // The best first. With `whole` false, only what a quick descent finds.
  std::vector<Estimated> list(bool whole) const {
    std::vector<Estimated> all = workload_.stages.size() > 1 ? chains()
                                 : whole                     ? around_good_cores()
                                                             : settled_cores();
    std::ranges::sort(all, std::less<>());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }

 private:
  double estimate(const Schedule& schedule) const {
    return estimate_ns(profiles_, schedule, options_.target, options_.threads);
  }

  std::vector<std::pair<int, int>> splits(const StageSchedule& core) const {
    const bool channels = workload_.stages.size() == 1 && core.algorithm < Algorithm::kMap;
    return thread_splits(channels, core.algorithm == Algorithm::kPlain ? 1 : options_.threads);
  }

  // Sets one knob after another to its best value.
  Estimated settle(Schedule schedule, const std::vector<Knob>& knobs) const {
    for (const Knob& knob : knobs) schedule.stages[0].*knob.member = knob.values.back();
    double best = estimate(schedule);
    for (size_t i = knobs.size(); i-- > 0;) {
      int& setting = schedule.stages[0].*knobs[i].member;
      for (const int value : knobs[i].values) {
        const int before = std::exchange(setting, value);
        const double ns = value == before ? best : estimate(schedule);
        if (ns >= best) setting = before;
        best = std::min(best, ns);
      }
    }
    return {best, std::move(schedule)};
  }

  std::vector<Estimated> settled_cores() const {
    std::vector<Estimated> settled;
    for (const StageSchedule& core : core_schedules(workload_, profiles_[0], options_)) {
      const std::vector<Knob> knobs = knobs_around(core, profiles_[0], options_.target);
      std::vector<Estimated> ways;
      for (const auto& [pixels, channels] : splits(core))
        ways.push_back(settle({{core}, 0, pixels, channels}, knobs));
      settled.push_back(std::ranges::min(ways, {}, &Estimated::ns));
    }
    std::ranges::sort(settled, std::less<>());
    return settled;
  }

  std::vector<Estimated> around(const StageSchedule& core) const {
    std::vector<Estimated> all;
    for (const auto& [pixels, channels] : splits(core)) all.push_back({0, {{core}, 0, pixels, channels}});
    for (const Knob& knob : knobs_around(core, profiles_[0], options_.target)) {
      std::vector<Estimated> product;
      for (Estimated& entry : all) {
        for (const int value : knob.values) {
          entry.schedule.stages[0].*knob.member = value;
          product.push_back(entry);
        }
      }
      all = std::move(product);
    }
    for (Estimated& entry : all) entry.ns = estimate(entry.schedule);
    std::ranges::sort(all, std::less<>());
    all.resize(std::min(all.size(), kSchedulesOfACore));
    return all;
  }

  std::vector<Estimated> around_good_cores() const {
    std::vector<Estimated> all;
    std::map<std::pair<int, int>, int> families = {{{0, 0}, 0}};  // cores taken, by Winograd tile
    for (const Estimated& settled : settled_cores()) {
      const StageSchedule& core = settled.schedule.stages[0];
      const std::pair family(core.tile_h, core.tile_w);
      if (!families.contains(family) && families.size() > kWinogradFamilies) continue;
      if (++families[family] > kCoresOfAFamily && core.algorithm <= Algorithm::kWinograd) continue;
      std::ranges::move(around(core), std::back_inserter(all));
    }
    return all;
  }

  // The stage's best schedule alone, and that with loops that suit a strip.
  std::vector<StageSchedule> stage_schedules(int number) const {
    const Workload alone = stage_workload(workload_, number);
    std::optional<Schedule> best = options_.best_known ? options_.best_known(alone) : std::nullopt;
    if (!best || inexactness(*best, alone) > options_.max_inexactness)
      best = default_schedule(alone, options_);
    if (!best) return {};
    std::vector<StageSchedule> schedules = {best->stages[0]};
    if (schedules[0].algorithm == Algorithm::kDirect) {
      schedules[0].channel_block = 0;
      schedules[0].lookahead &= ~kLookAtNextBlock;
      schedules.resize(3, schedules[0]);
      schedules[1].pixel_block = 0;
      schedules[2].pixel_block = 1;
      // The last stage may fetch what the first will read next.
      if (std::cmp_equal(number + 1, workload_.stages.size()))
        schedules.emplace_back(schedules[1]).lookahead |= kLookAtNextBlock;
    }
    if (schedules[0].algorithm == Algorithm::kDepthwise && number > 0) schedules[0].lookahead = 0;
    return schedules;
  }

  std::vector<Estimated> chains() const {
    std::vector<Estimated> all;
    const int64_t rows = profiles_.back().rows;
    const bool matrices = profiles_.back().width == 1;
    for (const int strip :
         matrices ? std::vector{6, 12, 24, 48, 96, 192} : std::vector{1, 2, 3, 4, 6, 8, 16}) {
      for (const auto& split : splits({})) {
        all.push_back({0, {{}, static_cast<int>(std::min<int64_t>(strip, rows)), split.first, 1}});
      }
    }
    for (int number = 0; std::cmp_less(number, workload_.stages.size()); ++number) {
      std::vector<Estimated> product;
      for (const StageSchedule& stage : stage_schedules(number)) {
        for (const Estimated& entry : all) product.emplace_back(entry).schedule.stages.push_back(stage);
      }
      all = std::move(product);
    }
    for (Estimated& entry : all) entry.ns = estimate(entry.schedule);
    return all;
  }

  const Workload& workload_;
  const SpaceOptions& options_;
  std::vector<StageProfile> profiles_;
};

}  // namespace

std::vector<Schedule> schedule_space(const Workload& workload, const SpaceOptions& options) {
  std::vector<Schedule> schedules;
  if (!is_supported(workload)) return schedules;
  for (Estimated& entry : Space(workload, options).list(true)) schedules.push_back(std::move(entry.schedule));
  return schedules;
}

std::optional<Schedule> default_schedule(const Workload& workload, const SpaceOptions& options) {
  if (!is_supported(workload)) return std::nullopt;
  std::vector<Estimated> found = Space(workload, options).list(false);
  if (found.empty()) return std::nullopt;
  return std::move(found.front().schedule);
}

}  // namespace graph_tune
