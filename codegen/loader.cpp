#include "codegen/loader.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/Support/TargetSelect.h>

#include <mutex>
#include <stdexcept>
#include <unordered_map>

#include "graph_tune/error.h"
#include "support/fork_guard.h"

namespace graph_tune {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) {
    // The objects are our own and need only the C library, so it is the system that refuses them.
    throw MachineError(
        fmt::format("cannot load generated code: {}; graph_tune needs memory that it may make executable",
                    llvm::toString(std::move(error))));
  }
}

template <class T>
T checked(llvm::Expected<T> value) {
  check(value.takeError());
  return std::move(*value);
}

struct Linker {
  Linker() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    orc::LLJITBuilder builder;
    // Tasks run on the calling thread, so no thread of ORC's outlives a load or is lost in a fork.
    builder.setExecutorProcessControl(checked(
        orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<orc::InPlaceTaskDispatcher>())));
    builder.setPlatformSetUp(orc::setUpInactivePlatform);
    builder.setObjectLinkingLayerCreator([](orc::ExecutionSession& session, const llvm::Triple&) {
      return std::make_unique<orc::ObjectLinkingLayer>(session);
    });
    jit = checked(builder.create());
  }

  std::mutex mutex;
  std::unique_ptr<orc::LLJIT> jit;
  int64_t sets = 0;
};

// Never destroyed: a network in a static variable may outlive any other.
Linker& linker() {
  static auto* const instance = new Linker;
  return *instance;
}

// A JITDylib of its own gives a set its own names and its own ResourceTracker.
struct LinkedSet {
  LinkedSet() = default;
  LinkedSet(const LinkedSet&) = delete;
  LinkedSet& operator=(const LinkedSet&) = delete;
  ~LinkedSet() {
    if (library == nullptr) return;
    const ForkGuard guard;
    const std::scoped_lock lock(owner.mutex);
    orc::ExecutionSession& session = owner.jit->getExecutionSession();
    llvm::consumeError(session.removeJITDylib(*library));
    session.getSymbolStringPool()->clearDeadEntries();
  }

  Linker& owner = linker();
  orc::JITDylib* library = nullptr;
  std::unordered_map<std::string, void*> addresses;
};

}  // namespace

LoadedCode load_objects(std::span<const ObjectCode> objects) {
  const ForkGuard guard;
  const auto set = std::make_shared<LinkedSet>();
  const std::scoped_lock lock(linker().mutex);
  orc::LLJIT& jit = *linker().jit;
  auto library = jit.createJITDylib(std::to_string(++linker().sets));
  check(library.takeError());
  set->library = &*library;
  for (const auto& [symbol, bytes] : objects) {
    if (set->addresses.contains(symbol)) continue;
    check(jit.addObjectFile(*library, llvm::MemoryBuffer::getMemBufferCopy(*bytes, symbol)));
    set->addresses[symbol] = checked(jit.lookup(*library, symbol)).toPtr<void*>();
  }
  return [set](const std::string& symbol) {
    const auto found = set->addresses.find(symbol);
    return found == set->addresses.end() ? nullptr : found->second;
  };
}

LoadedCode load_libraries(std::span<const std::filesystem::path> libraries) {
  std::vector<std::shared_ptr<void>> handles;
  for (const auto& path : libraries) {
    // A bare name would be looked for among the system's libraries.
    void* handle = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) throw InputError(std::string("cannot load a library: ") + dlerror());
    handles.emplace_back(handle, dlclose);
  }
  return [handles](const std::string& symbol) -> void* {
    for (const auto& handle : handles) {
      if (void* address = dlsym(handle.get(), symbol.c_str())) return address;
    }
    return nullptr;
  };
}

}  // namespace graph_tune
