#include "nn/fit/steps/feed.h"

#include "core/tstring.h"
#include "formats/files/crc32c.h"
#include "nn/random.h"
#include "runtime/waiting.h"

namespace capstan::nn::fit {
namespace {

constexpr int64_t kUsualBatchSize = 32;

// Another processor may round the same data differently, so floats count by their first digits.
template <typename T>
std::string RoughSum(const Tensor& tensor) {
  double sum = 0;
  int64_t position = 0;
  for (const T value : tensor.elements<T>()) {
    if (std::isfinite(value)) sum += std::abs(value) * static_cast<double>(1 + position++ % 7);
  }
  return fmt::format("{:.4g}", sum);
}

std::string ChecksumOf(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) return RoughSum<float>(tensor);
  if (tensor.dtype() == DType::kFloat64) return RoughSum<double>(tensor);
  uint32_t crc = 0;
  if (tensor.dtype() == DType::kString) {
    for (const TString& text : tensor.elements<TString>()) crc = Crc32c(text.view(), crc);
  } else if (kPlain.Contains(tensor.dtype())) {
    crc = Crc32c({tensor.data<char>(), tensor.bytes()});
  }
  return fmt::format("{:08x}", crc);
}

std::string DigestOf(TensorSpan tensors) {
  std::string digest;
  for (const Tensor& tensor : tensors) {
    digest +=
        fmt::format("{}{} (checksum {})", digest.empty() ? "" : ", ", tensor, ChecksumOf(tensor));
  }
  return digest;
}

// Data on its way to being batches.
class Examples {
 public:
  // `name` is for errors.
  Examples(const Plan& plan, const Data& data, const char* name, bool is_compared)
      : settings_(plan.settings), dataset_(data.dataset), inputs_(settings_.input_count) {
    Check(static_cast<bool>(data), "there is no {}", name);
    const int64_t trained_in = plan.data.dataset ? plan.data.dataset->batch_size() : 0;
    const int64_t usual =
        settings_.batch_size.value_or(trained_in > 0 ? trained_in : kUsualBatchSize);
    // The host's code may make batches itself. Any other source gives single examples.
    if (!dataset_ ||
        (dataset_->batch_size() == 0 && (settings_.batch_size || !dataset_->runs_host_code()))) {
      batch_size_ = usual;
    }
    if (dataset_) {
      if (!inputs_ && !plan.data.inputs.empty()) inputs_ = std::ssize(plan.data.inputs);
      return;
    }
    const size_t losses = plan.objectives.size();
    Check(losses == 0 || data.labels.size() == losses,
          "the {} has {} tensors of labels, for {} losses", name, data.labels.size(), losses);
    Tensors all = data.inputs;
    all.append(data.labels);
    all.append(data.weights);
    dataset_ = Dataset::OfRows(all);
    inputs_ = std::ssize(data.inputs);
    if (is_compared) digest_ = DigestOf(all) + " in ";
  }

  // Takes the validation part away.
  Examples SplitOff(double share) {
    Examples validation = *this;
    std::tie(dataset_, validation.dataset_) = dataset_->Split(share);
    return validation;
  }

  Source Batched(const Ranks& ranks, bool trains) const {
    const bool shuffles = batch_size_ && trains && settings_.shuffle;
    Dataset batches = shuffles ? dataset_->Shuffle() : *dataset_;
    if (batch_size_) batches = batches.Batch(*batch_size_);
    const int64_t count = batches.count();
    Check(count != Dataset::kEndless || (trains && settings_.steps_per_epoch),
          "the dataset never ends: {}",
          trains ? "give the steps per epoch" : "take a number of its batches");
    const std::string description = fmt::format("{}{} {}batches of size {}", digest_,
                                                count >= 0 ? std::to_string(count) : "uncounted",
                                                shuffles ? "shuffled " : "", batches.batch_size());
    return {batches, inputs_, ranks.size() > 1 && !settings_.sharded && !batches.is_sharded(),
            description};
  }

 private:
  const Settings& settings_;
  std::optional<Dataset> dataset_;
  std::optional<int64_t> inputs_;
  std::optional<int64_t> batch_size_;  // Unless it has batches already.
  std::string digest_;
};

Examples MainExamples(const Plan& plan, bool is_compared) {
  const int64_t own = plan.data.dataset ? plan.data.dataset->batch_size() : 0;
  const int64_t asked = plan.settings.batch_size.value_or(own);
  Check(own == 0 || asked == own, "the batch size is {}, but the dataset already has batches of {}",
        asked, own);
  return {plan, plan.data, "data", is_compared};
}

// Ranks that took turns at different data would silently leave most of it out.
void RequireSameOnAllRanks(const Source& source, const Ranks& ranks) {
  const auto all = ranks.Share("comparing the data", [&] {
    return source.is_shared_out ? source.description : std::string("a shard");
  });
  for (size_t rank = 1; rank < all.size(); ++rank) {
    Check(all[rank] == all[0],
          "the ranks share out the data, so they need the same, but rank 0 has {} and rank {} has "
          "{}; if each has its own part already, say that the data is sharded",
          all[0], rank, all[rank]);
  }
}

}  // namespace

void Source::RequireBatch(const Tensor& input, const Tensor& other) const {
  Check(other.rank() > 0 &&
            (batches.batch_size() > 0 || (input.rank() > 0 && input.dim(0) == other.dim(0))),
        "{} and {} do not have a row for each example, so this is no batch: batch the dataset, or "
        "give a batch size",
        input, other);
}

Source SourceOf(const Plan& plan, const Ranks& ranks) {
  std::optional<Source> source;
  ranks.Together("batching the data",
                 [&] { source = MainExamples(plan, ranks.size() > 1).Batched(ranks, false); });
  RequireSameOnAllRanks(*source, ranks);
  return *source;
}

Sources SourcesForTraining(const Plan& plan, const Ranks& ranks) {
  const bool is_compared =
      ranks.size() > 1 || plan.checkpoints || !plan.resumption.directory.empty();
  const double split = plan.settings.validation_split;
  std::optional<Source> training;
  std::optional<Source> validation;
  ranks.Together("batching the data", [&] {
    Examples examples = MainExamples(plan, is_compared);
    if (plan.validation) {
      Check(split == 0, "there is both validation data and a validation split");
      validation =
          Examples(plan, plan.validation, "validation data", is_compared).Batched(ranks, false);
    } else if (split > 0) {
      validation = examples.SplitOff(split).Batched(ranks, false);
    }
    Check(!validation || ranks.size() > 1 || validation->batches.count() != 0,
          "the validation data has no examples");
    training = examples.Batched(ranks, true);
  });
  RequireSameOnAllRanks(*training, ranks);
  if (validation) RequireSameOnAllRanks(*validation, ranks);
  return {*training, validation};
}

uint64_t DrawSeed(const Ranks& ranks) {
  const FrameScope eager(EmptyFrame());
  return ranks.Share("drawing a seed",
                     [] { return RandomIntegers(DType::kInt64, {}, 0, INT64_MAX).ToInt(); })[0];
}

Feed::Feed(Source source, const Ranks& ranks, uint64_t seed)
    : source_(std::move(source)),
      seed_(seed),
      shards_(source_.is_shared_out ? ranks.size() : 1),
      shard_(source_.is_shared_out ? ranks.rank() : 0),
      ranks_(ranks) {}

int64_t Feed::length() const {
  const int64_t count = source_.batches.count();
  return count < 0 ? -1 : CeilDivide(count, shards_);
}

bool Feed::Fetch(const Frame& frame, Tensors& tensors) {
  if (has_ended_) return false;
  if (!pass_) {
    pass_ = std::make_unique<Pass>(source_.batches,
                                   Pass::Start{seed_, place_.pass, place_.taken, shards_, shard_});
  }
  has_ended_ = !pass_->Next(frame, tensors);
  if (has_ended_) pass_.reset();
  return !has_ended_;
}

std::optional<Batch> Feed::Next(const Frame& frame) {
  CheckStopNow(frame);
  Batch batch{std::exchange(peeked_, {})};
  if (batch.tensors.empty() && !Fetch(frame, batch.tensors)) return std::nullopt;
  last_ = batch.tensors;
  place_.last_pass = place_.pass;
  place_.last_index = place_.taken++;
  // The complement keeps these streams apart from those that the dataset derives from the seed.
  batch.randomness =
      cpu::ScrambleSeeds(~seed_ + place_.pass, place_.last_index * ranks_.size() + ranks_.rank());
  return batch;
}

void Feed::BeginPass(int64_t pass) {
  pass_.reset();
  peeked_.clear();
  has_ended_ = false;
  place_.pass = pass;
  place_.taken = 0;
}

const Tensors& Feed::Sample(const Frame& frame) {
  if (!last_.empty()) return last_;
  if (peeked_.empty() && !Fetch(frame, peeked_)) peeked_.clear();
  return peeked_;
}

Feed::Place Feed::place() const {
  Place place = place_;
  place.last_digest = DigestOf(last_);
  return place;
}

bool Feed::Resume(const Frame& frame, const Place& place) {
  if (place.last_pass >= 0) {
    BeginPass(place.last_pass);
    place_.taken = place.last_index;
    if (!Next(frame) || DigestOf(last_) != place.last_digest) return false;
  }
  if (place.pass != place.last_pass) BeginPass(place.pass);
  return true;
}

}  // namespace capstan::nn::fit
