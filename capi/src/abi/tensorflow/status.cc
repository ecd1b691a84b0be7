#include "tensorflow/c/tf_status.h"

#include <cerrno>
#include <new>
#include <system_error>

#include "abi/tensors.h"
#include "tensorflow/c/tf_buffer.h"

using capstan::Code;
using namespace capstan::abi;

namespace {

Code CodeOfErrno(int number) {
  switch (number) {
    case EINVAL:
    case ENAMETOOLONG:
      return Code::kInvalidArgument;
    case ETIMEDOUT:
      return Code::kDeadlineExceeded;
    case ENOENT:
    case ENODEV:
      return Code::kNotFound;
    case EEXIST:
      return Code::kAlreadyExists;
    case EPERM:
    case EACCES:
    case EROFS:
      return Code::kPermissionDenied;
    case ENOTEMPTY:
    case EISDIR:
    case ENOTDIR:
    case EBADF:
      return Code::kFailedPrecondition;
    case ENOSPC:
#ifdef EDQUOT
    case EDQUOT:
#endif
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Code::kResourceExhausted;
    case EFBIG:
    case EOVERFLOW:
    case ERANGE:
      return Code::kOutOfRange;
    case ENOSYS:
    case ENOTSUP:
      return Code::kUnimplemented;
    case EAGAIN:
    case EINTR:
      return Code::kUnavailable;
    default:
      return Code::kUnknown;
  }
}

}  // namespace

TF_Status* TF_NewStatus() { return new (std::nothrow) TF_Status; }

void TF_DeleteStatus(TF_Status* status) {
  if (status != OutOfMemoryStatus()) delete status;
}

void TF_SetStatus(TF_Status* s, TF_Code code, const char* msg) {
  if (s == nullptr) return;
  const int number = code;
  const bool is_known = number >= TF_OK && number <= TF_UNAUTHENTICATED;
  s->code = is_known ? static_cast<Code>(number) : Code::kUnknown;
  Guard(nullptr, [&] { s->message = number == TF_OK || msg == nullptr ? "" : msg; });
}

void TF_SetStatusFromIOError(TF_Status* s, int error_code, const char* context) {
  Guard(s, [&] {
    if (error_code == 0) return;
    capstan::Fail(CodeOfErrno(error_code), "{}; {}", context == nullptr ? "" : context,
                  std::generic_category().message(error_code));
  });
}

TF_Code TF_GetCode(const TF_Status* s) {
  return s == nullptr ? TF_INVALID_ARGUMENT : static_cast<TF_Code>(s->code);
}

const char* TF_Message(const TF_Status* s) {
  return s == nullptr ? "the status is NULL" : s->message.c_str();
}

TF_Buffer* TF_NewBufferFromString(const void* proto, size_t proto_len) {
  return Guard(nullptr, [&] { return ToBuffer(RequireBytes(proto, proto_len, "proto")); });
}

TF_Buffer* TF_NewBuffer() { return new (std::nothrow) TF_Buffer{}; }

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return buffer != nullptr ? *buffer : TF_Buffer{}; }
