#include "cli/requests.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "cli/common_flags.h"

namespace graph_tune::cli {

NamedShapes shapes_in(const NamedTensors& feed) {
  NamedShapes shapes;
  for (const auto& [name, tensor] : feed) shapes[name] = tensor.shape();
  return shapes;
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::vector<RecordedModel> recorded_models(const std::string& folder) {
  std::vector<RecordedModel> models = read_recording(folder);
  if (models.empty())
    throw InputError(folder +
                     " is a directory without a recording; give a model's file, or record a program first");
  return models;
}

Requests requests_of(const RecordedModel& model) {
  Requests requests{.usage = model.usage, .recorded = model};
  for (const std::filesystem::path& file : model.requests) {
    // The count of a process's last requests may be lost.
    requests.usage.try_emplace(shapes_in(requests.feeds.emplace_back(load_npz(file))), 1);
  }
  return requests;
}

Requests requests_in(const Arguments& arguments, const std::string& folder) {
  const std::vector<RecordedModel> models = read_recording(folder);
  const std::string file = arguments.text("MODEL");
  const auto own =
      std::ranges::find_if(models, [&](const RecordedModel& model) { return model.is_in(file); });
  if (own != models.end()) return requests_of(*own);
  if (!models.empty() && !std::filesystem::exists(file)) throw InputError("there is no file " + file);
  if (!models.empty())
    throw InputError(fmt::format("{} is none of the models that {} has recorded; `inspect {}` lists them",
                                 file, folder, folder));
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".npz" && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry);
  }
  if (files.empty()) throw InputError(folder + " holds neither .npz files nor a recording");
  std::ranges::sort(files);
  Requests requests;
  for (const std::filesystem::path& path : files)
    ++requests.usage[shapes_in(requests.feeds.emplace_back(given_inputs(arguments, path)))];
  return requests;
}

std::vector<NamedTensors> samples_in(const std::string& file) {
  std::vector<NamedTensors> samples;
  bool is_first = true;
  for (const auto& [name, all] : load_npz(file)) {
    const Shape& shape = all.shape();
    if (shape.empty() || all.type().elements() == 0 ||
        (!std::exchange(is_first, false) && shape[0] != std::ssize(samples))) {
      throw InputError(fmt::format(
          "{}: \"{}\" is {}, but every array needs the same number of samples along its first axis", file,
          name, to_string(all.type())));
    }
    samples.resize(shape[0]);
    const std::byte* from = all.data();
    for (NamedTensors& sample : samples) {
      Tensor one({all.dtype(), {shape.begin() + 1, shape.end()}});
      std::memcpy(one.data(), from, one.type().bytes());
      from += one.type().bytes();
      sample[name] = std::move(one);
    }
  }
  if (samples.empty()) throw InputError(file + " holds no samples");
  return samples;
}

}  // namespace graph_tune::cli
