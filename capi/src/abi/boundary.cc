#include "abi/boundary.h"

#include <cstdlib>
#include <new>
#include <stdexcept>

#include "abi/tensors.h"
#include "runtime/debug/scopes.h"
#include "tensorflow/c/tf_buffer.h"

namespace capstan::abi {
namespace {

void SetStatus(TF_Status& status, Code code, const char* message) noexcept {
  status.code = code;
  try {
    status.message = message;
  } catch (const std::bad_alloc&) {
    status.message.clear();
  }
}

}  // namespace

void ReportCurrentException(TF_Status* status) noexcept {
  if (status == nullptr) return;
  try {
    throw;
  } catch (Error& error) {
    debug::Locate(error);  // The call may be from a layer of the host's.
    SetStatus(*status, error.code(), error.what());
  } catch (const std::bad_alloc&) {
    SetStatus(*status, Code::kResourceExhausted, "out of memory");
  } catch (const std::length_error&) {
    SetStatus(*status, Code::kResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    SetStatus(*status, Code::kInternal, error.what());
  } catch (...) {
    SetStatus(*status, Code::kUnknown, "an exception that is not Capstan's");
  }
}

TF_Status* OutOfMemoryStatus() noexcept {
  static TF_Status status{Code::kResourceExhausted, "out of memory"};  // Short enough to be inline.
  return &status;
}

uintptr_t CurrentExceptionAsResult() noexcept {
  auto* status = new (std::nothrow) TF_Status;
  ReportCurrentException(status);
  return reinterpret_cast<uintptr_t>(status != nullptr ? status : OutOfMemoryStatus()) | 1;
}

TF_Buffer* ToBuffer(std::string_view bytes) {
  TF_Buffer filled = {};
  FillBuffer(&filled, bytes);
  auto* buffer = new (std::nothrow) TF_Buffer(filled);
  if (buffer == nullptr) {
    std::free(const_cast<void*>(filled.data));
    throw std::bad_alloc();
  }
  return buffer;
}

void FillBuffer(TF_Buffer* buffer, std::string_view bytes) {
  Check(Require(buffer, "the buffer").data == nullptr, "the buffer to fill in is not empty");
  char* copy = static_cast<char*>(std::malloc(bytes.size() + 1));
  if (copy == nullptr) throw std::bad_alloc();
  copy[bytes.copy(copy, bytes.size())] = '\0';
  *buffer = {copy, bytes.size(), [](void* data, size_t) { std::free(data); }};
}

std::string_view RequireBytes(const void* data, size_t length, const char* name) {
  Check(length <= PTRDIFF_MAX, "the length of {} is negative", name);
  Check(data != nullptr || length == 0, "{} is NULL", name);
  return {static_cast<const char*>(data), length};
}

std::string_view RequireBytes(const TF_Buffer* buffer, const char* name) {
  const TF_Buffer& bytes = Require(buffer, name);
  return RequireBytes(bytes.data, bytes.length, name);
}

Shape PartialShape(const int64_t* dims, int num_dims) {
  if (num_dims < 0) return Shape::Unknown();
  Check(num_dims <= kMaxRank, "rank {} is above the limit of {}", num_dims, kMaxRank);
  const auto items = RequireArray(dims, num_dims, "dims");
  const Dims all(items.begin(), items.end());
  for (const int64_t dim : all) Check(dim >= kUnknownDim, "{} has a negative dimension", all);
  return all;
}

}  // namespace capstan::abi
