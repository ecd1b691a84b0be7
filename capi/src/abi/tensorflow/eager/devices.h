#pragma once

#include <cstddef>
#include <cstdint>

struct TF_DeviceList;

namespace capstan::abi {

inline constexpr char kDeviceName[] = "/job:localhost/replica:0/task:0/device:CPU:0";

// Fails unless `name` is null, or a whole or partial name that the one device fits.
void RequireCpu(const char* name);

TF_DeviceList* ListDevices();

// A ConfigProto's operation_timeout_in_ms. The rest is about devices and their threads.
int64_t TimeoutInConfig(const void* proto, size_t length);

}  // namespace capstan::abi
