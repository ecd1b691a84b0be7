#include "distributed/job.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <numeric>
#include <vector>

#include "distributed/transport.h"
#include "platform/launch.h"
#include "platform/loading.h"
#include "platform/process.h"

namespace capstan::distributed {
namespace {

constexpr char kLibraryName[] = "libcapstan_mpi.so";
constexpr std::string_view kLeaving = "the end of its program";

struct Job {
  Transport* transport = nullptr;  // Null if this is the only rank.
  int rank = 0;
  int size = 1;
  int process = ProcessId();
  std::mutex mutex;
  int64_t exchanges = 0;
  std::string failure;  // Once MPI has failed, nothing more is asked of it.

  void Require(const char* reason) {
    if (reason != nullptr) failure = reason;
    if (!failure.empty()) Fail(Code::kUnavailable, "MPI failed on rank {}: {}", rank, failure);
  }
};

Transport* LoadTransport() {
  // Open MPI's plugins look for its symbols in the global scope.
  std::string reason;
  void* entry = LoadSymbol(kLibraryName, kTransportSymbol, reason);
  if (entry == nullptr) {
    Fail(Code::kFailedPrecondition,
         "this process is one of {} ranks, but MPI cannot be loaded: {}. Install Open MPI (on "
         "Debian and Ubuntu: apt install openmpi-bin), and keep {} beside libcapstan. A build from "
         "source makes that file only if libopenmpi-dev is installed",
         ThisLaunch().size, reason, kLibraryName);
  }
  return reinterpret_cast<Transport* (*)()>(entry)();
}

// Every rank's text if any two differ, and otherwise nothing.
std::vector<std::string> Compare(Job& job, std::string_view own) {
  job.Require(nullptr);
  // FNV-1a, since std::hash may differ between machines.
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : own) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  const int64_t header[] = {static_cast<int64_t>(hash), std::ssize(own)};
  std::vector<int64_t> headers(size_t{2} * job.size);
  job.Require(job.transport->Meet(header, headers.data(), 2));

  bool same = true;
  std::vector<int64_t> lengths;
  for (size_t i = 0; i < headers.size(); i += 2) {
    same = same && headers[i] == header[0] && headers[i + 1] == header[1];
    lengths.push_back(headers[i + 1]);
  }
  if (same) return {};

  std::string all;
  for (int rank = 0; rank < job.size; ++rank) {
    all += rank == job.rank ? std::string(own) : std::string(lengths[rank], ' ');
  }
  job.Require(job.transport->Gather(all.data(), lengths.data()));
  std::vector<std::string> texts;
  size_t start = 0;
  for (const int64_t length : lengths) {
    texts.push_back(all.substr(start, length));
    start += length;
  }
  return texts;
}

// The name of a call and, if `other` has the same name, the first detail in which they differ.
std::string Contrast(std::string_view text, std::string_view other) {
  const auto line_at = [&](size_t at) { return text.substr(at, text.find('\n', at) - at); };
  const std::string_view name = line_at(0);
  const auto shared = static_cast<size_t>(std::ranges::mismatch(text, other).in1 - text.begin());
  if (shared <= name.size()) return std::string(name);
  return fmt::format("{} ({})", name, line_at(text.rfind('\n', shared - 1) + 1));
}

[[noreturn]] void FailToAgree(const std::vector<std::string>& texts) {
  const auto other = std::ranges::find_if(texts, [&](const auto& t) { return t != texts[0]; });
  const bool one_left = std::ranges::find(texts, kLeaving) != texts.end();
  Fail(one_left ? Code::kAborted : Code::kInvalidArgument,
       "the ranks disagree: rank 0 is at {}, but rank {} is at {}", Contrast(texts[0], *other),
       other - texts.begin(), Contrast(*other, texts[0]));
}

// MPI_Finalize waits for every rank. A process that fails therefore skips it, which makes mpirun
// end the job. One that succeeds answers the others' calls, with errors, until they end too.
void Leave(int exit_status, void* joined) noexcept {
  Job& job = *static_cast<Job*>(joined);
  if (exit_status != 0 || ProcessId() != job.process) return;
  const std::unique_lock lock(job.mutex, std::try_to_lock);
  if (!lock) return;
  try {
    while (!Compare(job, kLeaving).empty()) {
    }
    job.failure = "the process is exiting";
    job.transport->Finish();
  } catch (const std::exception&) {
    return;  // mpirun reports a rank that did not finish.
  }
}

Job* Join() {
  Transport* transport = ThisLaunch().size > 1 ? LoadTransport() : nullptr;
  // Never destroyed: the host's threads may still call while the process exits.
  auto* job = new Job{transport};
  if (transport == nullptr) return job;
  if (const char* reason = transport->Start(&job->rank, &job->size)) {
    job->failure = reason;
    job->size = 0;
  } else if (transport->OwnsMpi()) {
    CallAtExit(Leave, job);
  }
  return job;
}

Job& TheJob() {
  static Job* const job = Join();
  if (job->size == 0) job->Require(nullptr);
  return *job;
}

Transport::Number NumberOf(DType dtype) {
  using enum Transport::Number;
  if (kInteger.Contains(dtype)) return SizeOf(dtype) == 4 ? kInteger32 : kInteger64;
  return dtype == DType::kFloat32 ? kFloat32 : kFloat64;
}

}  // namespace

int Rank() { return TheJob().rank; }

int Size() { return TheJob().size; }

Exchange::Exchange(const std::function<std::string()>& describe) {
  Job& job = TheJob();
  std::string text;
  std::exception_ptr refusal;
  try {
    text = describe();
  } catch (const std::exception& error) {
    refusal = std::current_exception();
    text = fmt::format("a call that fails ({})", error.what());
  }
  if (job.transport != nullptr) {
    lock_ = std::unique_lock(job.mutex);
    serial_ = ++job.exchanges;
    const std::vector<std::string> texts = Compare(job, text);
    if (!texts.empty()) FailToAgree(texts);
  }
  if (refusal) std::rethrow_exception(refusal);
}

Tensor Exchange::Sum(const Tensor& value) const {
  if (!lock_) return value;
  const DType part = RealPartOf(value.dtype());
  if (SizeOf(part) < 4) Fail(Code::kInternal, "{} must be widened before it is summed", value);
  Job& job = TheJob();
  Tensor total = Tensor::Allocate(value.dtype(), value.shape());
  const auto count = static_cast<int64_t>(value.bytes() / SizeOf(part));
  job.Require(job.transport->Sum(value.raw(), total.raw(), count, NumberOf(part)));
  return total;
}

Tensor Exchange::Broadcast(const Tensor& value, int root) const {
  if (!lock_) return value;
  Job& job = TheJob();
  Tensor result = job.rank == root ? value : Tensor::Allocate(value.dtype(), value.shape());
  job.Require(job.transport->Broadcast(result.raw(), static_cast<int64_t>(value.bytes()), root));
  return result;
}

Tensor Exchange::Gather(const Tensor& value) const {
  Dims dims = value.rank() > 0 ? value.shape().dims() : Dims{1};
  if (!lock_) return value.Reshaped(dims);
  Job& job = TheJob();
  std::vector<int64_t> lengths(job.size);
  job.Require(job.transport->Meet(dims.data(), lengths.data(), 1));
  dims[0] = std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, CheckedAdd);
  Tensor all = Tensor::Allocate(value.dtype(), dims);
  if (all.size() == 0) return all;

  for (int64_t& length : lengths) length *= static_cast<int64_t>(all.bytes()) / dims[0];
  const int64_t start = std::accumulate(lengths.begin(), lengths.begin() + job.rank, int64_t{0});
  if (value.size() > 0) std::memcpy(all.data<char>() + start, value.raw(), value.bytes());
  job.Require(job.transport->Gather(all.raw(), lengths.data()));
  return all;
}

}  // namespace capstan::distributed
