#include "provider/operand.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <string_view>

#include "provider/onnx_writer.h"

namespace graph_tune::provider {
namespace {

Shape shape_of(Ort::ConstValue value) { return value.GetTensorTypeAndShapeInfo().GetShape(); }

size_t digest_of(Ort::ConstValue value) {
  size_t digest = std::hash<std::string_view>()(
      {static_cast<const char*>(value.GetTensorRawData()), value.GetTensorSizeInBytes()});
  boost::hash_combine(digest, shape_of(value));
  return digest;
}

bool fits(const onnx::TensorShapeProto::Dimension& stated, int64_t extent) {
  return !stated.has_dim_value() || stated.dim_value() == extent;
}

}  // namespace

Operand::Operand(Ort::ConstValueInfo value)
    : role_(!provider::is_weight(value)     ? Role::kVariable
            : value.IsConstantInitializer() ? Role::kConstant
                                            : Role::kDefault) {
  write_value(value, port_);
  if (!is_weight()) return;
  const Ort::ConstValue tensor = initializer_of(value);
  digest_ = digest_of(tensor);
  address_ = tensor.GetTensorRawData();
}

bool Operand::has_stated_shape(Ort::ConstValue value) const {
  const auto& stated = port_.type().tensor_type();
  return !stated.has_shape() || std::ranges::equal(stated.shape().dim(), shape_of(value), fits);
}

bool Operand::admits(Ort::ConstValue value) const {
  if (!is_weight()) return has_stated_shape(value);
  if (has_seen_a_run_ && (is_constant() || (address_ != nullptr && value.GetTensorRawData() == address_)))
    return true;
  return digest_of(value) == digest_;
}

bool Operand::revise(Ort::ConstValue value) {
  const bool was_admitted = admits(value);
  if (!std::exchange(has_seen_a_run_, true) && value.GetTensorRawData() != address_) address_ = nullptr;
  if (was_admitted) return false;
  if (role_ == Role::kDefault) role_ = Role::kVariable;

  auto& stated = *port_.mutable_type()->mutable_tensor_type();
  const Shape shape = shape_of(value);
  if (stated.shape().dim_size() != std::ssize(shape)) stated.clear_shape();
  for (int axis = 0; axis < stated.shape().dim_size(); ++axis) {
    if (!fits(stated.shape().dim(axis), shape[axis])) stated.mutable_shape()->mutable_dim(axis)->Clear();
  }
  return true;
}

}  // namespace graph_tune::provider
