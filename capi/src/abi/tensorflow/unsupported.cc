// Functions that clients link against, but that have no meaning without servers or plugins.

#include "abi/boundary.h"
#include "tensorflow/c/c_api.h"

namespace {

void Refuse(TF_Status* status, const char* function, const char* reason) {
  capstan::abi::Guard(
      status, [&] { capstan::Fail(capstan::Code::kUnimplemented, "{}: {}", function, reason); });
}

constexpr char kNoPlugins[] =
    "a plugin links against TensorFlow's C++ internals, which Capstan does not have";
constexpr char kNoServers[] = "Capstan runs in one process, and has no distributed runtime";

}  // namespace

TF_Library* TF_LoadLibrary(const char*, TF_Status* status) {
  Refuse(status, __func__, kNoPlugins);
  return nullptr;
}

TF_Buffer TF_GetOpList(TF_Library*) { return {}; }

void TF_DeleteLibraryHandle(TF_Library*) {}

void TF_RegisterFilesystemPlugin(const char*, TF_Status* status) {
  Refuse(status, __func__, kNoPlugins);
}

TF_Server* TF_NewServer(const void*, size_t, TF_Status* status) {
  Refuse(status, __func__, kNoServers);
  return nullptr;
}

void TF_ServerStart(TF_Server*, TF_Status* status) { Refuse(status, __func__, kNoServers); }

void TF_ServerStop(TF_Server*, TF_Status* status) { Refuse(status, __func__, kNoServers); }

void TF_ServerJoin(TF_Server*, TF_Status* status) { Refuse(status, __func__, kNoServers); }

void TF_DeleteServer(TF_Server*) {}
