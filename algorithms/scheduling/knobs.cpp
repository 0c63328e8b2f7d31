#include "algorithms/scheduling/knobs.h"

#include <algorithm>
#include <utility>

namespace graph_tune {

bool fits_registers(int pixels, int vectors, const Target& target) {
  return pixels > 0 && vectors > 0 &&
         int64_t{pixels} * vectors + std::min(pixels, vectors) + 1 <= target.registers;
}

int even_width(int64_t extent, int limit) {
  return static_cast<int>(ceil_div(extent, ceil_div(extent, limit)));
}

void add_seed(std::vector<StageSchedule>& seeds, const StageSchedule& seed) {
  if (std::ranges::find(seeds, seed) == seeds.end()) seeds.push_back(seed);
}

std::vector<int> block_sizes(int64_t count, std::initializer_list<int> sizes) {
  std::vector<int> kept = {0};
  int64_t blocks = 0;
  for (const int size : sizes) {
    if (size < count && std::exchange(blocks, ceil_div(count, size)) != ceil_div(count, size))
      kept.push_back(size);
  }
  return kept;
}

KnobValues lookaheads(const StageFacts& facts, const Target& target, bool has_blocks) {
  std::vector<int> values = {0};
  // Smaller images are in the second-level cache already, and have too few tiles to look ahead to.
  if (facts.input_bytes + facts.result_bytes > 0.5 * static_cast<double>(target.l2_bytes)) {
    if (facts.width > 1) values.push_back(kLookAtInput | kLookAtResult);
    if (has_blocks) values.push_back(values.back() | kLookAtNextBlock);
  }
  return {&kLookahead, values};
}

}  // namespace graph_tune
