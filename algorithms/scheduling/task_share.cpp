#include "algorithms/scheduling/task_share.h"

namespace graph_tune {

// Most of a transfer hides behind arithmetic.
double TaskShare::reread(double bytes, double between) const {
  if (between < 0.75 * real(target.l1_bytes)) return 0;
  const double missing = std::clamp(between / real(target.l2_bytes) * 1.4 - 0.7, 0.0, 1.0);
  return bytes * ((1 - missing) * 0.08 / rates.l2 + missing * 0.3 / rates.l3);
}

double TaskShare::streaming(double input_share, double result_share) const {
  const double all = (facts.input_bytes * input_share + facts.result_bytes * result_share) * pixel_share;
  const double rate = all < 0.6 * real(target.l2_bytes) ? rates.l2 : all < 16e6 ? rates.l3 : rates.memory;
  return pixel_share * (facts.input_bytes * input_share / (input_in_cache ? 2 * rates.l2 : rate) +
                        facts.result_bytes * result_share / (result_in_cache ? 2 * rates.l2 : rate));
}

}  // namespace graph_tune
