#include "cpu/recurrent/steps.h"

#include <algorithm>
#include <atomic>

#include "core/shape.h"
#include "cpu/gemm/matmul_tiles.h"
#include "cpu/threads/parallel.h"
#include "cpu/threads/spin.h"
#include "cpu/threads/worker.h"
#include "platform/caches.h"

namespace capstan::cpu {
namespace {

// The products of this many members stay in the cache until their gates are applied.
constexpr int64_t kMostBandMembers = 48;
// These four are in cycles.
constexpr double kMeeting = 1200;
constexpr double kPerGateVector = 10;
constexpr double kPerFetchedFloat = 0.5;  // From another core, or from the cache that they share.
constexpr double kBetweenStopChecks = 1 << 25;
// Threads that meet suffer more when one of them is held up.
constexpr double kLeastGainFromMeeting = 1.1;
constexpr std::chrono::microseconds kUsualLag{2};

// A step is cut into `bands` of members, and each of those into `shares` of units.
class StepGrid {
 public:
  StepGrid(const RecurrentLoop& loop, int64_t grain, int64_t bands, int64_t shares)
      : loop_(loop), grain_(grain), bands_(bands), shares_(shares) {}

  int64_t pieces() const { return bands_ * shares_; }

  StepPiece operator[](int64_t piece) const {
    const auto member_at = [&](int64_t band) { return loop_.batch * band / bands_; };
    const auto unit_at = [&](int64_t share) {
      return std::min(loop_.units, CeilDivide(loop_.units, grain_) * share / shares_ * grain_);
    };
    const int64_t band = piece % bands_;
    const int64_t share = piece / bands_;
    return {member_at(band), member_at(band + 1) - member_at(band), unit_at(share),
            unit_at(share + 1) - unit_at(share), share};
  }

  // Roughly, for a step of the largest piece.
  double PieceCycles() const {
    TileKernels<float> kernels;
    GetTileKernels(kernels);
    const auto lanes = static_cast<double>(kernels.lanes);
    const auto depth = static_cast<double>(loop_.units);
    const auto members = static_cast<double>(CeilDivide(loop_.batch, bands_));
    const int64_t share = CeilDivide(CeilDivide(loop_.units, grain_), shares_) * grain_;
    const auto columns = static_cast<double>(std::min(share, loop_.units) * loop_.gates());
    const double weights = depth * columns;
    const double cached =
        std::min(weights, 0.75 * static_cast<double>(SecondLevelCacheBytes()) / sizeof(float));
    const double reading = cached / lanes + (weights - cached) * kPerFetchedFloat;
    const double meeting =
        shares_ > 1 ? loop_.stages() * (kMeeting + members * depth * kPerFetchedFloat) : 0;
    return std::max(members * weights / (2 * lanes), reading) +
           members * columns / lanes * kPerGateVector + meeting;
  }

  double StepCycles(int64_t threads) const {
    return PieceCycles() * static_cast<double>(CeilDivide(pieces(), threads));
  }

 private:
  const RecurrentLoop& loop_;
  int64_t grain_;
  int64_t bands_;
  int64_t shares_;
};

// As many bands as keep that many threads equally busy.
int64_t BandsFor(int64_t batch, int64_t threads) {
  return std::min(batch, CeilDivide(CeilDivide(batch, kMostBandMembers), threads) * threads);
}

// Each band goes through the steps by itself.
void RunApart(const StepGrid& grid, int64_t begin, int64_t end, int stages,
              const PieceFunction& run) {
  const double cycles = std::min(grid.PieceCycles() * static_cast<double>(end - begin), 1e15);
  ParallelFor(grid.pieces(), static_cast<int64_t>(cycles), [&](int64_t first, int64_t last) {
    for (int64_t band = first; band < last; ++band) {
      const StepPiece piece = grid[band];
      for (int64_t round = begin; round < end; ++round) {
        for (int stage = 0; stage < stages; ++stage) run(round, stage, piece);
      }
    }
  });
}

// How far a piece has come. A turn is a stage of a step.
class Progress {
 public:
  // Does nothing if another thread has begun that turn.
  template <typename Work>
  bool Attempt(int64_t turn, const Work& work) {
    int64_t expected = turn;
    if (begun_.load(std::memory_order_relaxed) != turn ||
        !begun_.compare_exchange_strong(expected, turn + 1, std::memory_order_relaxed)) {
      return false;
    }
    try {
      work();
    } catch (...) {
      ended_.store(turn + 1, std::memory_order_release);
      throw;
    }
    ended_.store(turn + 1, std::memory_order_release);
    return true;
  }

  bool EndsWithin(int64_t turn, std::chrono::microseconds time) const {
    return SpinUntil([&] { return ended_.load(std::memory_order_acquire) > turn; }, time);
  }

 private:
  // Apart, so that those who wait leave the first in its usual thread's cache.
  alignas(kFalseSharingBytes) std::atomic<int64_t> begun_ = 0;
  alignas(kFalseSharingBytes) std::atomic<int64_t> ended_ = 0;
};

// A thread stays for all the steps, and begins each with the same pieces, so that their weights
// stay in its cache. It takes over those that nobody has begun, and so can finish alone.
void RunInStep(const StepGrid& grid, int64_t begin, int64_t end, int stages,
               const PieceFunction& run) {
  const int64_t count = grid.pieces();
  const int64_t seats = std::min<int64_t>(count, ThreadsAvailable());
  std::vector<Progress> progress(count);
  ParallelFor(seats, kParallelThreshold, [&](int64_t first_seat, int64_t end_seat) {
    const int64_t own_begin = count * first_seat / seats;
    const int64_t own_end = count * end_seat / seats;
    bool took_over = false;
    for (int64_t turn = 0; turn < (end - begin) * stages; ++turn) {
      const auto attempt = [&](int64_t piece) {
        return progress[piece].Attempt(turn, [&] {
          run(begin + turn / stages, static_cast<int>(turn % stages), grid[piece]);
        });
      };
      for (int64_t piece = own_begin; piece < own_end; ++piece) attempt(piece);
      bool suspects = std::exchange(took_over, false);
      for (int64_t i = own_end; i < own_begin + count; ++i) {
        suspects = suspects || !progress[i % count].EndsWithin(turn, kUsualLag);
        if (suspects) took_over |= attempt(i % count);
      }
      for (const Progress& each : progress) {
        while (!each.EndsWithin(turn, kPatience)) std::this_thread::sleep_for(kPatience);
      }
    }
  });
}

}  // namespace

StepMask::StepMask(const RecurrentLoop& loop) : loop_(loop) {
  if (loop.mask == nullptr || !loop.repeats_output) return;
  first_steps_.resize(loop.batch);
  for (int64_t member = 0; member < loop.batch; ++member) {
    int64_t& step = first_steps_[member];
    while (step < loop.steps && Skips(step, member)) ++step;
  }
}

GateMatrices::GateMatrices(const RecurrentLoop& loop, bool transposed) : units_(loop.units) {
  for (int gate = 0; gate < loop.gates(); ++gate) {
    MatrixView part = loop.kernel;
    part.data = static_cast<const float*>(part.data) + loop.columns[gate] * part.column_stride;
    const MatrixProduct product = {
        DType::kFloat32, loop.batch, units_, units_, {}, transposed ? part.Transposed() : part,
        nullptr,         0};
    matrices_[gate] = PackedMatrix::IfReused(product);
    if (!matrices_[gate]) matrices_[gate] = New<PackedMatrix>(product);
  }
}

void GateMatrices::Multiply(int gate, const StepPiece& piece, MemberRows<const float> from,
                            MemberRows<float> to, bool accumulate) const {
  matrices_[gate]->MultiplyOnThisThread({DType::kFloat32,
                                         piece.members,
                                         piece.units,
                                         units_,
                                         {from.At(piece.first_member), from.stride},
                                         {},
                                         to.At(piece.first_member),
                                         to.stride,
                                         accumulate},
                                        piece.first_unit);
}

void ForEachStepPiece(const RecurrentLoop& loop, int64_t rounds, int64_t grain,
                      const PieceFunction& run) {
  const int64_t threads = ThreadsAvailable();
  const int64_t shares = std::min(threads, CeilDivide(loop.units, grain));
  const StepGrid by_members(loop, grain, BandsFor(loop.batch, threads), 1);
  const StepGrid by_units(loop, grain, BandsFor(loop.batch, threads / shares), shares);
  const bool threads_meet =
      by_units.StepCycles(threads) * kLeastGainFromMeeting < by_members.StepCycles(threads);
  const StepGrid& grid = threads_meet ? by_units : by_members;
  const auto stretch = static_cast<int64_t>(kBetweenStopChecks / grid.StepCycles(threads)) + 1;
  for (int64_t begin = 0; begin < rounds; begin += stretch) {
    if (begin > 0) loop.check_stop();
    (threads_meet ? RunInStep : RunApart)(grid, begin, std::min(rounds, begin + stretch),
                                          loop.stages(), run);
  }
}

}  // namespace capstan::cpu
