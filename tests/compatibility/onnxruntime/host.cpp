// Uses the provider for ONNX Runtime as it was first released. Later versions must pass this
// unchanged. The arguments are the library, and a model that triples rows of 64.

#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <iostream>
#include <string_view>

int main(int /*count*/, char** arguments) {
  Ort::Env env;
  env.RegisterExecutionProviderLibrary("sparseline", arguments[1]);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2);
  for (const Ort::ConstEpDevice& device : env.GetEpDevices()) {
    if (std::string_view(device.EpName()) != "SparselineExecutionProvider") continue;
    const std::unordered_map<std::string, std::string> settings{
        {"threads", "2"}, {"rows", "5"}, {"min_speedup", "0"}};
    options.AppendExecutionProvider_V2(env, {device}, settings);
  }
  Ort::Session session(env, arguments[2], options);
  void* const library = dlopen(arguments[1], RTLD_NOW);
  const std::string summary =
      reinterpret_cast<const char* (*)()>(dlsym(library, "SparselineSummary"))();

  std::vector<float> x(5 * 64, 2);
  const std::array<std::int64_t, 2> shape{5, 64};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto input = Ort::Value::CreateTensor(memory, x.data(), x.size(), shape.data(), 2);
  const char* const input_name = "x";
  const char* const output_name = "y";
  const auto outputs = session.Run({}, &input_name, &input, 1, &output_name, 1);
  const float* const y = outputs[0].GetTensorData<float>();

  std::cout << summary << '\n';
  const bool tripled = std::vector(y, y + x.size()) == std::vector<float>(x.size(), 6);
  return tripled && summary.find("taken") != std::string::npos ? 0 : 1;
}
