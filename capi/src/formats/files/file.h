#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "formats/files/path.h"

namespace capstan {

// An open file, or a copy of one in memory. Copies of a File share it.
class File {
 public:
  File() = default;

  // Only a regular file: a pipe or a device might never end.
  static File Open(const std::string& path);
  static File Create(const std::string& path, os::OpenMode mode = os::OpenMode::kReplace);
  static File Temporary();
  // Only to read. `path` is for errors.
  static File InMemory(std::string path, std::string bytes);
  // The same, for bytes that `read` gets when they are needed. It is asked only within `size`.
  using Reader = std::function<void(int64_t offset, char* out, size_t size)>;
  static File ReadBy(std::string path, int64_t size, Reader read);

  explicit operator bool() const { return state_ != nullptr; }
  const std::string& path() const;
  int64_t Size() const;
  // As it was when it was opened to read.
  const os::FileStatus& first_status() const;
  // Fails with kFailedPrecondition if it has been written since it had that status.
  void RequireUnchangedSince(const os::FileStatus& earlier) const;

  // Fails with kDataLoss if the file ends too soon.
  void ReadAt(int64_t offset, char* out, size_t size) const;
  // Fewer bytes where the file has fewer.
  std::string ReadUpTo(int64_t offset, size_t size) const;
  // Fails with kResourceExhausted beyond `limit` bytes.
  std::string ReadAll(size_t limit) const;

  void Append(std::string_view bytes) const;
  void AppendFrom(const File& source, int64_t offset, int64_t size) const;
  // Drops everything from `size` on. Append continues there.
  void Rewind(int64_t size) const;
  void Sync() const;
  // A file that was written must be closed by this, since closing can fail.
  void Close();

 private:
  friend class FileKeeper;
  struct State;

  static File OpenAnywhere(const std::string& path);
  explicit File(std::string path);
  size_t ReadSome(int64_t offset, char* out, size_t size) const;
  os::FileStatus Status() const;

  std::shared_ptr<State> state_;
};

// Gives a file when it is needed, or fails with the reason that it cannot.
using FileSource = std::function<File()>;
using FileSources = std::map<std::string, FileSource>;

// Holds on to files, so that they can be read as they are now after they are deleted or replaced.
// Small ones are copied into memory and others kept open, both within bounds. The rest must stay.
class FileKeeper {
 public:
  FileSource Keep(const File& file);

 private:
  int64_t copied_bytes_ = 0;
  int num_open_ = 0;
};

// The new file is on the disk when these return.
void WriteFile(const std::string& path, std::string_view bytes);
void CopyFile(const File& source, const std::string& path);
void LinkOrCopyFile(const std::string& from, const std::string& to);

}  // namespace capstan
