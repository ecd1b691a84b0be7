#include <mpi.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "distributed/transport.h"
#include "waiting.h"

#ifdef OPEN_MPI
// MPI_Init_thread calls this, and ends the process if it fails. No error handler can be set sooner.
extern "C" [[gnu::weak]] int ompi_mpi_init(int argc, char** argv, int wanted, int* level,
                                           bool may_repeat);
#endif

namespace capstan::distributed {
namespace {

// Data goes in pieces of this much for each rank, so that a long wait means that nothing is moving,
// and not that there is a lot to move. That also keeps counts within MPI's ints.
constexpr int64_t kBytesPerRank = int64_t{256} << 10;
constexpr int kMostRanksPerPiece = 4096;

bool Holds(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

bool Initialize(int wanted, int* level) {
#ifdef OPEN_MPI
  *level = wanted;
  if (ompi_mpi_init != nullptr) return ompi_mpi_init(0, nullptr, wanted, level, false) == 0;
#endif
  return MPI_Init_thread(nullptr, nullptr, wanted, level) == MPI_SUCCESS;
}

// MPI's blocking calls spin and cannot give up, so every call here is of the other kind.
class MpiTransport final : public Transport {
 public:
  const char* Name() override {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text = {};
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    name_ = text.data();
    name_.resize(std::min(name_.size(), name_.find_first_of(",\n")));
    return name_.c_str();
  }

  const char* Start() override {
    if (Holds(MPI_Finalized)) return kEnded;
    if (Holds(MPI_Initialized)) return nullptr;
    int level = 0;
    if (!Initialize(MPI_THREAD_SERIALIZED, &level)) return "its initialization failed";
    if (level < MPI_THREAD_SERIALIZED) return "it was built without support for threads";
    owns_mpi_ = true;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    return nullptr;
  }

  bool OwnsMpi() const override { return owns_mpi_; }

  void Finish() override { MPI_Finalize(); }

  const char* Join(const std::atomic<double>* timeout, int* rank, int* size) override {
    timeout_ = timeout;
    // A communicator of our own keeps our messages and error handling apart from the host's.
    if (const char* failure = Await(MPI_Comm_idup(MPI_COMM_WORLD, &world_, &request_))) {
      return failure;
    }
    MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN);
    if (owns_mpi_) MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(world_, rank);
    MPI_Comm_size(world_, &size_);
    *size = size_;
    return nullptr;
  }

  bool HasTimedOut() const override { return has_timed_out_; }

  const char* Meet(const int64_t* own, int64_t* all, int count) override {
    if (Holds(MPI_Finalized)) return kEnded;
    return Await(
        MPI_Iallgather(own, count, MPI_INT64_T, all, count, MPI_INT64_T, world_, &request_));
  }

  const char* Sum(const void* own, void* total, int64_t count, Number number) override {
    // Unsigned sums wrap, and give signed numbers the right bits too.
    const std::array types = {MPI_FLOAT, MPI_DOUBLE, MPI_UINT32_T, MPI_UINT64_T};
    const int64_t width = number == Number::kFloat32 || number == Number::kInteger32 ? 4 : 8;
    return InPieces(count, width, [&](int64_t start, int length) {
      return MPI_Iallreduce(static_cast<const char*>(own) + start * width,
                            static_cast<char*>(total) + start * width, length,
                            types[static_cast<int>(number)], MPI_SUM, world_, &request_);
    });
  }

  const char* Broadcast(void* data, int64_t bytes, int root) override {
    return InPieces(bytes, 1, [&](int64_t start, int length) {
      return MPI_Ibcast(static_cast<char*>(data) + start, length, MPI_BYTE, root, world_,
                        &request_);
    });
  }

  const char* Gather(void* all, const int64_t* bytes) override {
    std::vector<int64_t> starts(size_ + 1);
    for (int rank = 0; rank < size_; ++rank) starts[rank + 1] = starts[rank] + bytes[rank];
    if (starts.back() <= PieceBytes()) {
      lengths_.assign(bytes, bytes + size_);
      offsets_.assign(starts.begin(), starts.end());
      return Await(MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, lengths_.data(), offsets_.data(),
                                   MPI_BYTE, world_, &request_));
    }
    for (int rank = 0; rank < size_; ++rank) {
      char* part = static_cast<char*>(all) + starts[rank];
      if (const char* failure = Broadcast(part, bytes[rank], rank)) return failure;
    }
    return nullptr;
  }

 private:
  static constexpr char kEnded[] = "MPI_Finalize has already been called";

  // `code` is that of the call which made the request.
  const char* Await(int code) {
    const auto is_over = [&] {
      int done = 0;
      code = MPI_Test(&request_, &done, MPI_STATUS_IGNORE);
      return done != 0 || code != MPI_SUCCESS;
    };
    has_timed_out_ = code == MPI_SUCCESS && !WaitUntil(is_over, *timeout_);
    if (has_timed_out_) return "the time ran out";
    if (code == MPI_SUCCESS) return nullptr;
    int length = 0;
    MPI_Error_string(code, reason_, &length);
    return reason_;
  }

  int64_t PieceBytes() const { return kBytesPerRank * std::min(size_, kMostRanksPerPiece); }

  template <typename Send>
  const char* InPieces(int64_t count, int64_t width, const Send& send) {
    const int64_t piece = PieceBytes() / width;
    for (int64_t start = 0; start < count; start += piece) {
      const int code = send(start, static_cast<int>(std::min(piece, count - start)));
      if (const char* failure = Await(code)) return failure;
    }
    return nullptr;
  }

  MPI_Comm world_ = MPI_COMM_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::vector<int> lengths_;
  std::vector<int> offsets_;
  const std::atomic<double>* timeout_ = nullptr;
  int size_ = 0;
  bool has_timed_out_ = false;
  std::string name_;
  bool owns_mpi_ = false;
  char reason_[MPI_MAX_ERROR_STRING] = {};
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Transport* CapstanMpiTransport2() {
  // Never destroyed: the process may exit while a thread is still in Start.
  static auto* const transport = new MpiTransport;
  return transport;
}

}  // namespace capstan::distributed
