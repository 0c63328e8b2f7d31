// The one derivation of a tensor's transforms from what its outputs and readers ask for. Selection prices its
// states by this, and a config, however it was edited, is lowered by it.
#pragma once

#include <optional>
#include <vector>

#include "plan/tensor_uses.h"

namespace graph_tune {

// What a reader asks of a tensor.
struct Request {
  Layout layout;
  bool dense = false;  // a home with gaps will not do
};

// A dense copy that is made from the home.
struct Transform {
  Layout layout;
  int port = -1;  // the output whose buffer it is made in
};

class Transforms {
 public:
  static constexpr int kHome = -1;

  // Starts with one for each output, but for `port`, whose buffer the home is.
  Transforms(const Version& home, int port, const std::vector<Delivery>& deliveries);

  // Which of all() the reader gets, or kHome; nothing if none serves it. A copy hides a home of its layout.
  std::optional<int> source_for(const Request& request) const;
  // Likewise, after adding a transform if that is needed.
  int serve(const Request& request);
  // Makes sure of a copy in this layout.
  void add(const Layout& layout);

  const std::vector<Transform>& all() const { return all_; }
  bool has(const Layout& layout) const;

 private:
  Layout home_layout_;
  bool is_home_dense_;
  std::vector<Transform> all_;
};

}  // namespace graph_tune
