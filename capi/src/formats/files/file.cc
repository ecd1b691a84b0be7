#include "formats/files/file.h"

#include <algorithm>
#include <span>
#include <utility>

#include "formats/files/confinement.h"

namespace capstan {
namespace {

using Access = Confinement::Access;

constexpr int64_t kCopyBytes = 1 << 20;

}  // namespace

struct File::State {
  ~State() {
    if (descriptor != os::kNoDescriptor) std::ignore = os::Close(descriptor);
  }

  std::string path;
  os::Descriptor descriptor = os::kNoDescriptor;
  Reader read;  // In place of the descriptor.
  os::FileStatus first_status;
};

File::File(std::string path) : state_(std::make_shared<State>()) { state_->path = std::move(path); }

File File::Open(const std::string& path) {
  if (const FileSource* held = Confinement::Held(path)) return (*held)();
  Confinement::Require(path, Access::kRead);
  return OpenAnywhere(path);
}

File File::OpenAnywhere(const std::string& path) {
  File file(path);
  CheckPath(os::Open(path, os::OpenMode::kRead, file.state_->descriptor), "open", path);
  file.state_->first_status = file.Status();
  if (file.first_status().kind != os::FileStatus::Kind::kRegular) {
    Fail(Code::kFailedPrecondition, "'{}' is not a regular file", path);
  }
  return file;
}

File File::Create(const std::string& path, os::OpenMode mode) {
  Confinement::Require(path, Access::kReadAndWrite);
  File file(path);
  CheckPath(os::Open(path, mode, file.state_->descriptor), "create", path);
  return file;
}

File File::Temporary() {
  File file("a temporary file");
  CheckPath(os::OpenTemporary(file.state_->descriptor), "create", file.path());
  return file;
}

File File::InMemory(std::string path, std::string bytes) {
  const int64_t size = std::ssize(bytes);
  return ReadBy(std::move(path), size, [bytes = std::move(bytes)](int64_t at, char* out, size_t n) {
    bytes.copy(out, n, at);
  });
}

File File::ReadBy(std::string path, int64_t size, Reader read) {
  File file(std::move(path));
  file.state_->first_status = {.kind = os::FileStatus::Kind::kRegular, .size = size};
  file.state_->read = std::move(read);
  return file;
}

const std::string& File::path() const { return state_->path; }

const os::FileStatus& File::first_status() const { return state_->first_status; }

os::FileStatus File::Status() const {
  os::FileStatus status = state_->first_status;
  if (!state_->read) CheckPath(os::Examine(state_->descriptor, status), "read", path());
  return status;
}

int64_t File::Size() const { return Status().size; }

void File::RequireUnchangedSince(const os::FileStatus& earlier) const {
  const os::FileStatus status = Status();
  if (status.size != earlier.size || status.written != earlier.written) {
    Fail(Code::kFailedPrecondition, "'{}' has changed since it was loaded", path());
  }
}

size_t File::ReadSome(int64_t offset, char* out, size_t size) const {
  if (state_->read) {
    if (offset < 0 || offset >= Size()) return 0;
    size = std::min(size, static_cast<size_t>(Size() - offset));
    state_->read(offset, out, size);
    return size;
  }
  size_t done = 0;
  while (done < size) {
    size_t count = size - done;
    CheckPath(os::Read(state_->descriptor, offset + static_cast<int64_t>(done), out + done, count),
              "read", path());
    if (count == 0) break;
    done += count;
  }
  return done;
}

void File::ReadAt(int64_t offset, char* out, size_t size) const {
  const size_t count = ReadSome(offset, out, size);
  if (count < size) Fail(Code::kDataLoss, "'{}' is truncated at byte {}", path(), offset + count);
}

std::string File::ReadUpTo(int64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  bytes.resize(ReadSome(offset, bytes.data(), size));
  return bytes;
}

std::string File::ReadAll(size_t limit) const {
  constexpr size_t kSpareBytes = 4096;
  std::string contents;
  // The size is only a hint: files under /proc report none.
  for (size_t known = Size(); known <= limit; known = contents.size()) {
    const size_t done = contents.size();
    const size_t wanted = known + kSpareBytes;
    contents.resize(wanted);
    contents.resize(done + ReadSome(static_cast<int64_t>(done), &contents[done], wanted - done));
    if (contents.size() < wanted && contents.size() <= limit) return contents;
  }
  Fail(Code::kResourceExhausted, "'{}' is larger than the limit of {} bytes", path(), limit);
}

void File::Append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const std::span<const char> rest = bytes;
    size_t count = rest.size();
    CheckPath(os::Write(state_->descriptor, rest.data(), count), "write", path());
    bytes.remove_prefix(count);
  }
}

void File::AppendFrom(const File& source, int64_t offset, int64_t size) const {
  std::string buffer;
  for (int64_t done = 0; done < size; done += std::ssize(buffer)) {
    buffer.resize(std::min(kCopyBytes, size - done));
    source.ReadAt(offset + done, buffer.data(), buffer.size());
    Append(buffer);
  }
}

void File::Rewind(int64_t size) const {
  CheckPath(os::Truncate(state_->descriptor, size), "write", path());
}

void File::Sync() const { CheckPath(os::Sync(state_->descriptor), "write", path()); }

void File::Close() {
  const std::shared_ptr<State> state = std::move(state_);
  CheckPath(os::Close(std::exchange(state->descriptor, os::kNoDescriptor)), "write", state->path);
}

FileSource FileKeeper::Keep(const File& file) {
  constexpr int64_t kLargestCopied = 1 << 20;
  constexpr int64_t kMostCopiedBytes = 64 << 20;
  constexpr int kMostOpen = 64;
  const os::FileStatus& status = file.first_status();
  if (status.size <= kLargestCopied && copied_bytes_ + status.size <= kMostCopiedBytes) {
    copied_bytes_ += status.size;
    return [copy = File::InMemory(file.path(), file.ReadUpTo(0, status.size))] { return copy; };
  }
  return [open = ++num_open_ <= kMostOpen ? file : File(), path = file.path(), status] {
    File found = open ? open : File::OpenAnywhere(path);
    found.RequireUnchangedSince(status);
    return found;
  };
}

void WriteFile(const std::string& path, std::string_view bytes) {
  File file = File::Create(path);
  file.Append(bytes);
  file.Sync();
  file.Close();
}

void CopyFile(const File& source, const std::string& path) {
  File copy = File::Create(path);
  copy.AppendFrom(source, 0, source.Size());
  copy.Sync();
  copy.Close();
}

void LinkOrCopyFile(const std::string& from, const std::string& to) {
  // A link gives the power to change the file.
  Confinement::Require(from, Access::kReadAndWrite);
  const std::error_code error = os::MakeHardLink(from, to);
  if (error == std::errc::operation_not_supported) return CopyFile(File::Open(from), to);
  CheckPath(error, "link", from);
}

}  // namespace capstan
