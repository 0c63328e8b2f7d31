// A session's model, which is parsed only while something has to be compiled. A session may need it again
// long after its files have changed, so it keeps the cache's copy of them mapped, or else the parsed model.
#pragma once

#include "driver/cache/model_cache.h"

namespace graph_tune {

// Its members throw as OnnxSource's do. The caller holds a ForkGuard, and lets one thread in at a time.
class HeldModel {
 public:
  HeldModel() = default;  // of a compiled library, which has none
  // `parsed` is what the caller has read from there. It is cached only if the files are still the same.
  static HeldModel open(const std::filesystem::path& path, std::optional<OnnxSource> parsed = {});
  // Such a model is never cached.
  explicit HeldModel(OnnxSource source);

  // Empty if it came as bytes.
  const std::filesystem::path& path() const { return path_; }
  const ModelFacts& facts() const { return facts_; }
  // Null if the model is not cached.
  const ModelCache* cache() const { return cache_ ? &*cache_ : nullptr; }
  const OnnxSource& source();
  // Its files, as they were when it was opened.
  ModelBytes bytes() const;
  // What `find` gives for this model. The cache remembers it under the question.
  std::string remembered(const std::string& question, const std::function<std::string()>& find);

  // From now on source() does not depend on the model's files.
  void outlive_files();
  // From now on bytes() works after the files have been deleted, unless they are very many.
  void keep_files_open();
  // Lets go of the parsed model, unless it `may_be_needed` and there is no copy.
  void release(bool may_be_needed);

 private:
  void take(OnnxSource source);
  bool has_same_files() const;
  InputError changed() const;

  std::string name_;
  std::filesystem::path path_;  // absolute
  ModelFacts facts_;
  std::optional<ModelCache> cache_;
  std::optional<OnnxSource> source_;
  std::function<std::optional<ModelBytes>()> copy_;
  std::map<std::string, Descriptor> open_files_;  // by location
};

}  // namespace graph_tune
