#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>

#include "formats/file_faults.h"
#include "formats/files.h"
#include "formats/files/transaction.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "model/model.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan::testing {
namespace {

namespace fs = std::filesystem;
using os::FileCall;

// Saves one of several versions of something, and finds which is there.
struct Subject {
  std::function<void(const std::string& directory, int version)> save;
  std::function<double(const std::string& directory)> version;
};

// The versions differ in size, so one's index does not fit another's data.
Subject Checkpoint() {
  return {[](const std::string& directory, int version) {
            SaveCheckpoint(directory + "/model", {"w"},
                           Tensors{Make({version}, Numbers(version, 1))});
          },
          [](const std::string& directory) {
            return ReadCheckpoint(directory + "/model", "w").size();
          }};
}

// The graph and the variable each give the version, so a mixture gives a fraction.
Subject NewModel() {
  return {
      [](const std::string& directory, int version) {
        const Tensor w = NewVariable(Make(version));
        const auto function = New<TracedFunction>(
            CallbackOf([&](const Tensors&) { return Tensors{Read(w) * 0.25 + 0.75 * version}; }),
            "f", false);
        function->SetSignature({});
        const Ref<Model> model = Model::Empty();
        model->AddFunction("f", *function, {}, {});
        model->Save(directory);
      },
      [](const std::string& directory) {
        return Value(Model::Load(directory)->GetFunction("f")->Call(EmptyFrame(), {}, {})[0]);
      }};
}

// It has an asset, and is saved by its own ops into several shards.
Subject LoadedModel() {
  return {[model = Model::Load(TestFile("saving/tf1_two_graphs"))](const std::string& directory,
                                                                   int version) {
            Variable::Of(model->GetVariable("offset")).Assign(Make(version));
            model->Save(directory);
          },
          [](const std::string& directory) {
            return Value(ReadCheckpoint(directory + "/variables/variables", "offset"));
          }};
}

Subject SubjectNumber(int number) {
  return number == 0 ? Checkpoint() : number == 1 ? NewModel() : LoadedModel();
}

// Folders too.
std::set<std::string> Everything(const std::string& directory) {
  std::set<std::string> paths;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    paths.insert(entry.path().string() + (entry.is_symlink() ? " (link)" : ""));
  }
  return paths;
}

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

TEST_CASE("a save in which any one call fails leaves the earlier save whole, and nothing else") {
  const auto [number, has_links, is_first] = GENERATE(table<int, bool, bool>({{0, true, false},
                                                                              {0, false, false},
                                                                              {0, true, true},
                                                                              {1, true, false},
                                                                              {1, false, false},
                                                                              {1, false, true},
                                                                              {2, true, false}}));
  const Subject subject = SubjectNumber(number);
  const FileFaults faults(has_links);
  const TemporaryDirectory root;
  const std::string directory = root / "runs/1";
  subject.save(directory, 1);
  const std::set<std::string> saved = Everything(root.path());

  int errors = 0;
  for (int failing = 0, calls = 1; failing < calls; ++failing) {
    CAPTURE(number, has_links, is_first, failing);
    if (is_first) RemoveTree(root / "runs");
    Code code = Code::kOk;
    bool lost_a_write = false;
    calls = FileFaults::During(
        [&] { code = CodeOf([&] { subject.save(directory, 2); }); },
        [&](FileCall call, int n) {
          lost_a_write |= n == failing && (call == FileCall::kWrite || call == FileCall::kSync);
          return FailIf(n == failing);
        });
    if (code == Code::kOk) {
      // Only a call that tidies up can fail and be tried again.
      REQUIRE_FALSE(lost_a_write);
      REQUIRE(subject.version(directory) == 2);
      REQUIRE(Everything(root.path()) == saved);
      subject.save(directory, 1);
    } else {
      ++errors;
      calls = std::max(calls, failing + 2);
      REQUIRE(Everything(root.path()) == (is_first ? std::set<std::string>() : saved));
      if (!is_first) REQUIRE(subject.version(directory) == 1);
    }
  }
  CHECK(errors > 50);
}

TEST_CASE("a disk that fails for good during a save leaves a whole save, and the next tidies up") {
  const Subject subject = SubjectNumber(GENERATE(0, 1));
  const FileFaults faults(GENERATE(true, false));
  const TemporaryDirectory directory;
  subject.save(directory.path(), 1);
  const std::set<std::string> saved = Everything(directory.path());
  Code code = Code::kUnknown;
  for (int failing = 0; code != Code::kOk; ++failing) {
    CAPTURE(failing);
    bool is_last_sync = false;
    FileFaults::During([&] { code = CodeOf([&] { subject.save(directory.path(), 2); }); },
                       [&](FileCall, int n) {
                         if (n == failing) {
                           for (const std::string& name : FilesUnder(directory.path()))
                             is_last_sync |= name.ends_with("/placed");
                         }
                         return FailIf(n >= failing);
                       });
    // Between the last rename and its sync, a disk that takes no more calls cannot be told to undo.
    REQUIRE(subject.version(directory.path()) == (is_last_sync ? 2 : 1));
    subject.save(directory.path(), 1);
    REQUIRE(Everything(directory.path()) == saved);
  }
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

TEST_CASE("a saver that stalls at any call and is overtaken does no harm when it wakes") {
  const Subject subject = SubjectNumber(GENERATE(0, 1));
  const FileFaults faults(GENERATE(true, false));
  const TemporaryDirectory directory;
  subject.save(directory.path(), 1);
  const std::set<std::string> saved = Everything(directory.path());
  Transaction::SetPatience({});
  std::set<std::pair<Code, double>> outcomes;
  for (int stalled = 0, calls = 1; stalled < calls; ++stalled) {
    CAPTURE(stalled);
    Code code = Code::kOk;
    double seen = 1;
    calls = FileFaults::During([&] { code = CodeOf([&] { subject.save(directory.path(), 2); }); },
                               [&](FileCall, int n) {
                                 if (n == stalled) seen = subject.version(directory.path());
                                 if (n == stalled) subject.save(directory.path(), 3);
                                 return FailIf(false);
                               });
    if (code != Code::kOk) calls = std::max(calls, stalled + 2);
    REQUIRE((seen == 1 || seen == 2));
    outcomes.emplace(code, subject.version(directory.path()));
    REQUIRE(Everything(directory.path()) == saved);
    subject.save(directory.path(), 1);
  }
  Transaction::SetPatience(std::chrono::seconds(30));
  CHECK(outcomes ==
        std::set<std::pair<Code, double>>{{Code::kOk, 2}, {Code::kOk, 3}, {Code::kAborted, 3}});
}

TEST_CASE("a reader that is overtaken by a save at any call finds a whole one") {
  const Subject subject = SubjectNumber(GENERATE(0, 1));
  const FileFaults faults(GENERATE(true, false));
  const TemporaryDirectory directory;
  std::set<double> versions;
  for (int overtaken = 0, calls = 1; overtaken < calls; ++overtaken) {
    subject.save(directory.path(), 1);
    calls = FileFaults::During([&] { versions.insert(subject.version(directory.path())); },
                               [&](FileCall, int n) {
                                 if (n == overtaken) subject.save(directory.path(), 2);
                                 return FailIf(false);
                               });
  }
  CHECK(versions == std::set<double>{1, 2});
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

TEST_CASE("a restore in which any one call fails assigns every variable or none") {
  const int64_t staging_bytes = GENERATE(0, 64 << 20);
  const FileFaults faults(true);
  const TemporaryDirectory directory;
  // Large enough to be read from the disk, in several calls.
  const Tensors saved = {Random({200'000}, 1), Random({200'000}, 2), Make(3)};
  const Tensors before = {Random({200'000}, 4), Random({200'000}, 5), Make(6)};
  SaveCheckpoint(directory / "model", {"a", "b", "c"}, saved);
  int errors = 0;
  for (int failing = 0, calls = 1; failing < calls; ++failing) {
    CAPTURE(staging_bytes, failing);
    Tensors variables;
    for (const Tensor& value : before) variables.push_back(NewVariable(value.Clone()));
    Code code = Code::kOk;
    calls = FileFaults::During(
        [&] {
          code = CodeOf([&] {
            RestoreCheckpoint(directory / "model", {"a", "b", "c"}, variables, staging_bytes);
          });
        },
        [&](FileCall, int n) { return FailIf(n == failing); });
    if (code != Code::kOk) calls = failing + 2;
    errors += code != Code::kOk ? 1 : 0;
    for (size_t i = 0; i < saved.size(); ++i) {
      const Tensor& wanted = (code == Code::kOk ? saved : before)[i];
      REQUIRE(std::memcmp(Read(variables[i]).raw(), wanted.raw(), wanted.bytes()) == 0);
    }
  }
  CHECK(errors > 10);
}

}  // namespace
}  // namespace capstan::testing
