#include "abi/tensorflow/eager/devices.h"

#include <algorithm>
#include <cctype>

#include "abi/tensors.h"
#include "formats/tensorflow/message.h"
#include "platform/memory.h"
#include "proto/graph.pb.h"
#include "tensorflow/c/c_api.h"

struct TF_DeviceList {};

namespace capstan::abi {
namespace {

bool FitsCpu(std::string part) {
  for (char& letter : part) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (part.starts_with("device:")) part.erase(0, part.find(':') + 1);
  constexpr std::string_view kFitting[] = {
      "",      "*",         "*:*",    "*:0",       "cpu",   "cpu:0", "cpu:*", "job:localhost",
      "job:*", "replica:0", "task:0", "replica:*", "task:*"};
  return std::ranges::count(kFitting, part) > 0;
}

void CheckIndex(const TF_DeviceList* list, int index) {
  Require(list, "list");
  Check(index == 0, "device index {} is out of range: there is 1 device", index);
}

}  // namespace

void RequireCpu(const char* name) {
  if (name == nullptr || *name == '\0') return;
  const std::string_view whole = name;
  if (whole == kDeviceName) return;
  for (size_t begin = 0; begin < whole.size();) {
    const size_t end = std::min(whole.find('/', begin), whole.size());
    Check(FitsCpu(std::string(whole.substr(begin, end - begin))),
          "unknown device '{}': the only one is {}", whole, kDeviceName);
    begin = end + 1;
  }
}

TF_DeviceList* ListDevices() { return new TF_DeviceList; }

int64_t TimeoutInConfig(const void* proto, size_t length) {
  proto::ConfigProto config;
  Check(TryParseMessage(RequireBytes(proto, length, "the ConfigProto"), config),
        "the ConfigProto is malformed");
  return config.operation_timeout_in_ms();
}

}  // namespace capstan::abi

using namespace capstan::abi;

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }

int TF_DeviceListCount(const TF_DeviceList* list) { return list != nullptr ? 1 : 0; }

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] {
    CheckIndex(list, index);
    return kDeviceName;
  });
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] {
    CheckIndex(list, index);
    return "CPU";
  });
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] {
    CheckIndex(list, index);
    return static_cast<int64_t>(capstan::MemoryLimit());
  });
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] {
    CheckIndex(list, index);
    return uint64_t{1};  // The device never restarts.
  });
}
