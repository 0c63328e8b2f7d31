// Mutates a model one protobuf field at a time. Changes to bytes seldom survive parsing, and almost never
// make the extreme numbers that overflow shape arithmetic.
#include <onnx/reflected.pb.h>

#include <cstring>
#include <limits>
#include <random>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// One value of a field; `index` is -1 unless the field repeats.
struct Place {
  Message* message;
  const FieldDescriptor* field;
  int index;
};

void collect(Message& message, std::vector<Place>& places) {
  const auto& access = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool repeats = field->is_repeated();
    for (int i = 0; i < (repeats ? access.FieldSize(message, field) : 1); ++i) {
      places.push_back({&message, field, repeats ? i : -1});
      if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
      collect(*(repeats ? access.MutableRepeatedMessage(&message, field, i)
                        : access.MutableMessage(&message, field)),
              places);
    }
  }
}

int64_t awkward_integer(std::mt19937& random) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  constexpr int64_t kLarge[] = {kMost,          -kMost - 1,     kMost / 2, 1L << 32,
                                (1L << 31) - 1, 1 - (1L << 31), 1 << 16};
  return random() % 3 == 0 ? kLarge[random() % std::size(kLarge)] : static_cast<int64_t>(random() % 10) - 2;
}

float awkward_real(std::mt19937& random) {
  using Limits = std::numeric_limits<float>;
  constexpr float kValues[] = {
      0, -1, 0.5F, 1e-9F, 1e-40F, 1e9F, 3e38F, Limits::infinity(), Limits::quiet_NaN()};
  return kValues[random() % std::size(kValues)];
}

void overwrite_element(reflected::TensorProto& tensor, std::mt19937& random) {
  std::string& raw = *tensor.mutable_raw_data();
  const auto put = [&](auto value) {
    if (raw.size() < sizeof value) return;
    std::memcpy(&raw[random() % (raw.size() / sizeof value) * sizeof value], &value, sizeof value);
  };
  if (tensor.data_type() == reflected::TensorProto::FLOAT) {
    put(awkward_real(random));
  } else {
    put(awkward_integer(random));
  }
}

void mutate(const Place& place, std::mt19937& random) {
  const auto [message, field, index] = place;
  const auto& access = *message->GetReflection();
  if (field->name() == "raw_data") {
    overwrite_element(static_cast<reflected::TensorProto&>(*message), random);
  } else if (index >= 0 && random() % 8 == 0) {
    access.SwapElements(message, field, 0, index);
    if (random() % 2 == 0) access.RemoveLast(message, field);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
    if (index < 0) return access.SetInt64(message, field, awkward_integer(random));
    access.SetRepeatedInt64(message, field, index, awkward_integer(random));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32 && index < 0) {
    access.SetInt32(message, field, static_cast<int32_t>(random() % 17));  // an element type
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_FLOAT && index < 0) {
    access.SetFloat(message, field, awkward_real(random));
  }
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::mt19937 random(seed);
  reflected::ModelProto model;
  if (random() % 4 != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    std::vector<Place> places;
    collect(model, places);
    const std::string before = model.SerializeAsString();
    for (int tries = 0; tries < 8 && !places.empty(); ++tries) {
      mutate(places[random() % places.size()], random);
      const std::string after = model.SerializeAsString();
      if (after.size() > max_size) break;
      if (after != before) return after.copy(reinterpret_cast<char*>(data), after.size());
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
