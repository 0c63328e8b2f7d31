// Bytes that somebody else holds, such as a part of a mapped file.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace graph_tune {

struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;  // keeps them alive; null if the caller does

  static SharedBytes of(std::string bytes) {
    const auto own = std::make_shared<const std::string>(std::move(bytes));
    return {*own, own};
  }
};

}  // namespace graph_tune
