// What a run may use: little memory, a bounded number of ops, and no file outside its directory.

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "archives.h"
#include "cpu/threads/parallel.h"
#include "data_files.h"
#include "media.h"
#include "parsers.h"
#include "platform/memory.h"
#include "record_files.h"
#include "runtime/cancellation.h"
#include "runtime/context.h"
#include "runtime/table/op_context.h"
#include "safetensors.h"
#include "targets.h"

namespace capstan::fuzz {
namespace {

constexpr size_t kMemoryBytes = size_t{16} << 20;
constexpr size_t kLargestNew = size_t{64} << 20;  // libFuzzer itself asks for a third of this.
// A graph may loop for ever, and that is no fault of ours.
constexpr int kOpsPerRun = 3000;
// So may a dataset that runs no op, and a dequeue may wait for ever. Both ask whether to stop.
constexpr int kPollsPerRun = 16;

constexpr Target kTargets[] = {
    {"ops", RunOps, MutateOps},
    {"graph", ReadGraph, MutateMessage},
    {"function", ReadFunctions, MutateMessage},
    {"checkpoint", ReadCheckpoint, MutateMessage},
    {"model", ReadModel, MutateMessage},
    {"onnx", ReadOnnx, MutateMessage},
    {"archive", ReadArchive, MutateArchive},
    {"safetensors", ReadSafetensors, MutateSafetensors},
    {"records", ReadRecordFile, MutateRecordFile},
    {"lines", ReadLineFile, MutateRecordFile},
    {"csv_file", ReadCsvFile, MutateRecordFile},
    {"example", ParseExamples, MutateMessage},
    {"json", ParseJson, MutateMessage},
    {"csv", ParseCsv, MutateMessage},
    {"proto", ParseProto, MutateMessage},
    {"encoded", ParseEncoded, MutateMessage},
    {"jpeg", ReadJpeg, MutateFile},
    {"png", ReadPng, MutatePng},
    {"gif", ReadGif, MutateFile},
    {"bmp", ReadBmp, MutateFile},
    {"photo", ReadAnyPhoto, MutatePhoto},
    {"numpy", ReadNumPy, MutateNumPy},
    {"wav", ReadWav, MutateFile},
};

std::atomic<int> ops_left = 0;  // A dataset runs ops on threads of its own.
int polls_left = 0;

// Errs on the safe side, so that it also catches the file ops of the future.
bool MayUseFiles(const OpDef& def) {
  if (def.name.starts_with("CacheDataset") || def.name.starts_with("ReaderRead")) return true;
  const auto is_text = [](const ArgDef& arg) { return arg.dtype == DType::kString; };
  return std::ranges::any_of(def.inputs, is_text) &&
         (def.stateful || def.outputs.empty() || def.name.ends_with("File"));
}

bool RestoresFromScratch(const KernelContext& c) {
  if (c.op().name() != "RestoreV2") return false;
  const std::string_view prefix = c.input(0).ToStringView();
  return prefix.starts_with(ScratchDirectory() + "/") && prefix.find("..") == std::string::npos;
}

bool CachesInMemory(const KernelContext& c) {
  return c.op().name().starts_with("CacheDataset") && c.input(1).ToStringView().empty();
}

void ConfineKernels() {
  for (const OpDef* def : AllOps()) {
    const_cast<OpDef*>(def)->kernel = [kernel = def->kernel,
                                       uses_files = MayUseFiles(*def)](KernelContext& c) {
      if (--ops_left < 0) Fail(Code::kDeadlineExceeded, "too many ops");
      if (uses_files && !RestoresFromScratch(c) && !CachesInMemory(c)) {
        Fail(Code::kPermissionDenied, "no files");
      }
      kernel(c);
    };
  }
}

void RemoveScratch() {
  const auto remove = [](const char* path, const struct stat*, int, FTW*) {
    return std::remove(path);
  };
  nftw(ScratchDirectory().c_str(), remove, 8, FTW_DEPTH | FTW_PHYS);
}

}  // namespace

int64_t Dice::Integer() {
  if (!OneIn(4)) return static_cast<int64_t>(Below(9)) - 2;
  if (OneIn(2)) return static_cast<int64_t>(Below(70));
  constexpr int kBits[] = {7, 8, 16, 20, 30, 31, 31, 32, 40, 62, 63, 63};
  const uint64_t edge = (uint64_t{1} << Pick(kBits)) - Below(2);
  return static_cast<int64_t>(OneIn(3) ? -edge : edge);
}

const std::string& ScratchDirectory() {
  static const std::string directory = [] {
    const char* const temporary = std::getenv("TMPDIR");
    std::string path = std::string(temporary ? temporary : "/tmp") + "/capstan-fuzz-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) ReportFinding("cannot make " + path);
    return path;
  }();
  return directory;
}

const Target& StartTarget(std::string_view name) {
  const auto* const target = std::ranges::find(kTargets, name, &Target::name);
  if (target == std::end(kTargets)) {
    std::fputs("The targets are:\n", stderr);
    for (const Target& known : kTargets)
      std::fputs(("  " + std::string(known.name) + "\n").c_str(), stderr);
    std::exit(2);
  }
  ScratchDirectory();
  std::atexit(RemoveScratch);
  cpu::SetThreadCount(1);
  LowerMemoryLimit(kMemoryBytes);
  ConfineKernels();
  interrupt_poll = []() -> unsigned char { return --polls_left < 0 ? 1 : 0; };
  return *target;
}

void RunOnce(const Target& target, std::string_view input) {
  if (target.run == ReadCheckpoint || target.run == ReadModel || target.run == ReadOnnx) {
    RemoveScratch();
    mkdir(ScratchDirectory().c_str(), 0700);
  }
  ops_left = kOpsPerRun;
  polls_left = kPollsPerRun;
  try {
    target.run(input);
  } catch (const Error& error) {
    ExpectRefusal(static_cast<int>(error.code()), error.what());
  } catch (const std::bad_alloc&) {     // NOLINT(bugprone-empty-catch): a status at the boundary.
  } catch (const std::length_error&) {  // NOLINT(bugprone-empty-catch)
  }
  Context::Default().resources.Clear();
  Context::Default().caches.Clear();
}

void ReportFinding(std::string_view what) {
  std::fputs(fmt::format("FINDING: {}\n", what).c_str(), stderr);
  std::abort();
}

void ExpectRefusal(int code, std::string_view message) {
  if (code == static_cast<int>(Code::kInternal) || code == static_cast<int>(Code::kUnknown)) {
    ReportFinding(message);
  }
}

}  // namespace capstan::fuzz

// Containers get a limit too. A sanitizer's own operator would abort, not throw.
void* operator new(size_t bytes) {
  void* const block = bytes <= capstan::fuzz::kLargestNew ? std::malloc(bytes) : nullptr;
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
