#include "formats/tensorflow/summary/summary_writer.h"

#include <atomic>
#include <chrono>

#include "core/allocator.h"
#include "formats/records/record_writer.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/summary/shared_directory.h"
#include "platform/launch.h"
#include "platform/process.h"
#include "proto/event.pb.h"
#include "runtime/execute.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

double SecondsSinceEpoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads the files that have "tfevents" in their names, in the order of those names.
std::string NewFileName(std::string_view suffix) {
  static std::atomic<int64_t> count = 0;
  return fmt::format("events.out.tfevents.{}.{}.{}.{:06}{}{}",
                     static_cast<int64_t>(SecondsSinceEpoch()), HostName(), ProcessId(), count++,
                     ThisLaunch().size > 1 ? RankTag(ThisLaunch().rank) : "", suffix);
}

int64_t StepNumberOf(const Tensor& step) {
  const Tensor value = step.dtype() == DType::kResource ? Variable::Of(step).Read() : step;
  Check(kInteger.Contains(value.dtype()) && value.shape().IsScalar(),
        "a step must be an integer scalar, got {}", value);
  return value.ToInt();
}

}  // namespace

SummaryWriter::SummaryWriter() : id_(NewId()) {}

void SummaryWriter::Open(const std::string& directory, std::string_view suffix) {
  const std::lock_guard lock(mutex_);
  if (file_) return;
  const std::string local = LocalPath(directory);
  Check(!local.empty(), "the directory of a summary writer cannot be empty");
  std::vector<std::string> made;
  MakeDirectories(local, &made);
  unsynced_folders_ = {local};
  for (const std::string& folder : made) unsynced_folders_.push_back(DirectoryOf(folder));
  do {
    path_ = LocalPath(JoinPath(local, NewFileName(suffix)));
  } while (Exists(path_));
  file_ = File::Create(path_);
  size_ = 0;
  try {
    proto::Event header;
    header.set_file_version("brain.Event:2");
    WriteLocked(header);
    if (ThisLaunch().size > 1) SeparateRanks(local);
  } catch (...) {
    file_ = File();
    Attempt([&] { RemoveFile(path_); });
    throw;
  }
}

std::string SummaryWriter::path() const {
  const std::lock_guard lock(mutex_);
  return ThisLaunch().size > 1 ? PresentPlace(path_, ThisLaunch().rank) : path_;
}

void SummaryWriter::SetDefaultStep(Tensor step) {
  if (step) {
    RequireData(step);
    StepNumberOf(step);
  }
  const std::lock_guard lock(mutex_);
  std::swap(default_step_, step);
}

int64_t SummaryWriter::DefaultStep() const {
  std::unique_lock lock(mutex_);
  const Tensor step = default_step_;
  lock.unlock();
  if (!step) Fail(Code::kFailedPrecondition, "the summary has no step, and its writer has none");
  return StepNumberOf(step);
}

void SummaryWriter::Write(proto::Event& event) {
  const std::lock_guard lock(mutex_);
  WriteLocked(event);
}

void SummaryWriter::WriteLocked(proto::Event& event) {
  if (!file_) Fail(Code::kFailedPrecondition, "the summary writer for '{}' is not open", path_);
  event.set_wall_time(SecondsSinceEpoch());
  std::string record;
  AppendTfRecord(Serialize(event), record);
  try {
    file_.Append(record);
  } catch (...) {
    // Half a record would hide all later ones from readers.
    Attempt([&] { file_.Rewind(size_); });
    throw;
  }
  size_ += std::ssize(record);
}

void SummaryWriter::Flush() {
  const std::lock_guard lock(mutex_);
  if (file_) SyncLocked();
}

void SummaryWriter::SyncLocked() {
  file_.Sync();
  // A file that is not listed on the disk is lost with all its events.
  for (; !unsynced_folders_.empty(); unsynced_folders_.pop_back()) {
    const std::string& folder = unsynced_folders_.back();
    CheckPathIfPresent(os::SyncDirectory(folder), "write", folder);
  }
}

void SummaryWriter::Close() {
  const std::lock_guard lock(mutex_);
  if (!file_) return;
  try {
    SyncLocked();
  } catch (...) {
    file_ = File();
    throw;
  }
  file_.Close();
}

}  // namespace capstan
