#include "plan/step_code.h"

namespace graph_tune {

void Task::loop(const Interval& range, const std::function<void(const Extent&)>& body) {
  if (range.begin.is_fixed() && range.end.is_fixed()) {
    for (int64_t i = range.begin.fixed(); i < range.end.fixed(); ++i) body(i);
    return;
  }
  const Extent counter = Extent::variable(-++depth_);
  items.emplace_back(LoopStart{counter, range});
  body(counter);
  items.emplace_back(LoopEnd{});
  --depth_;
}

void Task::for_each_line(const Interval& whole, const Extent& length,
                         const std::function<void(const Extent&, const Interval&)>& visit) {
  const Extent first = whole.begin / length;
  const Extent lines = min(whole.size(), 1) * (ceil_div(whole.end, length) - first);
  loop({first, first + lines}, [&](const Extent& line) {
    visit(line, {max(whole.begin - line * length, 0), min(whole.end - line * length, length)});
  });
}

}  // namespace graph_tune
