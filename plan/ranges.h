// Ranges of integers, and the even ways to cut them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>

#include "graph/extent.h"

namespace graph_tune {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Range&) const = default;
};

// A Range whose ends may vary.
struct Interval {
  Extent begin;
  Extent end;

  Interval(Extent begin = 0, Extent end = 0) : begin(std::move(begin)), end(std::move(end)) {}
  Interval(Range range) : begin(range.begin), end(range.end) {}

  Extent size() const { return end - begin; }
  Range fixed() const { return {begin.fixed(), end.fixed()}; }
  auto fields() { return std::tie(begin, end); }
};

// One of `parts` pieces whose sizes differ by at most 1.
struct Share {
  int64_t part = 0;
  int64_t parts = 1;

  Interval of(const Extent& count) const {
    return {ceil_div(count * part, parts), ceil_div(count * (part + 1), parts)};
  }
  Range of(int64_t count) const { return of(Extent(count)).fixed(); }
};

// Cuts a range that runs through consecutive lines of `length`, and visits (line, range within the line).
template <class Visit>
void for_each_line(Range whole, int64_t length, const Visit& visit) {
  for (int64_t at = whole.begin; at < whole.end;) {
    const int64_t line = at / length;
    const int64_t end = std::min(whole.end, (line + 1) * length);
    visit(line, Range{at - line * length, end - line * length});
    at = end;
  }
}

// The steps i in [0, count) for which first + i * step lies in [0, limit); {0, 0} if there are none.
inline Range steps_inside(int64_t first, int64_t step, int64_t count, int64_t limit) {
  const Range inside{first < 0 ? ceil_div(-first, step) : 0,
                     first < limit ? std::min(count, ceil_div(limit - first, step)) : 0};
  return inside.empty() ? Range{} : inside;
}

// Likewise, but an empty one may lie anywhere.
inline Interval steps_inside(const Extent& first, int64_t step, int64_t count, const Extent& limit) {
  const Extent begin = min(ceil_div(max(-first, 0), step), count);
  return {begin, max(begin, min(ceil_div(max(limit - first, 0), step), count))};
}

}  // namespace graph_tune
