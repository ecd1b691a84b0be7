#include "distributed/transport.h"

#include <algorithm>
#include <array>

#include "distributed/timeout.h"
#include "distributed/waiting.h"

namespace capstan::distributed {
namespace {

// Data goes in pieces of this much for each rank, so that a long wait means that nothing is moving,
// and not that there is a lot to move. That also keeps counts within MPI's ints.
constexpr int64_t kBytesPerRank = int64_t{256} << 10;
constexpr int kMostRanksPerPiece = 4096;

constexpr char kEnded[] = "MPI_Finalize has already been called";

bool Holds(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

}  // namespace

std::string Transport::Name() const {
  std::array<char, Mpi::kLongestText> text = {};
  int length = 0;
  mpi_.Get_library_version(text.data(), &length);
  const std::string whole = text.data();
  return whole.substr(0, whole.find_first_of(",\n"));
}

const char* Transport::Start() {
  if (Holds(mpi_.Finalized)) return kEnded;
  if (Holds(mpi_.Initialized)) return nullptr;
  constexpr int kWanted = Mpi::kThreadSerialized;
  int level = kWanted;
  const int code = mpi_.ompi_init != nullptr ? mpi_.ompi_init(0, nullptr, kWanted, &level, false)
                                             : mpi_.Init_thread(nullptr, nullptr, kWanted, &level);
  if (code != Mpi::kSuccess) return "its initialization failed";
  if (level < kWanted) return "it was built without support for threads";
  owns_mpi_ = true;
  mpi_.Comm_set_errhandler(mpi_.world, mpi_.errors_return);
  return nullptr;
}

const char* Transport::Join(int* rank, int* size) {
  // A communicator of our own keeps our messages and error handling apart from the host's.
  if (const char* failure = Await(mpi_.Comm_idup(mpi_.world, &world_, &request_))) return failure;
  mpi_.Comm_set_errhandler(world_, mpi_.errors_return);
  if (owns_mpi_) mpi_.Comm_set_errhandler(mpi_.world, mpi_.errors_are_fatal);
  mpi_.Comm_rank(world_, rank);
  mpi_.Comm_size(world_, &size_);
  *size = size_;
  return nullptr;
}

const char* Transport::Await(int code) {
  const auto is_over = [&] {
    int done = 0;
    code = mpi_.Test(&request_, &done, mpi_.status_ignore);
    return done != 0 || code != Mpi::kSuccess;
  };
  has_timed_out_ = code == Mpi::kSuccess && !WaitUntil(is_over, Timeout());
  if (has_timed_out_) return "the time ran out";
  if (code == Mpi::kSuccess) return nullptr;
  int length = 0;
  mpi_.Error_string(code, reason_, &length);
  return reason_;
}

int64_t Transport::PieceBytes() const {
  return kBytesPerRank * std::min(size_, kMostRanksPerPiece);
}

template <typename Send>
const char* Transport::InPieces(int64_t count, int64_t width, const Send& send) {
  const int64_t piece = PieceBytes() / width;
  for (int64_t start = 0; start < count; start += piece) {
    const int code = send(start, static_cast<int>(std::min(piece, count - start)));
    if (const char* failure = Await(code)) return failure;
  }
  return nullptr;
}

const char* Transport::Meet(const int64_t* own, int64_t* all, int count) {
  if (Holds(mpi_.Finalized)) return kEnded;
  return Await(mpi_.Iallgather(own, count, mpi_.int64, all, count, mpi_.int64, world_, &request_));
}

const char* Transport::Sum(const void* own, void* total, int64_t count, Number number) {
  // Unsigned sums wrap, and give signed numbers the right bits too.
  const Mpi::Handle type = mpi_.numbers[static_cast<int>(number)];
  const int64_t width = number == Number::kFloat32 || number == Number::kInteger32 ? 4 : 8;
  return InPieces(count, width, [&](int64_t start, int length) {
    return mpi_.Iallreduce(static_cast<const char*>(own) + start * width,
                           static_cast<char*>(total) + start * width, length, type, mpi_.sum,
                           world_, &request_);
  });
}

const char* Transport::Broadcast(void* data, int64_t bytes, int root) {
  return InPieces(bytes, 1, [&](int64_t start, int length) {
    return mpi_.Ibcast(static_cast<char*>(data) + start, length, mpi_.byte, root, world_,
                       &request_);
  });
}

const char* Transport::Gather(void* all, const int64_t* bytes) {
  std::vector<int64_t> starts(size_ + 1);
  for (int rank = 0; rank < size_; ++rank) starts[rank + 1] = starts[rank] + bytes[rank];
  if (starts.back() <= PieceBytes()) {
    lengths_.assign(bytes, bytes + size_);
    offsets_.assign(starts.begin(), starts.end());
    return Await(mpi_.Iallgatherv(mpi_.in_place, 0, mpi_.byte, all, lengths_.data(),
                                  offsets_.data(), mpi_.byte, world_, &request_));
  }
  for (int rank = 0; rank < size_; ++rank) {
    char* part = static_cast<char*>(all) + starts[rank];
    if (const char* failure = Broadcast(part, bytes[rank], rank)) return failure;
  }
  return nullptr;
}

}  // namespace capstan::distributed
