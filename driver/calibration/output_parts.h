// How far a network's outputs lie from float32's. One deviation for a whole output would hide its small
// parts, such as a detector's scores beside its boxes, or logits beside a mask of -1e9. So each part is
// judged by its own deviation. Parts are told apart by their values in the samples.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "driver/calibration/samples.h"

namespace graph_tune {

class OutputParts {
 public:
  // The squared differences in one part.
  struct Squares {
    double sum = 0;
    double count = 0;
    double largest = 0;  // stays 0 for divergences

    Squares& operator+=(const Squares& other);
  };
  struct SquaredError {
    double measured = 0;
    double with_margin = 0;  // for requests that are harder than those measured
  };
  using Differences = std::vector<Squares>;  // by part

  // `expected` has float32's outputs, by sample. With `of_logits`, there is one part, and the divergence of
  // its rows stands for their squared difference.
  OutputParts(const Graph& graph, std::span<const Tensors> expected, std::span<const size_t> samples,
              bool of_logits);

  Differences differences(const Tensors& outputs, const Tensors& expected) const;
  // Of the worst part over these runs.
  SquaredError squared_error(std::span<const Differences> runs) const;
  // The rows of the logits, or 0 without `of_logits`.
  double tokens(const Tensors& outputs) const;

 private:
  struct Output {
    double least_mask = 0;  // values of at least this magnitude are a part of their own,
    size_t mask_part = 0;
    int axis = -1;              // and the others are told apart by their index along this axis, if any
    std::vector<size_t> parts;  // by that index
  };

  // Visits each element's number and part.
  template <class Visit>
  void for_each_element(size_t output, const Tensor& expected, const Visit& visit) const;

  std::optional<size_t> logits_;
  std::vector<Output> outputs_;
  std::vector<double> variances_;  // by part
};

}  // namespace graph_tune
