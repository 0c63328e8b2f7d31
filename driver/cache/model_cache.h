// The files that the cache of programs holds for one model. They lie in one private folder, and their names
// start with a digest of the model's path and of graph_tune's own sources. The first, the model's index, has
// the digests of the model's files, and those enter the names of all others. So a model that has changed
// never finds them, and its new index replaces them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "frontends/onnx.h"
#include "support/archive.h"

namespace graph_tune {

// What a session must know of a model that it does not parse.
struct ModelFacts {
  std::vector<DeclaredTensor> inputs;
  std::vector<DeclaredTensor> optional_inputs;  // those with an initializer
  std::vector<DeclaredTensor> outputs;
  ModelMetadata metadata;
  FileStamps files;  // as they were when the model was opened; none if it came as bytes
};

class ModelCache {
 public:
  // `model` is an absolute path. Nothing if the cache is off, or cannot be trusted, or if the model lies in a
  // temporary folder. Throws InputError if the limit is malformed.
  static std::optional<ModelCache> of(const std::filesystem::path& model);

  // The facts, if the index is that of the files as they are now.
  std::optional<ModelFacts> read_index();
  // False if the model must not be cached after all, since its data is temporary or has changed meanwhile.
  bool write_index(const ModelFacts& facts);

  // The rest follows a success of either of the two above.
  std::optional<Archive> open(const std::string& name) const;
  // Makes room for it. Null if there is none.
  std::unique_ptr<ArchiveWriter> create(const std::string& name, std::span<Blob> blobs) const;
  // The copy of the model's files, which it makes if need be. The function checks the copy, and gives nothing
  // if that is damaged. It is empty if there can be no copy.
  std::function<std::optional<ModelBytes>()> copy_of_files() const;
  // Waits for a while if another process is compiling this model. Closing the result lets the next one in.
  Descriptor lock() const;

 private:
  ModelCache(std::filesystem::path model, std::filesystem::path prefix, size_t limit)
      : model_(std::move(model)), prefix_(std::move(prefix)), limit_(limit) {}

  std::filesystem::path index_path() const;
  std::filesystem::path path_of(const std::string& name) const;

  std::filesystem::path model_;
  std::filesystem::path prefix_;  // of its files' paths
  size_t limit_;
  std::map<std::string, Blob> files_;  // the size and digest of each, by its location
};

}  // namespace graph_tune
