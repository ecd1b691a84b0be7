#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "formats/files.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "model/model.h"
#include "runtime/call.h"

// This program's own definitions of the calls that change files take the place of libc's, so that
// a save can be stopped at each of them in turn.

namespace {

enum class Fault : uint8_t { kNone, kKill, kDiskFull, kOneFailure, kNoLinks };

Fault fault = Fault::kNone;
int calls_before_fault = 0;

template <typename... Arguments>
int64_t FaultyCall(int64_t number, Arguments... arguments) {
  if (fault == Fault::kNoLinks) {
    if (number != SYS_symlinkat && number != SYS_linkat) return syscall(number, arguments...);
    errno = EPERM;
    return -1;
  }
  if (fault == Fault::kNone || calls_before_fault-- > 0) return syscall(number, arguments...);
  if (fault == Fault::kKill) raise(SIGKILL);
  if (fault == Fault::kOneFailure) fault = Fault::kNone;
  errno = ENOSPC;
  return -1;
}

}  // namespace

// NOLINTBEGIN(bugprone-narrowing-conversions)
ssize_t write(int fd, const void* data, size_t size) {
  return FaultyCall(SYS_write, fd, data, size);
}
int fsync(int fd) { return FaultyCall(SYS_fsync, fd); }
int rename(const char* from, const char* to) noexcept {
  return FaultyCall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
int symlink(const char* target, const char* path) noexcept {
  return FaultyCall(SYS_symlinkat, target, AT_FDCWD, path);
}
int linkat(int from_fd, const char* from, int to_fd, const char* to, int flags) noexcept {
  return FaultyCall(SYS_linkat, from_fd, from, to_fd, to, flags);
}
int unlink(const char* path) noexcept { return FaultyCall(SYS_unlinkat, AT_FDCWD, path, 0); }
// NOLINTEND(bugprone-narrowing-conversions)

namespace capstan::testing {
namespace {

// Saves one of several versions of something, and finds which is there.
struct Subject {
  std::function<void(const std::string& directory, int version)> save;
  std::function<double(const std::string& directory)> version;
};

// The versions differ in size, so one's index does not fit another's data.
const Subject kCheckpoint = {
    [](const std::string& directory, int version) {
      SaveCheckpoint(directory + "/model", {"w"}, Tensors{Make({version}, Numbers(version, 1))});
    },
    [](const std::string& directory) { return ReadCheckpoint(directory + "/model", "w").size(); }};

// The graph and the variable each give the version, so a mixture gives a fraction.
const Subject kModel = {
    [](const std::string& directory, int version) {
      const Tensor w = NewVariable(Make(version));
      const auto function = New<TracedFunction>(
          CallbackOf([&](const Tensors&) { return Tensors{Read(w) * 0.25 + 0.75 * version}; }), "f",
          false);
      function->SetSignature({});
      const Ref<Model> model = Model::Empty();
      model->AddFunction("f", *function, {}, {});
      model->Save(directory);
    },
    [](const std::string& directory) {
      return Value(Model::Load(directory)->GetFunction("f")->Call(EmptyFrame(), {}, {})[0]);
    }};

enum Outcome : uint8_t { kSavedWithNoFault, kSaved, kFailed, kKilled };

Outcome SaveInChild(const Subject& subject, const std::string& directory, Fault kind, int calls) {
  const pid_t child = fork();
  if (child == 0) {
    fault = kind;
    calls_before_fault = calls;
    if (CodeOf([&] { subject.save(directory, 2); }) != Code::kOk) _exit(kFailed);
    _exit(calls_before_fault >= 0 ? kSavedWithNoFault : kSaved);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  if (WIFEXITED(status)) return static_cast<Outcome>(WEXITSTATUS(status));
  REQUIRE(WTERMSIG(status) == SIGKILL);
  return kKilled;
}

TEST_CASE("a save that is stopped at any call leaves the old or the new one, and can be redone") {
  const Subject& subject = GENERATE(true, false) ? kCheckpoint : kModel;
  const Fault kind = GENERATE(Fault::kKill, Fault::kDiskFull, Fault::kOneFailure);
  const TemporaryDirectory directory;
  SetContents(directory / "notes.txt", "mine");
  subject.save(directory.path(), 1);
  const std::vector<std::string> files = SortedFilesUnder(directory.path());

  int calls = 0;
  for (Outcome outcome = kFailed; outcome != kSavedWithNoFault; ++calls) {
    CAPTURE(kind, calls);
    outcome = SaveInChild(subject, directory.path(), kind, calls);
    const double version = subject.version(directory.path());
    REQUIRE((version == 2 || (version == 1 && outcome >= kFailed)));
    subject.save(directory.path(), 1);
    REQUIRE(SortedFilesUnder(directory.path()) == files);
  }
  CHECK(calls > 15);
}

TEST_CASE("a file system with no links can still be saved to") {
  const TemporaryDirectory directory;
  kModel.save(directory.path(), 1);
  CHECK(SaveInChild(kModel, directory.path(), Fault::kNoLinks, 0) == kSavedWithNoFault);
  CHECK(kModel.version(directory.path()) == 2);
}

}  // namespace
}  // namespace capstan::testing
