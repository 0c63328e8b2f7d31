// Holds a tuning to an error budget. Selection adds up the errors that layers cause by themselves, which only
// predicts a plan's error. So each plan is verified on the samples, and that corrects the limit on the sum.
#pragma once

#include "driver/calibration/encoding_options.h"
#include "driver/rounded_weights.h"
#include "graph_tuner/selection.h"

namespace graph_tune {

class ErrorBudget {
 public:
  struct Errors {
    double worst = 0;  // on all samples, on those that set no scale, and on those of each size
    // What must keep to the budget; at least `worst`. A float32 plan and a user's metric get no margin.
    double with_margin = 0;
    std::vector<std::optional<double>> by_size;
  };

  // Calibrates. `options` must outlive it.
  ErrorBudget(const Model& model, const TuneOptions& options, Samples samples, const EncodingPins& pins,
              const Observation& observation);

  const EncodingOptions& encodings() const { return encodings_; }
  // The number of a sample of about the typical size.
  size_t typical_sample() const;

  // The fastest plan that was found to keep to the budget, or else the one with the least error. `solve`
  // takes a limit on the sum of the layers' errors, and is last called with the one that gives the result.
  Solution search(const std::function<Solution(double limit)>& solve);
  const Errors& verify(const Config& config);
  bool is_kept_by(const Config& config);
  // Adds what a verified config says of its error and its inputs, and stores its rounded weights.
  // `sample_shares` says how much each set of shapes counts in its predicted times.
  PrecisionSummary finish(Config& config, std::span<const double> sample_shares);
  RoundedFiles& rounded_files() { return rounded_files_; }

 private:
  double by_metric(const std::vector<Tensors>& outputs, const std::vector<size_t>& samples) const;

  const Model& model_;
  Monitor monitor_;
  double max_error_;
  double power_;  // of an error, which grows as the sum over the layers does
  double limit_;
  Samples samples_;
  EncodingOptions encodings_;
  Stepper stepper_;
  Calibration calibration_;
  OutputParts parts_;
  std::map<std::string, Errors> verified_;  // by the config's digest
  RoundedFiles rounded_files_{monitor_.options().config_path};
};

}  // namespace graph_tune
