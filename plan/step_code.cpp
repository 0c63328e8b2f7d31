#include "plan/step_code.h"

namespace graph_tune {

void Task::loop(const Interval& range, const std::function<void(const Extent&)>& body) {
  if (range.begin.is_fixed() && range.end.is_fixed()) {
    for (int64_t i = range.begin.fixed(); i < range.end.fixed(); ++i) body(i);
    return;
  }
  const Extent counter = Extent({-++depth_, "", 0, kMaxElements});
  items.emplace_back(LoopStart{counter, range});
  body(counter);
  items.emplace_back(LoopEnd{});
  --depth_;
}

void Task::for_each_piece(const Interval& whole, const Extent& limit,
                          const std::function<void(const Interval&)>& visit) {
  if (limit == 0 || (whole.size() <= limit).always()) return unless_empty(whole, [&] { visit(whole); });
  const Extent parts = ceil_div(whole.size(), limit);
  loop({0, parts}, [&](const Extent& part) {
    visit({whole.begin + ceil_div(whole.size() * part, parts),
           whole.begin + ceil_div(whole.size() * (part + 1), parts)});
  });
}

void Task::for_each_line(const Interval& whole, const Extent& length,
                         const std::function<void(const Extent&, const Interval&)>& visit) {
  if (!length.is_fixed() && (whole.end <= length).always())
    return unless_empty(whole, [&] { visit(0, whole); });
  const Extent first = whole.begin / length;
  const Extent lines = min(whole.size(), 1) * (ceil_div(whole.end, length) - first);
  loop({first, first + lines}, [&](const Extent& line) {
    visit(line, {max(whole.begin - line * length, 0), min(whole.end - line * length, length)});
  });
}

}  // namespace graph_tune
