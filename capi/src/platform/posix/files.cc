#include "platform/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "platform/file_hook.h"
#include "platform/process.h"

namespace capstan::os {
namespace {

// macOS refuses to move more than INT_MAX bytes at once.
constexpr size_t kMostBytesPerCall = size_t{1} << 30;

std::error_code LastError() { return {errno, std::generic_category()}; }

// `body` returns a negative number when it has set errno.
template <typename Body>
std::error_code Run(FileCall call, const Body& body) {
  if (const std::error_code error = Injected(call)) return error;
  while (body() < 0) {
    if (errno != EINTR) return LastError();
  }
  return {};
}

int Native(Descriptor file) { return static_cast<int>(file); }

int64_t Nanoseconds(const timespec& time) {
  // Unsigned, since a file may claim any year.
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

FileStatus Portable(const struct stat& status) {
  using Kind = FileStatus::Kind;
  const Kind kind = S_ISREG(status.st_mode)   ? Kind::kRegular
                    : S_ISDIR(status.st_mode) ? Kind::kDirectory
                    : S_ISLNK(status.st_mode) ? Kind::kLink
                                              : Kind::kOther;
#ifdef __APPLE__
  const timespec times[] = {status.st_mtimespec, status.st_ctimespec};
#else
  const timespec times[] = {status.st_mtim, status.st_ctim};
#endif
  return {kind, status.st_size, status.st_ino, Nanoseconds(times[0]), Nanoseconds(times[1])};
}

int SyncToDisk(int file) {
#ifdef __APPLE__
  // There, fsync leaves the bytes in the drive's cache. Not every file system has this.
  if (fcntl(file, F_FULLFSYNC) == 0) return 0;
#endif
  return fsync(file);
}

// File systems have many ways to say that they have no links.
std::error_code AsLinkError(std::error_code error) {
  for (const int refusal : {EPERM, EACCES, ENOSYS, ENOTSUP, EINVAL, EXDEV, EMLINK}) {
    if (error.value() == refusal) return std::make_error_code(std::errc::operation_not_supported);
  }
  return error;
}

}  // namespace

std::string PortablePath(std::string path) { return path; }

bool IsAbsolute(std::string_view path) { return path.starts_with('/'); }

std::error_code Open(const std::string& path, OpenMode mode, Descriptor& file) {
  const int flags = mode == OpenMode::kRead      ? O_RDONLY | O_NONBLOCK
                    : mode == OpenMode::kReplace ? O_WRONLY | O_CREAT | O_TRUNC
                                                 : O_WRONLY | O_CREAT | O_APPEND;
  return Run(FileCall::kOpen, [&] { return file = open(path.c_str(), flags | O_CLOEXEC, 0666); });
}

std::error_code OpenTemporary(Descriptor& file) {
  const char* folder = std::getenv("TMPDIR");
  std::string path = folder != nullptr && *folder != '\0' ? folder : "/tmp";
  path += "/capstan-XXXXXX";
  const std::error_code error =
      Run(FileCall::kOpen, [&] { return file = mkostemp(path.data(), O_CLOEXEC); });
  if (!error) unlink(path.c_str());
  return error;
}

std::error_code Close(Descriptor file) {
  const std::error_code injected = Injected(FileCall::kClose);
  return close(Native(file)) != 0 && errno != EINTR ? LastError() : injected;
}

std::error_code Examine(Descriptor file, FileStatus& status) {
  struct stat native = {};
  const auto error = Run(FileCall::kExamine, [&] { return fstat(Native(file), &native); });
  status = Portable(native);
  return error;
}

std::error_code Read(Descriptor file, int64_t offset, char* out, size_t& size) {
  size = std::min(size, kMostBytesPerCall);
  ssize_t count = 0;
  const auto error =
      Run(FileCall::kRead, [&] { return count = pread(Native(file), out, size, offset); });
  size = error ? 0 : count;
  return error;
}

std::error_code Write(Descriptor file, const char* bytes, size_t& size) {
  size = std::min(size, kMostBytesPerCall);
  ssize_t count = 0;
  const auto error =
      Run(FileCall::kWrite, [&] { return count = write(Native(file), bytes, size); });
  size = error ? 0 : count;
  return error;
}

std::error_code Truncate(Descriptor file, int64_t size) {
  return Run(FileCall::kTruncate, [&]() -> int64_t {
    return ftruncate(Native(file), size) != 0 ? -1 : lseek(Native(file), size, SEEK_SET);
  });
}

std::error_code Sync(Descriptor file) {
  const std::error_code error = Run(FileCall::kSync, [&] { return SyncToDisk(Native(file)); });
  return error.value() == EINVAL || error.value() == ENOTSUP ? std::error_code() : error;
}

std::error_code SyncDirectory(const std::string& path) {
  Descriptor directory = kNoDescriptor;
  if (const std::error_code error = Open(path, OpenMode::kRead, directory)) return error;
  const std::error_code error = Sync(directory);
  close(Native(directory));
  return error;
}

std::error_code Examine(const std::string& path, bool follow_link, FileStatus& status) {
  struct stat native = {};
  const auto error = Run(FileCall::kExamine, [&] {
    return follow_link ? stat(path.c_str(), &native) : lstat(path.c_str(), &native);
  });
  status = Portable(native);
  return error;
}

std::error_code List(const std::string& directory, std::vector<std::string>& names) {
  if (const std::error_code error = Injected(FileCall::kList)) return error;
  const auto release = [](DIR* opened) { closedir(opened); };
  const std::unique_ptr<DIR, decltype(release)> stream(opendir(directory.c_str()), release);
  if (!stream) return LastError();
  for (;;) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) return errno != 0 ? LastError() : std::error_code();
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
}

std::error_code ReadLink(const std::string& path, std::string& target) {
  target.resize(PATH_MAX);
  ssize_t size = 0;
  const auto error = Run(FileCall::kResolve,
                         [&] { return size = readlink(path.c_str(), target.data(), PATH_MAX); });
  target.resize(error ? 0 : size);
  return error;
}

std::error_code Resolve(const std::string& path, std::string& real) {
  char resolved[PATH_MAX];
  const auto error =
      Run(FileCall::kResolve, [&] { return realpath(path.c_str(), resolved) != nullptr ? 0 : -1; });
  if (!error) real = resolved;
  return error;
}

std::error_code MakeDirectory(const std::string& path) {
  return Run(FileCall::kMakeDirectory, [&] { return mkdir(path.c_str(), 0777); });
}

std::error_code RemoveDirectory(const std::string& path) {
  const std::error_code error = Run(FileCall::kRemove, [&] { return rmdir(path.c_str()); });
  return error.value() == EEXIST ? std::make_error_code(std::errc::directory_not_empty) : error;
}

std::error_code Remove(const std::string& path) {
  return Run(FileCall::kRemove, [&] { return unlink(path.c_str()); });
}

std::error_code Rename(const std::string& from, const std::string& to) {
  return Run(FileCall::kRename, [&] { return std::rename(from.c_str(), to.c_str()); });
}

std::error_code MakeHardLink(const std::string& existing, const std::string& path) {
  return AsLinkError(Run(FileCall::kLink, [&] {
    return linkat(AT_FDCWD, existing.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW);
  }));
}

std::error_code MakeSymbolicLink(const std::string& target, const std::string& path) {
  return AsLinkError(Run(FileCall::kLink, [&] { return symlink(target.c_str(), path.c_str()); }));
}

void PrintToConsole(std::string_view text, bool is_error) {
  std::FILE* const stream = is_error ? stderr : stdout;
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

std::string ProcessIdSpace() {
  // Containers may share a host's name and not its process ids.
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat space = {};
  stat("/proc/self/ns/pid", &space);
  return HostName() + " " + boot + " " + std::to_string(space.st_ino);
}

bool IsRunning(int process_id) { return kill(process_id, 0) == 0 || errno != ESRCH; }

}  // namespace capstan::os
