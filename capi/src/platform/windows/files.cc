// The calls of platform/files.h on what is in a file. names.cc has those on directories' entries.

#include <algorithm>
#include <utility>

#include "platform/file_hook.h"
#include "platform/windows/handles.h"
#include "platform/windows/paths.h"

extern "C" LONG WINAPI RtlGetLastNtStatus();

namespace capstan {
namespace {

using Kind = os::FileStatus::Kind;

// Network drives refuse much more.
constexpr size_t kMostBytesPerCall = size_t{16} << 20;

HANDLE Native(os::Descriptor file) { return reinterpret_cast<HANDLE>(file); }

int64_t Nanoseconds(LARGE_INTEGER ticks_since_1601) {
  constexpr uint64_t kTicksUntil1970 = 116'444'736'000'000'000;
  return static_cast<int64_t>((ticks_since_1601.QuadPart - kTicksUntil1970) * 100);
}

std::error_code OpenFailure() {
  constexpr auto kDeletePending = static_cast<LONG>(0xC0000056);
  const DWORD code = GetLastError();
  const bool is_deleted = code == ERROR_ACCESS_DENIED && RtlGetLastNtStatus() == kDeletePending;
  return win32::ErrorOf(is_deleted ? ERROR_DELETE_PENDING : code);
}

}  // namespace

std::error_code win32::OpenHandle(const std::string& path, DWORD access, DWORD creation,
                                  DWORD flags, Handle& handle) {
  std::wstring native;
  if (const std::error_code error = NativePath(path, native)) return error;
  const HANDLE opened =
      CreateFileW(native.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                  nullptr, creation, flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (opened == INVALID_HANDLE_VALUE) return OpenFailure();
  handle.reset(opened);
  return {};
}

std::error_code win32::StatusOf(HANDLE file, os::FileStatus& status) {
  status = {};
  if (GetFileType(file) != FILE_TYPE_DISK) return {};
  BY_HANDLE_FILE_INFORMATION info = {};
  FILE_BASIC_INFO times = {};
  if (!GetFileInformationByHandle(file, &info) ||
      !GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof(times))) {
    return LastError();
  }
  // OneDrive's files are reparse points too, but stand for no other name.
  FILE_ATTRIBUTE_TAG_INFO tag = {};
  const bool is_link =
      (info.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
      GetFileInformationByHandleEx(file, FileAttributeTagInfo, &tag, sizeof(tag)) &&
      IsReparseTagNameSurrogate(tag.ReparseTag);
  const bool is_directory = (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  status = {.kind = is_link        ? Kind::kLink
                    : is_directory ? Kind::kDirectory
                                   : Kind::kRegular,
            .size = int64_t{info.nFileSizeHigh} << 32 | info.nFileSizeLow,
            .identity = uint64_t{info.nFileIndexHigh} << 32 | info.nFileIndexLow,
            .written = Nanoseconds(times.LastWriteTime),
            .changed = Nanoseconds(times.ChangeTime)};
  return {};
}

namespace os {

std::error_code Open(const std::string& path, OpenMode mode, Descriptor& file) {
  if (const std::error_code error = Injected(FileCall::kOpen)) return error;
  // A handle that may only append does so whatever others have written, but cannot truncate.
  const DWORD access = mode == OpenMode::kRead      ? GENERIC_READ
                       : mode == OpenMode::kReplace ? GENERIC_WRITE | FILE_READ_ATTRIBUTES
                                                    : FILE_APPEND_DATA | FILE_READ_ATTRIBUTES;
  const DWORD creation = mode == OpenMode::kRead      ? OPEN_EXISTING
                         : mode == OpenMode::kReplace ? CREATE_ALWAYS
                                                      : OPEN_ALWAYS;
  win32::Handle handle;
  const std::error_code error =
      win32::Persist([&] { return win32::OpenHandle(path, access, creation, 0, handle); });
  if (FileStatus status;
      mode != OpenMode::kRead &&
      !(error ? Examine(path, true, status) : win32::StatusOf(handle.get(), status)) &&
      status.kind == Kind::kDirectory) {
    return std::make_error_code(std::errc::is_a_directory);
  }
  if (!error) file = reinterpret_cast<Descriptor>(handle.release());
  return error;
}

std::error_code OpenTemporary(Descriptor& file) {
  if (const std::error_code error = Injected(FileCall::kOpen)) return error;
  win32::Handle handle;
  std::error_code error;
  do {
    error = win32::OpenHandle(win32::NewTemporaryPath(), GENERIC_READ | GENERIC_WRITE, CREATE_NEW,
                              FILE_FLAG_DELETE_ON_CLOSE, handle);
  } while (error == std::errc::file_exists);
  if (!error) file = reinterpret_cast<Descriptor>(handle.release());
  return error;
}

std::error_code Close(Descriptor file) {
  const std::error_code injected = Injected(FileCall::kClose);
  return CloseHandle(Native(file)) ? injected : win32::LastError();
}

std::error_code Examine(Descriptor file, FileStatus& status) {
  if (const std::error_code error = Injected(FileCall::kExamine)) return error;
  return win32::StatusOf(Native(file), status);
}

std::error_code Read(Descriptor file, int64_t offset, char* out, size_t& size) {
  const auto wanted = static_cast<DWORD>(std::min(std::exchange(size, 0), kMostBytesPerCall));
  if (const std::error_code error = Injected(FileCall::kRead)) return error;
  OVERLAPPED place = {};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  DWORD count = 0;
  if (!ReadFile(Native(file), out, wanted, &count, &place) && GetLastError() != ERROR_HANDLE_EOF) {
    return win32::LastError();
  }
  size = count;
  return {};
}

std::error_code Write(Descriptor file, const char* bytes, size_t& size) {
  const auto wanted = static_cast<DWORD>(std::min(std::exchange(size, 0), kMostBytesPerCall));
  if (const std::error_code error = Injected(FileCall::kWrite)) return error;
  // Always at the end, since a read moves the handle's own position.
  OVERLAPPED end = {};
  end.Offset = end.OffsetHigh = MAXDWORD;
  DWORD count = 0;
  if (!WriteFile(Native(file), bytes, wanted, &count, &end)) return win32::LastError();
  size = count;
  return {};
}

std::error_code Truncate(Descriptor file, int64_t size) {
  if (const std::error_code error = Injected(FileCall::kTruncate)) return error;
  FILE_END_OF_FILE_INFO end = {};
  end.EndOfFile.QuadPart = size;
  if (SetFileInformationByHandle(Native(file), FileEndOfFileInfo, &end, sizeof(end))) return {};
  return win32::LastError();
}

std::error_code Sync(Descriptor file) {
  std::error_code error = Injected(FileCall::kSync);
  if (!error && !FlushFileBuffers(Native(file))) error = win32::LastError();
  return error == std::errc::operation_not_supported ? std::error_code() : error;
}

std::error_code SyncDirectory(const std::string& path) {
  if (const std::error_code error = Injected(FileCall::kSync)) {
    return error == std::errc::operation_not_supported ? std::error_code() : error;
  }
  win32::Handle directory;
  const std::error_code error =
      win32::OpenHandle(path, FILE_APPEND_DATA, OPEN_EXISTING, 0, directory);
  if (error == std::errc::no_such_file_or_directory) return error;
  // Only NTFS can, and it logs changes to names in their order anyway.
  if (!error) FlushFileBuffers(directory.get());
  return {};
}

}  // namespace os
}  // namespace capstan
