#pragma once

#include <string_view>

namespace lockstep::standin {

/// The GPU that the real cuDNN plans for, in the form of CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION. The figures are
/// NVIDIA's public specifications of the H100 SXM and of compute capability 9.0; this is not a dump from a GPU.
inline constexpr std::string_view kH100 = R"({
  "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000,
  "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "multiProcessorCount": 132, "smClockRateKHz": 1980000, "warpSize": 32,
  "totalGlobalMem": 84942979072, "memClockRateKHz": 2619000, "l2CacheSize": 52428800,
  "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024,
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024,
  "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535]
})";

}  // namespace lockstep::standin
