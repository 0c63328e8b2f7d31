#include "graph_tuner/transforms.h"

#include <algorithm>

namespace graph_tune {

Transforms::Transforms(const Version& home, int port, const std::vector<Delivery>& deliveries)
    : home_layout_(home.layout), is_home_dense_(home.dense) {
  for (const Delivery& delivery : deliveries) {
    if (delivery.port != port) all_.push_back({delivery.layout, delivery.port});
  }
}

std::optional<int> Transforms::source_for(const Request& request) const {
  const auto copy = std::ranges::find(all_, request.layout, &Transform::layout);
  if (copy != all_.end()) return static_cast<int>(copy - all_.begin());
  if (home_layout_ == request.layout && (is_home_dense_ || !request.dense)) return kHome;
  return std::nullopt;
}

int Transforms::serve(const Request& request) {
  if (!source_for(request)) add(request.layout);
  return source_for(request).value();
}

void Transforms::add(const Layout& layout) {
  if (!has(layout)) all_.push_back({layout});
}

bool Transforms::has(const Layout& layout) const {
  return std::ranges::count(all_, layout, &Transform::layout) > 0;
}

}  // namespace graph_tune
