// Adds one model's requests to a recording, which other sessions and processes may add to at the same time.
//
// It counts the shapes of all requests, and keeps a sample of whole ones. Requests fall into classes, in
// which each extent lies within a factor of two. Every class gets its share of the room, so a rare kind of
// request, such as a decoder's prompt, is kept too. Within a class each request has the same chance.
#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <random>

#include "driver/recording/recording_files.h"
#include "support/stopwatch.h"

namespace graph_tune {

// No member throws. The first failure gives a warning, and ends the recording.
class Recorder {
 public:
  // A model without a path came as `bytes`. So did one whose path leads to no file on a disk.
  Recorder(const std::filesystem::path& folder, RecordedModel model, std::string_view bytes, Warn warn);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // Any thread may call it.
  void add(const NamedTensors& request);

 private:
  // By class: the files and their sizes.
  using Kept = std::map<std::string, std::vector<std::pair<std::filesystem::path, size_t>>>;

  void attempt(const std::function<void()>& work);
  void open(const std::filesystem::path& folder, std::string_view bytes);
  void write_counts();
  Kept list_kept() const;
  // The files that must go so that the request can be kept; nothing if it is not to be.
  std::optional<std::vector<std::filesystem::path>> make_room(const std::string& kind, size_t bytes,
                                                              double luck);
  void keep(const NamedTensors& request, const std::string& kind);

  Warn warn_;
  std::mutex mutex_;     // guards the rest
  RecordedModel model_;  // its usage is what has not been written yet
  std::optional<RecordingFiles> files_;
  pid_t process_ = 0;
  std::mt19937_64 random_;
  std::map<std::string, double> seen_;  // requests by class, with those of earlier runs
  Kept kept_;                           // as it was when this last looked
  int64_t requests_ = 0;
  int64_t written_ = 0;  // of those, that the file counts
  Stopwatch since_start_;
  Stopwatch since_writing_;
  double keeping_s_ = 0;
};

}  // namespace graph_tune
