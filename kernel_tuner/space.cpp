#include "kernel_tuner/space.h"

#include <cmath>
#include <map>

#include "algorithms/algorithms.h"

namespace graph_tune {
namespace {

// The estimate is trusted to rank within a variant of an algorithm roughly, and between variants hardly, so
// the space keeps the head of several.
constexpr size_t kInexactVariants = 5;
constexpr size_t kSchedulesOfASeed = 120;
constexpr size_t kSchedulesOfAVariant = 3 * kSchedulesOfASeed;

// (pixel_splits, channel_splits); the first keeps every thread busy.
std::vector<std::pair<int, int>> thread_splits(Algorithm::Split split, int threads) {
  if (split == Algorithm::Split::kNone) threads = 1;
  std::vector<std::pair<int, int>> splits = {{threads, 1}};
  if (threads == 1) return splits;
  splits.emplace_back(1, 1);
  for (int channels = 2; split == Algorithm::Split::kPixelsAndChannels && channels <= threads; ++channels) {
    if (threads % channels == 0) splits.emplace_back(threads / channels, channels);
  }
  // A small step may be fastest on a few of many threads.
  for (int some = 4; some <= threads / 2; some *= 4) splits.emplace_back(some, 1);
  return splits;
}

struct Estimated {
  double ns = 0;
  Schedule schedule;

  auto operator<=>(const Estimated&) const = default;
};

class Space {
 public:
  // Its schedules have these `lanes`. With `packed_like`, it has that schedule, and only others that share
  // its packed weights.
  Space(const Workload& workload, const SpaceOptions& options, int lanes = 0,
        const Schedule* packed_like = nullptr)
      : workload_(workload),
        options_(options),
        lanes_(lanes),
        packed_like_(packed_like),
        facts_(facts_of(workload)) {}

  // The best first. With `whole` false, only what a quick descent finds.
  std::vector<Estimated> list(bool whole) const {
    std::vector<Estimated> all = workload_.stages.size() > 1 ? chains()
                                 : whole                     ? around_good_seeds()
                                                             : settled_seeds(packed_like_ != nullptr);
    if (packed_like_ != nullptr) {
      all.push_back({0, *packed_like_});
      for (Estimated& entry : all)
        entry.ns = estimate(entry.schedule = packing_like(*packed_like_, entry.schedule));
    }
    if (varies(workload_))
      std::erase_if(all, [&](const Estimated& entry) {
        return !why_illegal(workload_, entry.schedule, options_.target).empty();
      });
    std::ranges::sort(all, std::less<>());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }

  std::optional<Schedule> head() const {
    std::vector<Estimated> found = is_supported(workload_) ? list(false) : std::vector<Estimated>();
    if (found.empty()) return std::nullopt;
    return std::move(found.front().schedule);
  }

 private:
  double estimate(const Schedule& schedule) const {
    return estimate_ns(facts_, schedule, options_.target, options_.rates, options_.threads);
  }

  std::vector<KnobValues> knobs_around(const StageSchedule& seed) const {
    const auto around = seed.algorithm().knobs_around;
    return around != nullptr ? around(seed, facts_[0], target_) : std::vector<KnobValues>();
  }

  Schedule schedule_of(const StageSchedule& stage, std::pair<int, int> splits) const {
    return {{stage}, 0, splits.first, splits.second, lanes_};
  }

  std::vector<StageSchedule> seeds() const {
    const WorkloadStage stage{workload_};
    std::vector<StageSchedule> all;
    for (const Algorithm* algorithm : all_algorithms()) {
      if (!algorithm->computes(stage)) continue;
      for (const StageSchedule& seed : algorithm->seeds(stage, facts_[0], target_)) {
        const StageSchedule own =
            packed_like_ != nullptr ? packing_like(*packed_like_, schedule_of(seed, {1, 1})).stages[0] : seed;
        if (own != seed && own == packed_like_->stages[0]) continue;  // it cannot share those weights
        if (inexactness({{own}}, workload_) <= options_.max_inexactness) all.push_back(own);
      }
    }
    // A layer that may round has been charged for it, and its exact form is another encoding.
    const auto is_plain = [](const StageSchedule& seed) { return is_exact({{seed}}); };
    if (may_round(stage.op()) && !std::ranges::all_of(all, is_plain)) std::erase_if(all, is_plain);
    return all;
  }

  // Sets one knob after another to its best value.
  Estimated settle(Schedule schedule, const std::vector<KnobValues>& knobs) const {
    for (const KnobValues& knob : knobs) schedule.stages[0][*knob.knob] = knob.values.back();
    double best = estimate(schedule);
    for (size_t i = knobs.size(); i-- > 0;) {
      int& setting = schedule.stages[0][*knobs[i].knob];
      for (const int value : knobs[i].values) {
        const int before = std::exchange(setting, value);
        const double ns = value == before ? best : estimate(schedule);
        if (ns >= best) setting = before;
        best = std::min(best, ns);
      }
    }
    return {best, std::move(schedule)};
  }

  std::vector<Estimated> settled_seeds(bool are_timed) const {
    std::vector<Estimated> settled;
    for (const StageSchedule& seed : seeds()) {
      if (!are_timed && needs_timing({{seed}})) continue;
      const std::vector<KnobValues> knobs = knobs_around(seed);
      std::vector<Estimated> ways;
      for (const auto& splits : thread_splits(seed.algorithm().split, options_.threads))
        ways.push_back(settle(schedule_of(seed, splits), knobs));
      settled.push_back(std::ranges::min(ways, {}, &Estimated::ns));
    }
    std::ranges::sort(settled, std::less<>());
    return settled;
  }

  std::vector<Estimated> around(const StageSchedule& seed) const {
    std::vector<Estimated> all;
    for (const auto& splits : thread_splits(seed.algorithm().split, options_.threads))
      all.push_back({0, schedule_of(seed, splits)});
    for (const KnobValues& knob : knobs_around(seed)) {
      std::vector<Estimated> product;
      for (Estimated& entry : all) {
        for (const int value : knob.values) {
          entry.schedule.stages[0][*knob.knob] = value;
          product.push_back(entry);
        }
      }
      all = std::move(product);
    }
    for (Estimated& entry : all) entry.ns = estimate(entry.schedule);
    std::ranges::sort(all, std::less<>());
    all.resize(std::min(all.size(), kSchedulesOfASeed));
    return all;
  }

  std::vector<Estimated> around_good_seeds() const {
    std::vector<Estimated> all;
    std::vector<std::pair<Schedule, size_t>> variants;  // and the schedules that each has
    std::map<bool, size_t>
        inexact;  // by whether they need a timing, so that neither kind crowds the other out
    for (const auto& [ns, seed] : settled_seeds(true)) {
      auto variant = std::ranges::find_if(
          variants, [&](const auto& known) { return shares_variant(known.first, seed); });
      if (variant == variants.end()) {
        if (!is_exact(seed) && ++inexact[needs_timing({seed.stages})] > kInexactVariants) continue;
        variant = variants.emplace(variant, seed, 0);
      }
      if (variant->second >= kSchedulesOfAVariant) continue;
      std::vector<Estimated> more = around(seed.stages[0]);
      variant->second += more.size();
      std::ranges::move(more, std::back_inserter(all));
    }
    return all;
  }

  // The stage's best schedule alone, and that with loops that suit a strip.
  std::vector<StageSchedule> stage_schedules(int number) const {
    const Workload alone = stage_workload(workload_, number);
    std::optional<Schedule> best = options_.best_known ? options_.best_known(alone, lanes_) : std::nullopt;
    if (!best || inexactness(*best, alone) > options_.max_inexactness)
      best = Space(alone, options_, lanes_).head();
    if (!best) return {};
    const auto in_chain = best->stages[0].algorithm().in_chain;
    if (in_chain == nullptr) return best->stages;
    return in_chain(best->stages[0], number == 0, number + 1 == std::ssize(workload_.stages));
  }

  std::vector<Estimated> chains() const {
    std::vector<Estimated> all;
    const int64_t rows = facts_.back().rows;
    const bool matrices = facts_.back().width == 1;
    for (const int strip :
         matrices ? std::vector{6, 12, 24, 48, 96, 192} : std::vector{1, 2, 3, 4, 6, 8, 16}) {
      for (const auto& split : thread_splits(Algorithm::Split::kPixels, options_.threads)) {
        all.push_back({0, {{}, static_cast<int>(std::min<int64_t>(strip, rows)), split.first, 1, lanes_}});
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
  int lanes_;
  Target target_ = options_.target.with_lanes(lanes_);
  const Schedule* packed_like_;
  std::vector<StageFacts> facts_;
};

// Among the schedules with the packing of `known`. Estimates of those with another tile count `handicap`
// times.
Schedule best_with_packing(const Workload& workload, const Schedule& known, const SpaceOptions& options,
                           double handicap) {
  const std::vector<Estimated> found = Space(workload, options, known.lanes, &known).list(false);
  const auto charged = [&](const Estimated& entry) {
    return entry.ns * (shares_tile(entry.schedule, known) ? 1 : handicap);
  };
  return found.empty() ? known : std::ranges::min(found, {}, charged).schedule;
}

}  // namespace

std::vector<Schedule> schedule_space(const Workload& workload, const SpaceOptions& options) {
  std::vector<Schedule> schedules;
  if (!is_supported(workload)) return schedules;
  std::vector<Estimated> all = Space(workload, options).list(true);
  if (options.target.splits_vectors() && takes_half_vectors(workload, options.target)) {
    std::ranges::move(Space(workload, options, options.target.lanes / 2).list(true), std::back_inserter(all));
    std::ranges::sort(all, std::less<>());
  }
  schedules.reserve(all.size());
  for (Estimated& entry : all) schedules.push_back(std::move(entry.schedule));
  return schedules;
}

std::optional<Schedule> default_schedule(const Workload& workload, const SpaceOptions& options) {
  return Space(workload, options).head();
}

Schedule best_packed_like(const Workload& workload, const Schedule& other, const SpaceOptions& options) {
  return best_with_packing(workload, other, options, 1);
}

std::vector<SizedSchedule> sized_schedules(const Workload& workload, const Schedule& typical,
                                           const SpaceOptions& options, const SymbolValues& observed) {
  constexpr double kWorthItsCode = 1.12;
  // Another tile may owe a small lead to dividing one size evenly, and then lose on the sizes around that
  // one.
  constexpr double kOfAnotherTile = 1.1;
  const auto symbols = static_cast<double>(size_of(workload).symbols().size());
  Substitution typical_value = substitution_of(observed);
  std::vector<SizedSchedule> all = {
      {typical_size_of(observed.empty() ? workload : sampled(workload, typical_value)), typical}};
  for (const double direction : {-1.0, 1.0}) {
    Schedule nearer = typical;
    // A batch soon reaches 1, so it takes one more step down for the other extents to get there.
    for (const double step :
         direction < 0 ? std::vector{4.0, 16.0, 256.0, 65536.0} : std::vector{4.0, 16.0, 256.0}) {
      const double factor = std::pow(step, direction / symbols);
      Substitution scaled([&](const Symbol& symbol) {
        const double value =
            std::max(1.0, static_cast<double>(typical_value(Extent(symbol)).fixed()) * factor);
        return std::clamp<int64_t>(std::llround(value), symbol.least, symbol.most);
      });
      const Workload other = sampled(workload, scaled);
      const int64_t size = typical_size_of(other);
      if (size > kMaxElements || std::ranges::count(all, size, &SizedSchedule::least) > 0) continue;
      const Schedule best = best_with_packing(other, nearer, options, kOfAnotherTile);
      const double gain = shares_code(best, nearer) ? 1.02 : kWorthItsCode;
      if (estimate_ns(other, best, options) * gain < estimate_ns(other, nearer, options)) nearer = best;
      all.push_back({size, nearer});
    }
  }
  std::ranges::sort(all, {}, &SizedSchedule::least);
  return by_nearest_size(std::move(all));
}

std::vector<int> knobs_of(const Schedule& schedule) {
  std::vector<int> values;
  for (const StageSchedule& stage : schedule.stages) {
    values.push_back(
        static_cast<int>(std::ranges::find(all_algorithms(), &stage.algorithm()) - all_algorithms().begin()));
    for (const Knob* knob : all_knobs()) values.push_back(stage.has(*knob) ? stage[*knob] : 0);
  }
  values.insert(values.end(),
                {schedule.strip, schedule.pixel_splits, schedule.channel_splits, schedule.lanes});
  return values;
}

double estimate_ns(const Workload& workload, const Schedule& schedule, const SpaceOptions& options) {
  return estimate_ns(facts_of(workload), schedule, options.target, options.rates, options.threads);
}

}  // namespace graph_tune
