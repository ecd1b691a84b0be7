// Samplers of classes, for sampled softmax and its kin.

#include <mutex>
#include <unordered_set>
#include <vector>

#include "core/allocator.h"
#include "cpu/random/draws.h"
#include "formats/files/asset_files.h"
#include "graph/draw_site.h"
#include "ops/random/streams.h"
#include "ops/string/string_op.h"
#include "platform/memory.h"

namespace capstan {
namespace {

using cpu::StreamReader;

// The most classes of a sampler that has a weight for each.
constexpr int64_t kMostWeighted = int64_t{1} << 30;

class ClassDistribution : public Object {
 public:
  virtual int64_t Draw(StreamReader& reader) const = 0;
  virtual float Probability(int64_t id) const = 0;
};

class UniformClasses final : public ClassDistribution {
 public:
  explicit UniformClasses(int64_t range) : range_(range) {}

  int64_t Draw(StreamReader& reader) const override {
    return static_cast<int64_t>(reader.Below<uint64_t>(range_));
  }
  float Probability(int64_t /*id*/) const override {
    return static_cast<float>(1 / static_cast<double>(range_));
  }

 private:
  const int64_t range_;
};

// Zipf's law.
class LogUniformClasses final : public ClassDistribution {
 public:
  explicit LogUniformClasses(int64_t range)
      : range_(range), log_range_(std::log1p(static_cast<double>(range))) {}

  int64_t Draw(StreamReader& reader) const override {
    const auto rank = static_cast<uint64_t>(std::exp(reader.UnitDouble() * log_range_));
    return static_cast<int64_t>((rank - 1) % range_);
  }
  float Probability(int64_t id) const override {
    return static_cast<float>(std::log1p(1 / (static_cast<double>(id) + 1)) / log_range_);
  }

 private:
  const uint64_t range_;
  const double log_range_;
};

// By how often each class has been a true one, plus 1. The counts are in a Fenwick tree, where
// node i sums the LowestBit(i) classes before i.
class LearnedClasses final : public ClassDistribution {
 public:
  explicit LearnedClasses(int64_t range) : range_(range), total_(range), sums_(range + 1) {
    for (int64_t i = 1; i <= range; ++i) sums_[i] = static_cast<int32_t>(LowestBit(i));
  }

  int64_t Draw(StreamReader& reader) const override {
    int64_t place = reader.Below(static_cast<uint32_t>(total_));
    int64_t id = 0;
    for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(range_)); step > 0; step /= 2) {
      if (id + step > range_ || sums_[id + step] > place) continue;
      id += step;
      place -= sums_[id];
    }
    return id;
  }
  float Probability(int64_t id) const override {
    return static_cast<float>(CountBefore(id + 1) - CountBefore(id)) / static_cast<float>(total_);
  }
  void Learn(int64_t id) {
    if (total_ == INT32_MAX) return;
    ++total_;
    for (int64_t i = id + 1; i <= range_; i += LowestBit(i)) ++sums_[i];
  }

  std::mutex mutex;

 private:
  static int64_t LowestBit(int64_t i) { return i & -i; }
  int64_t CountBefore(int64_t id) const {
    return id == 0 ? 0 : sums_[id] + CountBefore(id - LowestBit(id));
  }

  const int64_t range_;
  int64_t total_;
  const Scratch<int32_t> sums_;
};

// Walker's alias method: a class is drawn evenly, and then may give way to its alias.
class FixedClasses final : public ClassDistribution {
 public:
  explicit FixedClasses(std::vector<float> weights)
      : weights_(std::move(weights)), shares_(weights_.size()), aliases_(weights_.size()) {
    double sum = 0;
    for (const float weight : weights_) {
      sum += weight;
      total_ += weight;
      possible_ += weight > 0 ? 1 : 0;
    }
    Check(total_ > 0 && std::isfinite(total_ * static_cast<float>(weights_.size())),
          "the weights must have a positive and finite sum, got {}", total_);
    std::vector<uint32_t> light;
    std::vector<uint32_t> heavy;
    for (uint32_t id = 0; id < weights_.size(); ++id) {
      shares_[id] = weights_[id] * static_cast<float>(weights_.size()) / sum;
      aliases_[id] = id;
      (shares_[id] < 1 ? light : heavy).push_back(id);
    }
    while (!light.empty() && !heavy.empty()) {
      const uint32_t donor = aliases_[light.back()] = heavy.back();
      shares_[donor] -= 1 - shares_[light.back()];
      light.pop_back();
      if (shares_[donor] >= 1) continue;
      heavy.pop_back();
      light.push_back(donor);
    }
  }

  int64_t Draw(StreamReader& reader) const override {
    const float place = cpu::UnitFloat(reader.Word());
    const uint32_t id = reader.Below(static_cast<uint32_t>(weights_.size()));
    return place < static_cast<float>(shares_[id]) ? id : aliases_[id];
  }
  float Probability(int64_t id) const override { return weights_[id] / total_; }
  int64_t possible() const { return possible_; }

 private:
  const std::vector<float> weights_;
  std::vector<double> shares_;
  std::vector<uint32_t> aliases_;
  float total_ = 0;
  int64_t possible_ = 0;
};

// The last comma-separated field of each line that is not blank.
std::vector<float> ReadUnigrams(const std::string& path) {
  const std::string contents = OpenNamedFile(Tensor::OfString(path)).ReadAll(MemoryLimit() / 4);
  std::string_view rest = contents;
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  std::vector<float> unigrams;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (Stripped(line).empty()) continue;
    const std::optional<float> weight = ParseNumber<float>(line.substr(line.rfind(',') + 1));
    if (!weight)
      Fail(Code::kInvalidArgument, "a line of {} does not end in a number: {}", path, Quoted(line));
    unigrams.push_back(*weight);
  }
  return unigrams;
}

Ref<Object> NewFixedClasses(const KernelContext& c) {
  const auto& path = c.attr<std::string>("vocab_file");
  const std::vector<float> unigrams =
      path.empty() ? c.attr<std::vector<float>>("unigrams") : ReadUnigrams(path);
  const int64_t shards = c.attr<int64_t>("num_shards");
  const int64_t shard = c.attr<int64_t>("shard");
  const int64_t range = c.attr<int64_t>("range_max");
  const int64_t reserved = c.attr<int64_t>("num_reserved_ids");
  const int64_t zeros = reserved > shard ? (reserved - shard - 1) / shards + 1 : 0;
  std::vector<float> weights;
  for (int64_t i = 0; i < std::ssize(unigrams); ++i) {
    Check(unigrams[i] >= 0, "a weight must be at least 0, got {}", unigrams[i]);
    // TensorFlow numbers the words from this shard's count of reserved ids.
    if (CheckedAdd(zeros, i) % shards == shard)
      weights.push_back(std::pow(unigrams[i], c.attr<float>("distortion")));
  }
  Check(range - zeros == std::ssize(weights),
        "range_max is {}, but there are {} reserved ids and {} weights", range, zeros,
        weights.size());
  if (static_cast<uint64_t>(range) > MemoryLimit() / 32) {
    Fail(Code::kResourceExhausted, "there is no memory for {} weights", range);
  }
  weights.insert(weights.begin(), zeros, 0);
  return New<FixedClasses>(std::move(weights));
}

int64_t RangeOf(const ShapeContext& c) {
  return c.op().def().IndexOf("range_max") >= 0 ? c.attr<int64_t>("range_max")
                                                : c.attr<int64_t>("num_sampled");
}

void CandidatesShape(ShapeContext& c) {
  const int64_t num_true = c.attr<int64_t>("num_true");
  const int64_t num_sampled = c.attr<int64_t>("num_sampled");
  const Shape classes = c.WithRank(0, 2);
  Check(DimsAgree(classes[1], num_true), "num_true is {}, but true_classes is {}", num_true,
        c.input(0));
  Check(!c.attr<bool>("unique") || num_sampled <= RangeOf(c), "cannot draw {} unique classes of {}",
        num_sampled, RangeOf(c));
  Check(!c.op().name().ends_with("UnigramCandidateSampler") || RangeOf(c) <= kMostWeighted,
        "range_max must be at most {}, got {}", kMostWeighted, RangeOf(c));
  c.SetShape(0, {num_sampled});
  c.SetShape(1, {classes[0], num_true});
  c.SetShape(2, {num_sampled});
}

std::span<const int64_t> TrueClasses(const KernelContext& c) {
  const int64_t range = RangeOf(c);
  for (const int64_t id : c.input(0).elements<int64_t>()) {
    Check(id >= 0 && id < range, "true_classes holds {}, which is not in [0, {})", id, range);
  }
  return c.input(0).elements<const int64_t>();
}

void DrawCandidates(KernelContext& c, const ClassDistribution& classes) {
  const std::span<const int64_t> true_classes = TrueClasses(c);
  const std::span<int64_t> drawn = c.Allocate(0).elements<int64_t>();
  const int64_t count = std::ssize(drawn);
  const int64_t most_tries = std::max<int64_t>(1 << 24, 2048 * count);
  const bool unique = c.attr<bool>("unique");
  StreamReader reader(ReserveRandomBlocks(c, 512 * count));
  std::unordered_set<int64_t> seen;
  int64_t tries = 0;
  for (int64_t& id : drawn) {
    do {
      Check(++tries <= most_tries, "the weights are too uneven to find {} unique classes", count);
      id = classes.Draw(reader);
    } while (unique && !seen.insert(id).second);
  }
  // With repeats thrown away, it is the chance of coming up at all.
  const auto expected_count = [&](int64_t id) {
    const float p = classes.Probability(id);
    return tries == count ? p * static_cast<float>(count)
                          : -std::expm1(static_cast<float>(tries) * std::log1p(-p));
  };
  std::ranges::transform(true_classes, c.Allocate(1).data<float>(), expected_count);
  std::ranges::transform(drawn, c.Allocate(2).data<float>(), expected_count);
}

void AllCandidates(KernelContext& c) {
  TrueClasses(c);
  int64_t next = 0;
  for (int64_t& id : c.Allocate(0).elements<int64_t>()) id = next++;
  for (const int i : {1, 2}) std::ranges::fill(c.Allocate(i).elements<float>(), 1.0F);
}

void LearnedCandidates(KernelContext& c) {
  const Ref<Object> state =
      StateOfRandomOp(c, [&]() -> Ref<Object> { return New<LearnedClasses>(RangeOf(c)); });
  auto& classes = static_cast<LearnedClasses&>(*state);
  const std::lock_guard lock(classes.mutex);
  DrawCandidates(c, classes);
  for (const int64_t id : TrueClasses(c)) classes.Learn(id);
}

void FixedCandidatesShape(ShapeContext& c) {
  CandidatesShape(c);
  Check(c.attr<std::string>("vocab_file").empty() != c.attr<std::vector<float>>("unigrams").empty(),
        "exactly one of vocab_file and unigrams must be given");
  Check(c.attr<int64_t>("shard") < c.attr<int64_t>("num_shards"),
        "shard is {}, but num_shards is {}", c.attr<int64_t>("shard"),
        c.attr<int64_t>("num_shards"));
}

void FixedCandidates(KernelContext& c) {
  const auto make = [&] { return NewFixedClasses(c); };
  // Only a node is sure to have the same weights next time.
  const Ref<Object> state = SiteOf(c.op()).owner ? StateOfRandomOp(c, make) : make();
  const auto& classes = static_cast<const FixedClasses&>(*state);
  Check(!c.attr<bool>("unique") || c.output_shape(0)[0] <= classes.possible(),
        "cannot draw {} unique classes when {} have any weight", c.output_shape(0)[0],
        classes.possible());
  DrawCandidates(c, classes);
}

OpBuilder AddSampler(OpTable& ops, std::string_view kind, std::string_view attrs, KernelFn kernel) {
  return ops
      .Add(fmt::format("{}CandidateSampler(true_classes: int64) -> (sampled_candidates: int64,"
                       " true_expected_count: float32, sampled_expected_count: float32)"
                       " [num_true: int >= 1, num_sampled: int >= 1, unique: bool, {}seed: int = "
                       "0, seed2: int = 0]",
                       kind, attrs))
      .Shape(CandidatesShape)
      .Kernel(std::move(kernel))
      .Stateful()
      .NotDifferentiable();
}

}  // namespace

CAPSTAN_OP_FAMILY(Candidates) {
  const std::string range = "range_max: int >= 1, ";
  AddSampler(ops, "All", "", AllCandidates);
  AddSampler(ops, "Uniform", range,
             [](KernelContext& c) { DrawCandidates(c, UniformClasses(RangeOf(c))); });
  AddSampler(ops, "LogUniform", range,
             [](KernelContext& c) { DrawCandidates(c, LogUniformClasses(RangeOf(c))); });
  AddSampler(ops, "LearnedUnigram", range, LearnedCandidates);
  AddSampler(ops, "ThreadUnsafeUnigram", range, LearnedCandidates);
  AddSampler(ops, "FixedUnigram",
             range +
                 "vocab_file: string = '', distortion: float = 1, num_reserved_ids: int = 0,"
                 " num_shards: int >= 1 = 1, shard: int >= 0 = 0, unigrams: list(float) = [], ",
             FixedCandidates)
      .Shape(FixedCandidatesShape);
}

}  // namespace capstan
