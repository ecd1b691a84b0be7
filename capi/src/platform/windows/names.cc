// The calls of platform/files.h on directories' entries.

#include <cstddef>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "platform/file_hook.h"
#include "platform/windows/handles.h"
#include "platform/windows/paths.h"

namespace capstan::os {
namespace {

using Kind = FileStatus::Kind;
using win32::Handle;

// With these, a name is free at once though the file is still open. They need NTFS and Windows 10.
constexpr auto kDeleteLikePosix = static_cast<FILE_INFO_BY_HANDLE_CLASS>(21);
constexpr auto kRenameLikePosix = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
constexpr DWORD kPosixFlags = 0x3;
constexpr DWORD kDeleteIfReadOnly = 0x10;

bool IsUnknownRequest(std::error_code error) {
  return error == std::errc::invalid_argument || error == std::errc::operation_not_supported;
}

std::error_code Set(const Handle& file, FILE_INFO_BY_HANDLE_CLASS what, void* value, size_t size) {
  if (SetFileInformationByHandle(file.get(), what, value, static_cast<DWORD>(size))) return {};
  return win32::LastError();
}

// The entry itself, even if it is a link.
std::error_code OpenToDelete(const std::string& path, Handle& entry) {
  return win32::OpenHandle(path, DELETE | FILE_READ_ATTRIBUTES | SYNCHRONIZE, OPEN_EXISTING,
                           FILE_FLAG_OPEN_REPARSE_POINT, entry);
}

std::error_code Move(const Handle& entry, const std::string& to) {
  std::wstring native;
  if (const std::error_code error = win32::NativePath(to, native)) return error;
  const size_t name_bytes = native.size() * sizeof(wchar_t);
  const size_t size = sizeof(FILE_RENAME_INFO) + name_bytes;
  std::vector<FILE_RENAME_INFO> request(size / sizeof(FILE_RENAME_INFO) + 1);
  request[0].FileNameLength = static_cast<DWORD>(name_bytes);
  std::memcpy(reinterpret_cast<char*>(request.data()) + offsetof(FILE_RENAME_INFO, FileName),
              native.data(), name_bytes);
  request[0].ReplaceIfExists = kPosixFlags;
  const std::error_code error = Set(entry, kRenameLikePosix, request.data(), size);
  request[0].ReplaceIfExists = TRUE;
  return IsUnknownRequest(error) ? Set(entry, FileRenameInfo, request.data(), size) : error;
}

std::error_code Delete(const std::string& path, bool is_directory) {
  if (const std::error_code error = Injected(FileCall::kRemove)) return error;
  return win32::Persist([&] {
    Handle entry;
    FileStatus status;
    if (const std::error_code error = OpenToDelete(path, entry)) return error;
    if (const std::error_code error = win32::StatusOf(entry.get(), status)) return error;
    if (is_directory != (status.kind == Kind::kDirectory)) {
      return make_error_code(is_directory ? std::errc::not_a_directory : std::errc::is_a_directory);
    }
    DWORD flags = kPosixFlags | kDeleteIfReadOnly;
    const std::error_code error = Set(entry, kDeleteLikePosix, &flags, sizeof(flags));
    if (!IsUnknownRequest(error)) return error;
    // The name would stay while a loaded model has the file open, and keep its directory too.
    if (!is_directory) std::ignore = Move(entry, win32::NewTemporaryPath());
    FILE_DISPOSITION_INFO when_closed = {TRUE};
    return Set(entry, FileDispositionInfo, &when_closed, sizeof(when_closed));
  });
}

}  // namespace

std::error_code Examine(const std::string& path, bool follow_link, FileStatus& status) {
  if (const std::error_code error = Injected(FileCall::kExamine)) return error;
  const DWORD flags = follow_link || path.ends_with('/') ? 0 : FILE_FLAG_OPEN_REPARSE_POINT;
  Handle entry;
  const std::error_code error =
      win32::OpenHandle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, flags, entry);
  return error ? error : win32::StatusOf(entry.get(), status);
}

std::error_code List(const std::string& directory, std::vector<std::string>& names) {
  if (const std::error_code error = Injected(FileCall::kList)) return error;
  // FindFirstFile could not tell a directory that is being deleted from one that is forbidden.
  Handle opened;
  FileStatus status;
  std::error_code error = Examine(directory, true, status);
  if (!error && status.kind != Kind::kDirectory)
    error = make_error_code(std::errc::not_a_directory);
  if (!error) error = win32::OpenHandle(directory, FILE_LIST_DIRECTORY, OPEN_EXISTING, 0, opened);
  if (error) return error;
  std::vector<uint64_t> buffer(4096);
  while (GetFileInformationByHandleEx(opened.get(), FileIdBothDirectoryInfo, buffer.data(),
                                      static_cast<DWORD>(buffer.size() * sizeof(buffer[0])))) {
    for (const char* at = reinterpret_cast<const char*>(buffer.data());;) {
      const auto& entry = *reinterpret_cast<const FILE_ID_BOTH_DIR_INFO*>(at);
      const std::wstring_view name(entry.FileName, entry.FileNameLength / sizeof(wchar_t));
      if (name != L"." && name != L"..") names.push_back(win32::Narrow(name));
      if (entry.NextEntryOffset == 0) break;
      at += entry.NextEntryOffset;
    }
  }
  const DWORD end = GetLastError();
  if (end == ERROR_NO_MORE_FILES || end == ERROR_FILE_NOT_FOUND) return {};
  return win32::ErrorOf(end);
}

std::error_code ReadLink(const std::string& path, std::string& target) {
  if (const std::error_code error = Injected(FileCall::kResolve)) return error;
  std::wstring native;
  std::error_code error = win32::NativePath(path, native);
  if (error) return error;
  target = PortablePath(win32::Narrow(std::filesystem::read_symlink(native, error).native()));
  return error;
}

std::error_code Resolve(const std::string& path, std::string& real) {
  if (const std::error_code error = Injected(FileCall::kResolve)) return error;
  Handle entry;
  if (const std::error_code error = win32::OpenHandle(path, 0, OPEN_EXISTING, 0, entry)) {
    return error;
  }
  std::wstring native = win32::TextFrom([&](wchar_t* out, DWORD size) {
    return GetFinalPathNameByHandleW(entry.get(), out, size, VOLUME_NAME_DOS);
  });
  // Devices, RAM disks and some containers' volumes have no such name.
  if (native.empty()) {
    if (const std::error_code error = win32::NativePath(path, native)) return error;
  }
  real = PortablePath(win32::Narrow(native));
  return {};
}

std::error_code MakeDirectory(const std::string& path) {
  if (const std::error_code error = Injected(FileCall::kMakeDirectory)) return error;
  std::wstring native;
  if (const std::error_code error = win32::NativePath(path, native)) return error;
  return win32::Persist([&] {
    return CreateDirectoryW(native.c_str(), nullptr) ? std::error_code() : win32::LastError();
  });
}

std::error_code RemoveDirectory(const std::string& path) { return Delete(path, true); }

std::error_code Remove(const std::string& path) { return Delete(path, false); }

std::error_code Rename(const std::string& from, const std::string& to) {
  if (const std::error_code error = Injected(FileCall::kRename)) return error;
  return win32::Persist([&] {
    Handle entry;
    const std::error_code error = OpenToDelete(from, entry);
    return error ? error : Move(entry, to);
  });
}

// Deleting one name of a file fails while a program holds it open by another.
std::error_code MakeHardLink(const std::string&, const std::string&) {
  return std::make_error_code(std::errc::operation_not_supported);
}

// Most users may not make them, and a save should not depend on who runs it.
std::error_code MakeSymbolicLink(const std::string&, const std::string&) {
  return std::make_error_code(std::errc::operation_not_supported);
}

}  // namespace capstan::os
