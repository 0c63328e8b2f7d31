/* Runs a model through ONNX Runtime's C API with graph_tune's provider, and prints its first output value.

     cc examples/use_provider.c -lonnxruntime -o use_provider
     ./use_provider /path/to/libgraph_tune_provider.so net.onnx

   The model has one float32 input, which gets ones, and must be wholly supported. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostAxes = 8 };
static const char* const kProvider = "GraphTuneExecutionProvider";
static const OrtApi* ort;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "use_provider: %s\n", ort->GetErrorMessage(status));
  exit(1);
}

static void add_provider(OrtEnv* env, OrtSessionOptions* options, const char* library) {
  const OrtEpDevice* const* devices = NULL;
  size_t count = 0;
  check(ort->RegisterExecutionProviderLibrary(env, kProvider, library));
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), kProvider) != 0) continue;
    const char* key = "threads";
    const char* value = "2";
    check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, &key, &value, 1));
  }
}

static OrtValue* ones_for(const OrtSession* session, OrtAllocator* allocator) {
  OrtTypeInfo* type = NULL;
  const OrtTensorTypeAndShapeInfo* tensor = NULL;
  int64_t shape[kMostAxes] = {0};
  size_t rank = 0;
  check(ort->SessionGetInputTypeInfo(session, 0, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &tensor));
  check(ort->GetDimensionsCount(tensor, &rank));
  if (rank > kMostAxes) check(ort->CreateStatus(ORT_FAIL, "the input has too many axes"));
  check(ort->GetDimensions(tensor, shape, rank));
  ort->ReleaseTypeInfo(type);

  int64_t elements = 1;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) shape[axis] = 1;
    elements *= shape[axis];
  }
  OrtValue* value = NULL;
  float* data = NULL;
  check(ort->CreateTensorAsOrtValue(allocator, shape, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &value));
  check(ort->GetTensorMutableData(value, (void**)&data));
  for (int64_t i = 0; i < elements; ++i) data[i] = 1;
  return value;
}

int main(int argc, char** argv) {
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  if (ort == NULL) return 1;
  if (argc != 3) check(ort->CreateStatus(ORT_FAIL, "give the provider's library and a model"));
  OrtEnv* env = NULL;
  OrtSessionOptions* options = NULL;
  OrtSession* session = NULL;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "use_provider", &env));
  check(ort->DisableTelemetryEvents(env));
  check(ort->CreateSessionOptions(&options));
  check(ort->SetIntraOpNumThreads(options, 2));
  /* Without this, ONNX Runtime runs whatever the provider leaves. */
  check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
  add_provider(env, options, argv[1]);
  check(ort->CreateSession(env, argv[2], options, &session));

  OrtAllocator* allocator = NULL;
  char* input_name = NULL;
  char* output_name = NULL;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputName(session, 0, allocator, &input_name));
  check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
  OrtValue* input = ones_for(session, allocator);
  OrtValue* output = NULL;
  float* values = NULL;
  check(ort->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                 (const char* const*)&output_name, 1, &output));
  check(ort->GetTensorMutableData(output, (void**)&values));
  printf("%.7g\n", values[0]);

  allocator->Free(allocator, input_name);
  allocator->Free(allocator, output_name);
  ort->ReleaseValue(input);
  ort->ReleaseValue(output);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
