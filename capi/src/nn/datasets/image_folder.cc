#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "core/log.h"
#include "formats/media/images.h"
#include "nn/datasets/files.h"
#include "nn/datasets/recipe.h"
#include "ops/string/unicode/utf8.h"

namespace capstan::nn {
namespace {

bool IsOneOf(const std::string& word, std::string_view words) {
  return word.find('/') == word.npos &&
         fmt::format("/{}/", words).find("/" + word + "/") != words.npos;
}

// macOS may store an accent apart from its letter, which would sort elsewhere.
std::string Composed(const std::string& name) {
  if (std::ranges::all_of(name, [](uint8_t byte) { return byte < 0x80; })) return name;
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> composed(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  return composed ? reinterpret_cast<const char*>(composed.get()) : name;
}

struct FolderEntry {
  auto operator<=>(const FolderEntry&) const = default;

  std::string name;  // Composed.
  std::string path;
};

// In order, and without what systems and file servers leave there.
std::vector<FolderEntry> VisibleEntriesOf(const std::string& folder) {
  std::vector<FolderEntry> entries;
  for (const std::string& name : NamesIn(folder)) {
    if (name.starts_with('.') || IsOneOf(name,
                                         "__MACOSX/__pycache__/@eaDir/#recycle/$RECYCLE.BIN/System "
                                         "Volume Information/lost+found")) {
      continue;
    }
    entries.push_back({Composed(name), JoinPath(folder, name)});
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

enum class FileKind : uint8_t { kStray, kImage, kForeignImage };

// A file with an image's name is taken unread, so that a damaged one is an error and not a stray.
FileKind KindOfFile(const FolderEntry& entry) {
  const size_t dot = entry.name.rfind('.');
  const std::string extension = dot == entry.name.npos ? "" : Lowercase(entry.name.substr(dot + 1));
  if (IsOneOf(extension, "jpg/jpeg/jpe/jfif/png/gif/bmp")) return FileKind::kImage;
  // A copy of an image could land on the other side of a split.
  if (entry.name.ends_with('~') ||
      IsOneOf(extension, "bak/orig/tmp/part/crdownload/jpg_original")) {
    return FileKind::kStray;
  }
  os::FileStatus status;
  if (CheckPathIfPresent(os::Examine(entry.path, true, status), "read", entry.path) &&
      status.size > 0 && status.kind == os::FileStatus::Kind::kRegular) {
    const std::string head = File::Open(entry.path).ReadUpTo(0, 16);
    const std::optional<ImageFormat> format = KnownImageFormat(head);
    // A text may begin with BM too, but holds no zero.
    if (format && (format != ImageFormat::kBmp || head.find('\0') != head.npos))
      return FileKind::kImage;
    if (!ForeignImageFormat(head).empty()) return FileKind::kForeignImage;
  }
  return IsOneOf(extension,
                 "webp/tif/tiff/heic/heif/avif/jxl/jp2/psd/svg/tga/exr/hdr/dcm/pbm/pgm/ppm/pnm/"
                 "dng/cr2/cr3/nef/arw/orf/raf/rw2")
             ? FileKind::kForeignImage
             : FileKind::kStray;
}

class ImageListing {
 public:
  explicit ImageListing(std::string root) : root_(std::move(root)) {}

  // Gives the number of its images that are in no subfolder.
  int64_t AddClass(const std::string& folder) {
    visited_.clear();
    const int64_t direct = folder.empty() ? 0 : AddFolder(folder);
    class_ends_.push_back(std::ssize(paths_));
    return direct;
  }

  void RequireImages() const {
    if (num_foreign_ > 0) {
      Fail(Code::kUnimplemented,
           "'{}' is an image, but no JPEG, PNG, GIF or BMP. Convert or remove such files; the "
           "folder has {}",
           first_foreign_, num_foreign_);
    }
    Check(!paths_.empty(), "the subfolders of '{}' hold no images", root_);
  }

  int64_t count() const { return std::ssize(paths_); }

  Tensors Load(int64_t index, const PhotoOptions& options) const {
    const auto label = std::ranges::upper_bound(class_ends_, index) - class_ends_.begin();
    return {ReadPhoto(root_ + paths_[index], options), Tensor::Of(static_cast<int32_t>(label))};
  }

 private:
  int64_t AddFolder(const std::string& folder) {
    const std::string real = RealPath(folder);
    Check(!IsWithin(root_, real), "'{}' is a link to a folder that holds all the classes", folder);
    if (!visited_.insert(real).second) return 0;
    RequireStackRoom();
    int64_t direct = 0;
    for (const FolderEntry& entry : VisibleEntriesOf(folder)) {
      if (IsDirectory(entry.path)) {
        AddFolder(entry.path);
      } else if (const FileKind kind = KindOfFile(entry); kind == FileKind::kImage) {
        paths_.push_back(entry.path.substr(root_.size()));
        ++direct;
      } else if (kind == FileKind::kForeignImage && num_foreign_++ == 0) {
        first_foreign_ = entry.path;
      }
    }
    return direct;
  }

  const std::string root_;
  std::vector<std::string> paths_;  // What follows the root.
  std::vector<int64_t> class_ends_;
  std::set<std::string> visited_;
  std::string first_foreign_;
  int64_t num_foreign_ = 0;
};

// The subfolders, by composed name.
std::map<std::string, std::string> ClassFoldersIn(const std::string& root) {
  std::map<std::string, std::string> folders;
  std::string loose;
  for (const FolderEntry& entry : VisibleEntriesOf(root)) {
    if (IsDirectory(entry.path)) {
      Check(folders.emplace(entry.name, entry.path).second,
            "'{}' has two subfolders named '{}', whose accents are encoded differently", root,
            entry.name);
    } else if (loose.empty() && KindOfFile(entry) != FileKind::kStray) {
      loose = entry.path;
    }
  }
  Check(!folders.empty(), "'{}' has no subfolders. It needs one for each class, with its images",
        root);
  if (!loose.empty()) {
    Log(LogLevel::kWarning,
        fmt::format("images that are in no class's folder are left out, such as '{}'", loose));
  }
  return folders;
}

// Some may be left out, or some may have no folder. Both at once is a slip in a name.
void RequireFittingNames(const std::vector<std::string>& names,
                         const std::map<std::string, std::string>& folders) {
  std::set<std::string> listed;
  std::optional<std::string> missing;
  for (const std::string& name : names) {
    Check(listed.insert(Composed(name)).second, "the class '{}' is listed twice", name);
    if (!folders.contains(Composed(name))) missing = name;
  }
  for (const auto& [name, path] : folders) {
    if (!missing || listed.contains(name)) continue;
    Fail(Code::kInvalidArgument, "the class '{}' has no folder, and the folder '{}' is no class",
         *missing, path);
  }
}

}  // namespace

Dataset ImageFolder(const std::string& path, const PhotoOptions& options,
                    const std::vector<std::string>& class_names) {
  options.Validate();
  Check(!path.empty(), "the folder's path is empty");
  const std::string root = RealPath(LocalPath(path));
  if (!IsDirectory(root)) Fail(Code::kNotFound, "there is no folder '{}'", root);
  const std::map<std::string, std::string> folders = ClassFoldersIn(root);
  RequireFittingNames(class_names, folders);
  std::vector<std::string> names = class_names;
  if (names.empty()) {
    for (const auto& folder : folders) names.push_back(folder.first);
  }
  const auto listing = std::make_shared<ImageListing>(root);
  int64_t direct = 0;
  for (const std::string& name : names) {
    const auto found = folders.find(Composed(name));
    direct += listing->AddClass(found == folders.end() ? "" : found->second);
  }
  listing->RequireImages();
  const auto is_part = [](const std::string& name) {
    return IsOneOf(Lowercase(name), "train/training/val/valid/validation/test/testing");
  };
  Check(!class_names.empty() ||
            (names.size() == 1 ? direct > 0 : !std::ranges::all_of(names, is_part)),
        "'{}' seems to hold the classes, and not to be one. Give that folder, or else list the "
        "class names",
        folders.rbegin()->second);

  Recipe recipe{.count = listing->count(), .is_indexed = true};
  recipe.heritage.class_names = std::make_shared<const std::vector<std::string>>(std::move(names));
  recipe.open = [=](const Opening&, const Picks& picks) {
    return Loaded(picks, [=](const Pick& pick) { return listing->Load(pick.index, options); }, -1);
  };
  return Dataset(std::move(recipe));
}

std::vector<std::string> ClassNamesOf(const Dataset& dataset) {
  const auto& names = dataset.recipe().heritage.class_names;
  return names ? *names : std::vector<std::string>();
}

}  // namespace capstan::nn
