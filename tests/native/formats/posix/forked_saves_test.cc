#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/file_faults.h"
#include "formats/save_subjects.h"

namespace capstan::testing {
namespace {

using os::FileCall;

// What a reader that knows nothing of hidden folders finds, as TensorFlow.
double VersionInPlainSight(const Subject& subject, const std::string& directory) {
  const TemporaryDirectory copy;
  for (const std::string& name : FilesUnder(directory)) {
    const std::string path = JoinPath(directory, name);
    if (!name.starts_with('.') && Exists(path)) SetContents(copy / name, Contents(path));
  }
  return subject.version(copy.path());
}

pid_t StartChild(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  return child;
}

int StatusOfChild(pid_t child) {
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WIFEXITED(status));
  return WEXITSTATUS(status);
}

// Ends the process at the call with that number, of those that change a name. Returns whether it
// did.
bool IsKilledWhile(const std::function<void()>& body, int changes) {
  constexpr int kKilled = 99;
  const int status = StatusOfChild(StartChild([&] {
    Code code = Code::kOk;
    FileFaults::During([&] { code = CodeOf(body); },
                       [&](FileCall call, int) {
                         const bool is_change =
                             call == FileCall::kOpen || call >= FileCall::kMakeDirectory;
                         if (is_change && changes-- == 0) _exit(kKilled);
                         return FailIf(false);
                       });
    return static_cast<int>(code);
  }));
  REQUIRE((status == 0 || status == kKilled));
  return status == kKilled;
}

TEST_CASE("a save with few file descriptors to spare is whole, or fails and leaves nothing") {
  const Subject subject = SubjectNumber(GENERATE(0, 1, 2));
  const int spare = GENERATE(0, 1, 2, 3);
  const FileFaults faults(true);
  const TemporaryDirectory directory;
  subject.save(directory.path(), 1);
  const std::set<std::string> saved = Everything(directory.path());
  const auto code = static_cast<Code>(StatusOfChild(StartChild([&] {
    const rlimit limit = {256, 256};
    setrlimit(RLIMIT_NOFILE, &limit);
    std::vector<int> taken;
    for (int file = 0; (file = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;)
      taken.push_back(file);
    for (int i = 0; i < spare; ++i) close(taken[i]);
    return static_cast<int>(CodeOf([&] { subject.save(directory.path(), 2); }));
  })));
  CHECK(code == (spare == 0 ? Code::kResourceExhausted : Code::kOk));
  CHECK(subject.version(directory.path()) == (spare == 0 ? 1 : 2));
  CHECK(Everything(directory.path()) == saved);
}

TEST_CASE("a save that is killed at any point leaves a whole one, as does the save after it") {
  const int number = GENERATE(0, 1);
  const bool has_links = GENERATE(true, false);
  const Subject subject = SubjectNumber(number);
  const FileFaults faults(has_links);
  const TemporaryDirectory directory;
  SetContents(directory / "notes.txt", "mine");
  subject.save(directory.path(), 1);
  const std::set<std::string> saved = Everything(directory.path());

  int changes = 0;
  for (; IsKilledWhile([&] { subject.save(directory.path(), 2); }, changes); ++changes) {
    CAPTURE(number, has_links, changes);
    const double version = subject.version(directory.path());
    REQUIRE((version == 1 || version == 2));
    if (has_links) {
      const double plain = VersionInPlainSight(subject, directory.path());
      REQUIRE((plain == 1 || plain == 2));
    }
    // These die while they tidy up after the first, each a little further on.
    for (int again = 2; again < 20; again += 3) {
      REQUIRE(IsKilledWhile([&] { subject.save(directory.path(), 3); }, again + changes % 3));
      REQUIRE(subject.version(directory.path()) == version);
    }
    subject.save(directory.path(), 1);
    REQUIRE(Everything(directory.path()) == saved);
  }
  CHECK(changes > 30);
}

TEST_CASE("processes that save to one path all succeed, and leave one whole copy") {
  const Subject subject = SubjectNumber(GENERATE(0, 1));
  const FileFaults faults(GENERATE(true, false));
  const TemporaryDirectory directory;
  subject.save(directory.path(), 1);
  const std::set<std::string> saved = Everything(directory.path());
  std::vector<pid_t> savers;
  for (const int version : {2, 3, 4}) {
    savers.push_back(StartChild([&] {
      return static_cast<int>(CodeOf([&] {
        for (int i = 0; i < 20; ++i) subject.save(directory.path(), version);
      }));
    }));
  }
  std::set<double> versions;
  for (int i = 0; i < 100; ++i) versions.insert(subject.version(directory.path()));
  for (const pid_t saver : savers) CHECK(StatusOfChild(saver) == 0);
  CHECK(std::ranges::includes(Numbers{1, 2, 3, 4}, versions));
  CHECK(subject.version(directory.path()) > 1);
  CHECK(Everything(directory.path()) == saved);
}

}  // namespace
}  // namespace capstan::testing
