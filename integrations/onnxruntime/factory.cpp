// What this library exports, and the factory through which ONNX Runtime finds the provider.

#include <algorithm>
#include <memory>

#include "provider.hpp"

namespace sparseline::ort {
namespace {

OrtStatus* offer_the_cpu(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                         std::size_t count, OrtEpDevice** offers, std::size_t room,
                         std::size_t* offered) noexcept {
  return as_status([&] {
    const auto* const cpu = std::find_if(devices, devices + count, [](const auto* device) {
      return Ort::ConstHardwareDevice(device).Type() == OrtHardwareDeviceType_CPU;
    });
    *offered = cpu != devices + count && room > 0 ? 1 : 0;
    if (*offered == 0) return;
    Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, *cpu, nullptr, nullptr, offers));
  });
}

OrtStatus* create_provider(OrtEpFactory* /*factory*/, const OrtHardwareDevice* const* /*devices*/,
                           const OrtKeyValuePairs* const* /*metadata*/, std::size_t /*count*/,
                           const OrtSessionOptions* options, const OrtLogger* logger,
                           OrtEp** provider) noexcept {
  return as_status([&] {
    const Settings settings = settings_in(Ort::ConstSessionOptions(options));
    *provider = std::make_unique<Provider>(settings, logger).release();
  });
}

/// Tensors stay in the CPU provider's memory, so there is no allocator, copying or stream to make.
OrtStatus* none(auto** thing) {
  *thing = nullptr;
  return nullptr;
}

OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kApiVersion;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Sparseline"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return SPARSELINE_VERSION; };
  factory.GetSupportedDevices = offer_the_cpu;
  factory.CreateEp = create_provider;
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* self) noexcept {
    delete static_cast<Provider*>(self);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept { return none(allocator); };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
    return none(transfer);
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace sparseline::ort

extern "C" {

OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                             const OrtLogger* /*logger*/, OrtEpFactory** factories,
                             std::size_t /*room*/, std::size_t* count) noexcept {
  using namespace sparseline::ort;
  const OrtApi* const api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Sparseline needs ONNX Runtime 1.24 or later");
  }
  Ort::InitApi(api);
  return as_status([&] {
    *factories = std::make_unique<OrtEpFactory>(make_factory()).release();
    *count = 1;
  });
}

OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete factory;
  return nullptr;
}

/// What the provider took from the session that this thread made last, and why it left the rest.
const char* SparselineSummary() noexcept { return sparseline::ort::last_summary().c_str(); }
}
