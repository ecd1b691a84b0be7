#include "formats/files/path.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <ranges>

#include "formats/files/confinement.h"

namespace capstan {
namespace {

using Kind = os::FileStatus::Kind;

Code CodeOfErrno(int error) {
  switch (error) {
    case ENOENT:
      return Code::kNotFound;
    case EEXIST:
      return Code::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kPermissionDenied;
    case ENOSPC:
#ifdef EDQUOT
    case EDQUOT:
#endif
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Code::kResourceExhausted;
    case EBUSY:
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY:
      return Code::kFailedPrecondition;
    case EINVAL:
    case ENAMETOOLONG:
      return Code::kInvalidArgument;
    default:
      return Code::kUnknown;
  }
}

// Empty if there is none. One letter is a drive, and Java's Path leaves one slash of the two.
std::string SchemeOf(std::string_view path) {
  const size_t end = path.find(":/");
  if (end == path.npos || end < 2 || std::isalpha(static_cast<uint8_t>(path[0])) == 0) return "";
  std::string scheme;
  for (const uint8_t letter : path.substr(0, end)) {
    if (std::isalnum(letter) == 0 && letter != '+' && letter != '-' && letter != '.') return "";
    scheme += static_cast<char>(std::tolower(letter));
  }
  return scheme;
}

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

std::optional<os::FileStatus> Examine(const std::string& path, bool follow_link) {
  os::FileStatus status;
  if (!CheckPathIfPresent(os::Examine(path, follow_link, status), "read", path)) return {};
  return status;
}

void AddFilesUnder(const std::string& path, const std::string& prefix,
                   std::vector<std::string>& files) {
  for (const std::string& name : NamesIn(path)) {
    const std::string inner = JoinPath(path, name);
    if (IsOfKind(inner, Kind::kDirectory)) {
      AddFilesUnder(inner, prefix + name + "/", files);
    } else {
      files.push_back(prefix + name);
    }
  }
}

}  // namespace

void FailOnPath(std::string_view verb, const std::string& path, std::error_code error) {
  Fail(CodeOfErrno(error.default_error_condition().value()), "cannot {} '{}': {}", verb, path,
       error.message());
}

bool CheckPathIfPresent(std::error_code error, std::string_view verb, const std::string& path) {
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) {
    return false;
  }
  CheckPath(error, verb, path);
  return true;
}

std::string LocalPath(std::string_view path_or_url) {
  std::string path(path_or_url);
  if (const std::string scheme = SchemeOf(path); scheme == "file") {
    std::string_view rest = path_or_url.substr(scheme.size() + 1);
    if (rest.starts_with("//")) {
      const std::string_view host = rest.substr(2, rest.find('/', 2) - 2);
      const bool is_drive = os::IsAbsolute(host);
      Check(host.empty() || host == "localhost" || is_drive,
            "'{}' names the host '{}': a local file's URL is file:// and then an absolute path",
            path, host);
      rest.remove_prefix(is_drive ? 2 : 2 + host.size());
    }
    path = PercentDecoded(rest);
  } else if (!scheme.empty()) {
    Fail(Code::kUnimplemented,
         "the scheme '{}' of '{}' is not supported: use a local path or a file:// URL, and copy "
         "or mount remote files",
         scheme, path);
  }
  Check(path.find('\0') == path.npos, "the path '{}' goes on after a NUL byte", path.c_str());
  return os::PortablePath(std::move(path));
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", name);
}

std::string DirectoryOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(slash == path.npos ? "." : path.substr(0, std::max<size_t>(slash, 1)));
}

std::string BaseNameOf(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

bool IsWithin(std::string_view path, std::string_view directory) {
  return JoinPath(path, "").starts_with(JoinPath(directory, ""));
}

bool StaysInside(const std::string& name) {
  const std::string path = os::PortablePath(name);
  return !path.empty() && !os::IsAbsolute(path) && path.find('\0') == path.npos &&
         ("/" + path + "/").find("/../") == path.npos;
}

std::string RealPath(const std::string& path) {
  std::string present = path;
  std::string real;
  std::string missing;
  while (!CheckPathIfPresent(os::Resolve(present, real), "read", path)) {
    if (present == DirectoryOf(present)) {
      FailOnPath("read", path, std::make_error_code(std::errc::no_such_file_or_directory));
    }
    missing.insert(0, "/" + BaseNameOf(present));
    present = DirectoryOf(present);
  }
  // By hand, since std::filesystem would take the bytes to be in Windows's code page.
  for (const auto part : std::views::split(missing, '/')) {
    const std::string_view name(part.begin(), part.end());
    if (name == "..") {
      if (real.find('/') != real.npos) real = DirectoryOf(real);
    } else if (!name.empty() && name != ".") {
      real = JoinPath(real, name);
    }
  }
  return real;
}

std::optional<os::FileStatus> StatusOf(const std::string& path) { return Examine(path, false); }

bool IsOfKind(const std::string& path, Kind kind) {
  const std::optional<os::FileStatus> status = StatusOf(path);
  return status && status->kind == kind;
}

bool Exists(const std::string& path) { return Examine(path, true).has_value(); }

bool IsDirectory(const std::string& path) {
  const std::optional<os::FileStatus> status = Examine(path, true);
  return status && status->kind == Kind::kDirectory;
}

std::vector<std::string> NamesIn(const std::string& directory) {
  std::vector<std::string> names;
  CheckPathIfPresent(os::List(directory, names), "list", directory);
  return names;
}

std::vector<std::string> FilesUnder(const std::string& directory) {
  std::vector<std::string> files;
  if (IsOfKind(directory, Kind::kDirectory)) AddFilesUnder(directory, "", files);
  std::ranges::sort(files);
  return files;
}

void MakeDirectories(const std::string& path, std::vector<std::string>* made) {
  Confinement::Require(path, Confinement::Access::kReadAndWrite);
  std::vector<std::string> missing;
  for (std::string folder = path; !IsDirectory(folder); folder = DirectoryOf(folder)) {
    missing.push_back(folder);
    if (folder == DirectoryOf(folder)) break;
  }
  for (; !missing.empty(); missing.pop_back()) {
    const std::string& folder = missing.back();
    const std::error_code error = os::MakeDirectory(folder);
    if (error == std::errc::file_exists && IsDirectory(folder)) continue;
    CheckPath(error == std::errc::file_exists ? make_error_code(std::errc::not_a_directory) : error,
              "create the directory", folder);
    if (made != nullptr) made->push_back(folder);
  }
}

void SyncDirectory(const std::string& path) { CheckPath(os::SyncDirectory(path), "write", path); }

bool RemoveFile(const std::string& path) {
  return CheckPathIfPresent(os::Remove(path), "delete", path);
}

bool RenameIfPresent(const std::string& from, const std::string& to) {
  return CheckPathIfPresent(os::Rename(from, to), "replace", to);
}

bool RemoveEmptyDirectory(const std::string& path) {
  const std::error_code error = os::RemoveDirectory(path);
  if (error == std::errc::directory_not_empty) return false;
  CheckPathIfPresent(error, "delete", path);
  return true;
}

void RemoveTree(const std::string& path) {
  const std::optional<os::FileStatus> status = StatusOf(path);
  if (!status) return;
  if (status->kind != Kind::kDirectory) {
    RemoveFile(path);
    return;
  }
  // More than once, since a saver that has lost its turn may still add a file or two.
  constexpr int kMostPasses = 8;
  for (int pass = 0; !RemoveEmptyDirectory(path); ++pass) {
    if (pass == kMostPasses) {
      FailOnPath("delete", path, std::make_error_code(std::errc::directory_not_empty));
    }
    for (const std::string& name : NamesIn(path)) RemoveTree(JoinPath(path, name));
  }
}

}  // namespace capstan
