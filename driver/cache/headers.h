// The headers of the cache's archives are MessagePack. Only the build that wrote one reads it, and its digest
// has been checked by then.
#pragma once

#include <nlohmann/json.hpp>

#include "support/archive.h"

namespace graph_tune {

using Header = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Blob, offset, size, digest)

inline Header header_of(const Archive& archive) {
  return Header::from_msgpack(archive.header(), true, false);
}

inline void publish(ArchiveWriter& writer, const Header& header) {
  std::string bytes;
  Header::to_msgpack(header, bytes);
  writer.publish(bytes);
}

}  // namespace graph_tune
