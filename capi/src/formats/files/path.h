#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "platform/files.h"

// Paths and directories. Every error names the path and the system's reason, and has the code that
// TensorFlow gives it. Only a path that is not there counts as absent: any other failure is an
// error.

namespace capstan {

// As in: cannot open 'a/b': No such file or directory.
[[noreturn]] void FailOnPath(std::string_view verb, const std::string& path, std::error_code error);
inline void CheckPath(std::error_code error, std::string_view verb, const std::string& path) {
  if (error) FailOnPath(verb, path, error);
}
// The same, but returns false if the path was absent.
bool CheckPathIfPresent(std::error_code error, std::string_view verb, const std::string& path);

// For every path that comes from a user: a file:// URL becomes its path, and any other is refused.
std::string LocalPath(std::string_view path_or_url);

std::string JoinPath(std::string_view directory, std::string_view name);
// "." if the path has no directory.
std::string DirectoryOf(std::string_view path);
std::string BaseNameOf(std::string_view path);
// Whether `path` is the directory or lies under it, going by their text.
bool IsWithin(std::string_view path, std::string_view directory);
// Whether a name from a file is relative and never goes up, going by its text.
bool StaysInside(const std::string& name);
// Absolute and with no links, as far as the path exists.
std::string RealPath(const std::string& path);

// Of the path itself, even if it is a link.
std::optional<os::FileStatus> StatusOf(const std::string& path);
bool IsOfKind(const std::string& path, os::FileStatus::Kind kind);
// These two follow links.
bool Exists(const std::string& path);
bool IsDirectory(const std::string& path);

std::vector<std::string> NamesIn(const std::string& directory);
// The sorted relative paths of all but directories, at any depth. Links are listed, not followed.
std::vector<std::string> FilesUnder(const std::string& directory);

// Appends those that were missing to `made`, outermost first.
void MakeDirectories(const std::string& path, std::vector<std::string>* made = nullptr);
void SyncDirectory(const std::string& path);
// Each returns whether there was such a file.
bool RemoveFile(const std::string& path);
bool RenameIfPresent(const std::string& from, const std::string& to);
// Returns whether it is gone. One that holds something stays.
bool RemoveEmptyDirectory(const std::string& path);
// Follows no link. Others may be deleting it too.
void RemoveTree(const std::string& path);

// For tidying that a later save can finish. Returns whether `body` ran through.
template <typename Body>
bool Attempt(const Body& body) noexcept {
  try {
    body();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace capstan
