#include <cstring>
#include <set>

#include "formats/file_faults.h"
#include "formats/files/transaction.h"
#include "formats/save_subjects.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan::testing {
namespace {

using os::FileCall;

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
