#include "provider/termination.h"

#include <memory>

#include "provider/inner_session.h"
#include "provider/seed.h"

namespace graph_tune::provider {
namespace {

thread_local const OrtRunOptions* current = nullptr;

}  // namespace

void set_run_options(const OrtRunOptions* options) { current = options; }

std::function<bool()> termination_test() {
  if (current == nullptr) return {};
  // Only a loop that has run for a while asks, so most runs never make the session.
  return [options = current, session = std::shared_ptr<InnerSession>()]() mutable {
    try {
      if (!session) session = std::make_shared<InnerSession>(model_that_draws_numbers(), 1);
      session->run({}, {kDrawnNumbers}, options);
      return false;
    } catch (const Ort::Exception& error) {
      return std::string_view(error.what()).find("terminate") != std::string_view::npos;
    }
  };
}

}  // namespace graph_tune::provider
