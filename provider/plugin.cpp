// The entry points of the plugin, its factory, and the provider that each session gets.
#include <fmt/format.h>

#include <charconv>

#include "graph_tune/error.h"
#include "provider/claims.h"
#include "provider/compiled_model.h"
#include "provider/partition.h"
#include "provider/termination.h"

namespace graph_tune::provider {
namespace {

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions& session, const OrtLogger& logger)
      : OrtEp{}, logger_(&logger), options_(options_of(session, log_)) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
      return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), support); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** infos, OrtNode** contexts) noexcept {
      return status_of([&] {
        auto& provider = *static_cast<Provider*>(self);
        std::vector<std::unique_ptr<Partition>> partitions;
        std::vector<Ort::Node> nodes;
        for (size_t i = 0; i < count; ++i) {
          const Ort::ConstGraph graph(graphs[i]);
          const Ort::ConstNode node(fused[i]);
          partitions.push_back(provider.compile(graph, node));
          provider.note(graph, *partitions.back());
          if (provider.options_.writes_compiled_model)
            nodes.push_back(context_node_for(graph, node, provider.whole_.has_value(), provider.options_));
        }
        for (size_t i = 0; i < count; ++i) infos[i] = partitions[i].release();
        for (size_t i = 0; i < nodes.size(); ++i) contexts[i] = nodes[i].release();
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<Partition*>(infos[i]);
    };
    OnRunStart = [](OrtEp* self, const OrtRunOptions* options) noexcept {
      set_run_options(options);
      return status_of([&] { static_cast<Provider*>(self)->begin_run(); });
    };
    OnRunEnd = [](OrtEp*, const OrtRunOptions*, bool) noexcept -> OrtStatus* {
      set_run_options(nullptr);
      return nullptr;
    };
    GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* layout) noexcept -> OrtStatus* {
      *layout = OrtEpDataLayout_NCHW;
      return nullptr;
    };
  }

 private:
  // ONNX Runtime may offer a graph more than once, such as before and after it expands functions.
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) {
    std::vector<std::vector<Ort::ConstNode>> partitions;
    try {
      for (const Ort::ConstNode& node : graph.GetNodes()) {
        if (is_stand_in(graph) || is_context_node(node)) partitions.push_back({node});
      }
      // What else a compiled model has was left to ONNX Runtime when it was written.
      if (partitions.empty()) partitions = claim_partitions(graph, options_);
    } catch (const std::exception& error) {
      write_to(logger_, ORT_LOGGING_LEVEL_INFO,
               fmt::format("graph_tune leaves a graph to ONNX Runtime: {}", error.what()));
    }
    is_in_body_ = graph.GetParentNode() != nullptr;
    if (!is_in_body_ && status_.model.empty()) status_.model = graph.GetModelPath();
    whole_.reset();
    if (!is_in_body_ && partitions.size() == 1 && partitions[0].size() == graph.GetNodes().size())
      whole_ = session_inputs(graph);
    // A partition of the whole model starts it anew.
    if (!is_in_body_ && !whole_ && !recorder_) start_recording();
    // The weights stay inputs of the fused node, since only a run shows those that the session has replaced.
    const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                      .drop_constant_initializers = false};
    for (const auto& partition : partitions) {
      const std::vector<const OrtNode*> nodes(partition.begin(), partition.end());
      Ort::ThrowOnError(
          Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &fusion));
    }
  }

  std::unique_ptr<Partition> compile(Ort::ConstGraph graph, Ort::ConstNode fused) {
    end_if_probing(graph);
    auto partition = std::make_unique<Partition>(graph, fused, whole_.has_value(), options_, log_);
    if (is_stand_in(graph)) {
      StandIn stand_in = take_stand_in();
      status_.model = stand_in.model.path();
      partition->take_file(std::move(stand_in));
      return partition;
    }
    if (const Ort::ConstNode node = graph.GetNodes().at(0); is_context_node(node)) {
      if (options_.writes_compiled_model) throw InputError("the model is a compiled one already");
      StandIn context = open_context(graph, node, options_);
      if (whole_ && !context.model.path().empty()) status_.model = context.model.path();
      partition->take_file(std::move(context));
      return partition;
    }
    if (!whole_ && !is_in_body_ && !options_.tunes()) options_.records = options_.records_of_parts;
    // A branch may first be taken long after the first request, which it must not hold up then.
    if (is_in_body_ && !options_.tunes()) partition->compile_ahead(graph, fused);
    if (!has_sought_configs_) seek_configs(graph, *partition);
    return partition;
  }

  void note(Ort::ConstGraph graph, Partition& partition) {
    status_.is_whole = whole_.has_value();
    ++status_.partitions;
    status_.nodes += graph.GetNodes().size();
    if (whole_ && whole_->contains(options_.network.padding)) status_.padding = options_.network.padding;
    partition.describe(status_);
    if (status_.is_whole && start_recording()) partition.record_in(*recorder_, *whole_);
  }

  bool start_recording() {
    if (options_.record.empty()) return false;
    const std::string path = status_.model.empty() ? options_.model : status_.model;
    if (path.empty()) {
      log_.warn(R"(a recording needs the model's file; name it with the option "model")");
      return false;
    }
    const RecordedModel model{.path = path,
                              .is_whole = status_.is_whole,
                              .threads = options_.network.threads,
                              .padding = options_.network.padding};
    recorder_.emplace(options_.record, model, "", options_.network.warn);
    return true;
  }

  void begin_run() {
    if (has_run_.load(std::memory_order_relaxed) || has_run_.exchange(true)) return;
    const std::string line = to_string(status_);
    if (options_.prints_status) return fmt::print(stderr, "{}\n", line);
    // Only a partition's run has the session's own logger.
    status_.partitions > 0 ? log_.add(ORT_LOGGING_LEVEL_INFO, line)
                           : write_to(logger_, ORT_LOGGING_LEVEL_INFO, line);
  }

  void seek_configs(Ort::ConstGraph graph, Partition& partition) {
    has_sought_configs_ = true;
    try {
      if (auto file = find_model_file(graph, whole_, options_)) partition.take_file(*std::move(file));
    } catch (const std::exception& error) {
      log_.warn(fmt::format("the model runs without a config: {}", error.what()));
    }
  }

  Ort::Logger logger_;
  Log log_;
  Options options_;
  Status status_;
  std::optional<Recorder> recorder_;
  std::atomic<bool> has_run_ = false;
  bool has_sought_configs_ = false;
  // Of the graph that was offered last, whose partitions are compiled next.
  bool is_in_body_ = false;
  std::optional<SessionInputs> whole_;  // if it is the main graph, and one partition
};

// It runs on the CPU's own memory, so it has no allocator, transfer or stream.
struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{} {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) noexcept { return kName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "graph_tune"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return GRAPH_TUNE_VERSION; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t count,
                             OrtEpDevice** supported, size_t room, size_t* found) noexcept -> OrtStatus* {
      *found = 0;
      for (size_t i = 0; i < count && room > 0; ++i) {
        if (Ort::GetApi().HardwareDevice_Type(devices[i]) != OrtHardwareDeviceType_CPU) continue;
        *found = 1;
        return Ort::GetApi().GetEpApi()->CreateEpDevice(self, devices[i], nullptr, nullptr, supported);
      }
      return nullptr;
    };
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** provider) noexcept {
      return status_of([&] { *provider = std::make_unique<Provider>(*session, *logger).release(); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator = nullptr;
      return nullptr;
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }
};

}  // namespace
}  // namespace graph_tune::provider

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names
extern "C" OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                                        size_t* count) noexcept {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    std::array<char, 200> message{};
    std::snprintf(message.data(), message.size(),
                  "graph_tune's provider needs ONNX Runtime 1.%d or later, and this is %s", ORT_API_VERSION,
                  base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.data());
  }
  Ort::InitApi(api);
  if (const std::string_view version = base->GetVersionString(); version.starts_with("1."))
    std::from_chars(version.data() + 2, version.data() + version.size(),
                    graph_tune::provider::runtime_version);
  *count = std::min<size_t>(room, 1);
  return graph_tune::provider::status_of([&] {
    if (room > 0) factories[0] = std::make_unique<graph_tune::provider::Factory>().release();
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete static_cast<graph_tune::provider::Factory*>(factory);
  return nullptr;
}

// For the Python package, after the provider is registered. ONNX Runtime will say what is wrong with a file.
extern "C" const char* GraphTunePrepareStandIn(const char* path, size_t* size) noexcept try {
  const std::string_view bytes = graph_tune::provider::prepare_stand_in(path);
  *size = bytes.size();
  return bytes.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
} catch (...) {
  *size = 0;
  return nullptr;
}

extern "C" const char* GraphTuneOptionNames() { return graph_tune::provider::option_names().c_str(); }
// NOLINTEND(readability-identifier-naming)
