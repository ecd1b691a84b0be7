#include <future>
#include <thread>

#include "formats/file_faults.h"
#include "formats/save_subjects.h"
#include "platform/process.h"
#include "platform/windows/handles.h"
#include "platform/windows/paths.h"
#include "support/system.h"

namespace capstan::testing {
namespace {

using os::FileCall;

constexpr int kKilled = 99;

// As Python and most programs open a file: nobody may rename or delete it meanwhile.
win32::Handle Hold(const std::string& path) {
  std::wstring native;
  REQUIRE(!win32::NativePath(path, native));
  const HANDLE file = CreateFileW(native.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE,
                                  nullptr, OPEN_EXISTING, 0, nullptr);
  REQUIRE(file != INVALID_HANDLE_VALUE);
  return win32::Handle(file);
}

std::string WithBackslashes(std::string path) {
  std::ranges::replace(path, '/', '\\');
  return path;
}

TEST_CASE("a path may be long, in any script, and written as Windows's users write it") {
  const Subject subject = SubjectNumber(GENERATE(0, 1, 2));
  const TemporaryDirectory root;
  std::string directory = root / "mödel_模型_😀";
  while (directory.size() < 400) directory += "/" + std::string(50, 'x');
  const std::string written = WithBackslashes(directory);
  int version = 0;
  for (const std::string& form : {written, R"(\\?\)" + written, "file:///" + directory}) {
    subject.save(form, ++version);
    CHECK(subject.version(directory) == version);
    CHECK(subject.version(form) == version);
  }
  CHECK(NamesIn(root.path()) == std::vector<std::string>{"mödel_模型_😀"});
}

TEST_CASE("drives and shares are roots") {
  CHECK(LocalPath(R"(\\?\UNC\server\share\a)") == "//server/share/a");
  CHECK(LocalPath("file:///C:/a%20b") == "C:/a b");
  const TemporaryDirectory directory;
  const std::string drive = directory.path().substr(0, 2);
  CHECK(RealPath(drive + "/no such/../../other") == drive + "/other");
  CHECK(CodeOf([] { File::Open("NUL"); }) == Code::kFailedPrecondition);
  CHECK(CodeOf([] { File::Open("a\xff"); }) == Code::kInvalidArgument);
}

TEST_CASE("a save waits out a program that holds a file for a moment") {
  const Subject subject = SubjectNumber(0);
  const TemporaryDirectory directory;
  subject.save(directory.path(), 1);
  win32::Handle held = Hold(directory / "model.index");
  const std::jthread scanner([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    held.reset();
  });
  subject.save(directory.path(), 2);
  CHECK(subject.version(directory.path()) == 2);
}

TEST_CASE("a save over a file that stays held names it, and leaves the earlier save whole") {
  const Subject subject = SubjectNumber(0);
  const TemporaryDirectory directory;
  subject.save(directory.path(), 1);
  const std::set<std::string> saved = Everything(directory.path());
  const win32::Handle held = Hold(directory / "model.index");
  CHECK_THROWS_WITH(subject.save(directory.path(), 2),
                    ContainsSubstring("model.index") && ContainsSubstring("error 32"));
  CHECK(subject.version(directory.path()) == 1);
  CHECK(Everything(directory.path()) == saved);
}

TEST_CASE("a save that is killed at any point leaves a whole one, which the next tidies up") {
  const Subject subject = SubjectNumber(0);
  const TemporaryDirectory directory;
  subject.save(directory.path(), 1);
  const std::set<std::string> saved = Everything(directory.path());
  SetVariable("CAPSTAN_TEST_DIRECTORY", directory.path());
  std::set<double> versions;
  for (int changes = 0, status = kKilled; status == kKilled; ++changes) {
    SetVariable("CAPSTAN_TEST_CHANGES", std::to_string(changes));
    status = RunTestsInAChild("[killed]");
    REQUIRE((status == kKilled || status == 0));
    versions.insert(subject.version(directory.path()));
    subject.save(directory.path(), 1);
    REQUIRE(Everything(directory.path()) == saved);
  }
  CHECK(versions == std::set<double>{1, 2});
}

TEST_CASE("the saver that the test above kills", "[.killed]") {
  int changes = std::stoi(EnvironmentVariable("CAPSTAN_TEST_CHANGES").value());
  const FileFaults faults(false);
  FileFaults::During(
      [] { SubjectNumber(0).save(EnvironmentVariable("CAPSTAN_TEST_DIRECTORY").value(), 2); },
      [&](FileCall call, int) {
        const bool is_change = call == FileCall::kOpen || call >= FileCall::kMakeDirectory;
        if (is_change && changes-- == 0) TerminateProcess(GetCurrentProcess(), kKilled);
        return FailIf(false);
      });
  CHECK(changes >= 0);
}

TEST_CASE("processes that save to one path all succeed, and a reader finds whole copies") {
  const Subject subject = SubjectNumber(1);
  const TemporaryDirectory directory;
  subject.save(directory.path(), 1);
  SetVariable("CAPSTAN_TEST_DIRECTORY", directory.path());
  std::future<int> savers[3];
  for (auto& saver : savers) saver = std::async(std::launch::async, RunTestsInAChild, "[saver]");
  std::set<double> versions;
  for (int i = 0; i < 100; ++i) versions.insert(subject.version(directory.path()));
  for (auto& saver : savers) CHECK(saver.get() == 0);
  CHECK(std::ranges::includes(Numbers{1, 2, 3, 4}, versions));
  CHECK(subject.version(directory.path()) > 1);
}

TEST_CASE("each saver of the test above", "[.saver]") {
  const std::string directory = EnvironmentVariable("CAPSTAN_TEST_DIRECTORY").value();
  for (int i = 0; i < 20; ++i) CHECK_NOTHROW(SubjectNumber(1).save(directory, 2 + i % 3));
}

}  // namespace
}  // namespace capstan::testing
