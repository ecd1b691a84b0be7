#include "distributed/job.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <exception>
#include <numeric>
#include <optional>
#include <vector>

#include "distributed/joining.h"
#include "distributed/timeout.h"
#include "platform/process.h"

namespace capstan::distributed {
namespace {

constexpr std::string_view kLeaving = "the end of its program";

struct Job : Membership {
  int process = ProcessId();
  std::optional<Error> failure_to_join;

  std::mutex mutex;
  int64_t exchanges = 0;
  std::string call;              // The name of the exchange that is under way.
  std::optional<Error> failure;  // Once MPI has failed, nothing more is asked of it.

  // What MPI reads and writes. It may go on doing so after a call has failed.
  std::vector<int64_t> own_numbers;
  std::vector<int64_t> all_numbers;
  std::string texts;
  std::vector<Tensor> abandoned;

  // Takes what the transport returned, and the tensors whose memory it was given.
  void Require(const char* reason, std::initializer_list<const Tensor*> lent = {}) {
    if (reason == nullptr) return;
    for (const Tensor* tensor : lent) abandoned.push_back(*tensor);
    try {
      if (transport->HasTimedOut()) FailToWait(rank, call);
      Fail(Code::kUnavailable, "MPI failed on rank {}: {}", rank, reason);
    } catch (const Error& error) {
      failure = error;
      failure->Prefix("the job has already failed");
      throw;
    }
  }

  // Each rank's numbers in turn.
  std::vector<int64_t> Meet(std::initializer_list<int64_t> own) {
    if (failure) throw Error(*failure);
    own_numbers = own;
    all_numbers.resize(own.size() * size);
    Require(transport->Meet(own_numbers.data(), all_numbers.data(), static_cast<int>(own.size())));
    return all_numbers;
  }
};

// Every rank's text if any two differ, and otherwise nothing.
std::vector<std::string> Compare(Job& job, std::string_view own) {
  job.call = own.substr(0, own.find('\n'));
  // FNV-1a, since std::hash may differ between machines.
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : own) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  const int64_t header[] = {static_cast<int64_t>(hash), std::ssize(own)};
  const std::vector<int64_t> headers = job.Meet({header[0], header[1]});

  bool same = true;
  std::vector<int64_t> lengths;
  for (size_t i = 0; i < headers.size(); i += 2) {
    same = same && headers[i] == header[0] && headers[i + 1] == header[1];
    lengths.push_back(headers[i + 1]);
  }
  if (same) return {};

  job.texts.clear();
  for (int rank = 0; rank < job.size; ++rank) {
    job.texts += rank == job.rank ? std::string(own) : std::string(lengths[rank], ' ');
  }
  job.Require(job.transport->Gather(job.texts.data(), lengths.data()));
  std::vector<std::string> texts;
  size_t start = 0;
  for (const int64_t length : lengths) {
    texts.push_back(job.texts.substr(start, length));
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
// That has no time limit: to give up would kill a rank that is doing the last work on its own.
void Leave(int exit_status, void* joined) noexcept {
  Job& job = *static_cast<Job*>(joined);
  if (exit_status != 0 || ProcessId() != job.process) return;
  const std::unique_lock lock(job.mutex, std::try_to_lock);
  if (!lock) return;
  try {
    SetTimeout(INFINITY);
    while (!Compare(job, kLeaving).empty()) {
    }
    job.failure = Error(Code::kUnavailable, "the process is exiting");
    job.transport->Finish();
  } catch (const std::exception&) {
    return;  // mpirun reports a rank that did not finish.
  }
}

Job* Join() {
  // Never destroyed: the host's threads may still call while the process exits.
  auto* job = new Job;
  try {
    static_cast<Membership&>(*job) = JoinLaunchedRanks();
    if (job->transport != nullptr && job->transport->OwnsMpi()) CallAtExit(Leave, job);
  } catch (const Error& error) {
    job->failure_to_join = error;
  }
  return job;
}

Job& TheJob() {
  Timeout();  // A bad setting is reported even to the only rank, and can then be mended.
  static Job* const job = Join();
  if (job->failure_to_join) throw Error(*job->failure_to_join);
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
    if (ProcessId() != job.process) {
      Fail(Code::kFailedPrecondition, "a forked child of rank {} is no rank", job.rank);
    }
    lock_ = std::unique_lock(job.mutex, std::try_to_lock);
    if (!lock_) {
      // Other ranks may have taken the two calls in the other order, and paired the wrong ones.
      const Error overlap(Code::kInvalidArgument,
                          "two threads of one rank made distributed calls at once, so the ranks "
                          "may not have made them in the same order");
      refusal = std::make_exception_ptr(overlap);
      text = fmt::format("a call that fails ({})", overlap.what());
      lock_.lock();
    }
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
  job.Require(job.transport->Sum(value.raw(), total.raw(), count, NumberOf(part)),
              {&value, &total});
  return total;
}

Tensor Exchange::Broadcast(const Tensor& value, int root) const {
  if (!lock_) return value;
  Job& job = TheJob();
  Tensor result = job.rank == root ? value : Tensor::Allocate(value.dtype(), value.shape());
  job.Require(job.transport->Broadcast(result.raw(), static_cast<int64_t>(value.bytes()), root),
              {&result});
  return result;
}

Tensor Exchange::Gather(const Tensor& value) const {
  Dims dims = value.rank() > 0 ? value.shape().dims() : Dims{1};
  if (!lock_) return value.Reshaped(dims);
  Job& job = TheJob();
  std::vector<int64_t> lengths = job.Meet({dims[0]});
  dims[0] = std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, CheckedAdd);
  Tensor all = Tensor::Allocate(value.dtype(), dims);
  if (all.size() == 0) return all;

  for (int64_t& length : lengths) length *= static_cast<int64_t>(all.bytes()) / dims[0];
  const int64_t start = std::accumulate(lengths.begin(), lengths.begin() + job.rank, int64_t{0});
  if (value.size() > 0) std::memcpy(all.data<char>() + start, value.raw(), value.bytes());
  job.Require(job.transport->Gather(all.raw(), lengths.data()), {&all});
  return all;
}

}  // namespace capstan::distributed
