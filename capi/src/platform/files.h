#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

// The operating system's file calls. Paths are UTF-8, with forward slashes. An error equals one
// of std::errc's.

namespace capstan::os {

using Descriptor = intptr_t;
inline constexpr Descriptor kNoDescriptor = -1;

struct FileStatus {
  enum class Kind : uint8_t { kRegular, kDirectory, kLink, kOther };

  bool operator==(const FileStatus&) const = default;

  Kind kind = Kind::kOther;
  int64_t size = 0;
  uint64_t identity = 0;  // Differs between two files of one file system.
  int64_t written = 0;    // Nanoseconds since 1970.
  int64_t changed = 0;    // The same, but renaming or linking it counts too.
};

// The form that all else expects, of a path as this system's users write it.
std::string PortablePath(std::string path);
// Whether it names a root or a drive.
bool IsAbsolute(std::string_view path);

enum class OpenMode : uint8_t { kRead, kReplace, kAppend };

// A file may be renamed or deleted while it is open. Opening a pipe to read does not wait.
[[nodiscard]] std::error_code Open(const std::string& path, OpenMode mode, Descriptor& file);
// A file with no name, to write and read, in the folder for temporary files.
[[nodiscard]] std::error_code OpenTemporary(Descriptor& file);
// The descriptor is gone even if this fails. A network's file system reports lost writes here.
[[nodiscard]] std::error_code Close(Descriptor file);
[[nodiscard]] std::error_code Examine(Descriptor file, FileStatus& status);
// These two may move fewer bytes than were asked for. A read gives none only at the end.
[[nodiscard]] std::error_code Read(Descriptor file, int64_t offset, char* out, size_t& size);
[[nodiscard]] std::error_code Write(Descriptor file, const char* bytes, size_t& size);
// Writing continues at the new end.
[[nodiscard]] std::error_code Truncate(Descriptor file, int64_t size);
// Both succeed where the file system has no such thing.
[[nodiscard]] std::error_code Sync(Descriptor file);
[[nodiscard]] std::error_code SyncDirectory(const std::string& path);

[[nodiscard]] std::error_code Examine(const std::string& path, bool follow_link,
                                      FileStatus& status);
[[nodiscard]] std::error_code List(const std::string& directory, std::vector<std::string>& names);
[[nodiscard]] std::error_code ReadLink(const std::string& path, std::string& target);
// Absolute and with no links. The path must exist.
[[nodiscard]] std::error_code Resolve(const std::string& path, std::string& real);

// Fails if it exists, even when two machines try at once.
[[nodiscard]] std::error_code MakeDirectory(const std::string& path);
// Only an empty one.
[[nodiscard]] std::error_code RemoveDirectory(const std::string& path);
[[nodiscard]] std::error_code Remove(const std::string& path);
// Replaces a file at `to`.
[[nodiscard]] std::error_code Rename(const std::string& from, const std::string& to);
// Both fail with operation_not_supported where such links cannot be had.
[[nodiscard]] std::error_code MakeHardLink(const std::string& existing, const std::string& path);
[[nodiscard]] std::error_code MakeSymbolicLink(const std::string& target, const std::string& path);

// For the C library's stdout and stderr, which a host may have redirected. Errors are ignored.
void PrintToConsole(std::string_view text, bool is_error);

// The same for all processes that see one another's ids, and for no others.
std::string ProcessIdSpace();
bool IsRunning(int process_id);

// For tests. The hook is asked before each call above that returns an error code, and an error from
// it stands in for the call. Null removes it.
enum class FileCall : uint8_t {
  kOpen,
  kClose,
  kExamine,
  kRead,
  kWrite,
  kTruncate,
  kSync,
  kList,
  kResolve,
  kMakeDirectory,
  kRemove,
  kRename,
  kLink,
};
using FileHook = std::error_code (*)(FileCall call);
void SetFileHook(FileHook hook);

}  // namespace capstan::os
