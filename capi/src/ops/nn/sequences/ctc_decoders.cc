#include "ops/nn/sequences/ctc.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

struct Decoded {
  std::vector<int64_t> labels;
  double score = 0;
};

// Both decoders give `paths` sparse tensors, as all indices, all values and all shapes, and scores.
int PathsOf(const ShapeContext& c) { return c.num_outputs() / 3; }

void DecoderShape(ShapeContext& c) {
  const int paths = PathsOf(c);
  for (int i = 0; i < paths; ++i) {
    c.SetShape(i, {kUnknownDim, 2});
    c.SetShape(paths + i, {kUnknownDim});
    c.SetShape(2 * paths + i, {2});
  }
  c.SetShape(3 * paths, {CtcLogitsShape(c, 1)[1], paths});
}

// `decode` gives the paths of one sequence. `cost` is that of one logit.
void DecodeEach(
    KernelContext& c, int64_t cost,
    const std::function<std::vector<Decoded>(int64_t sequence, int64_t steps)>& decode) {
  const Tensor& logits = c.input(0);
  const int64_t batch = logits.dim(1);
  const int paths = PathsOf(c);
  std::vector<std::vector<Decoded>> found(batch);
  if (batch > 0) {
    cpu::ParallelFor(batch, cost * (logits.size() / batch), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) found[i] = decode(i, c.input(1).data<int32_t>()[i]);
    });
  }
  const Tensor scores = Tensor::Allocate(DType::kFloat64, {batch, paths});
  for (int path = 0; path < paths; ++path) {
    Dims indices;
    Dims values;
    int64_t longest = 0;
    for (int64_t i = 0; i < batch; ++i) {
      const Decoded& decoded = found[i][path];
      for (int64_t k = 0; k < std::ssize(decoded.labels); ++k) indices.append(Dims{i, k});
      values.append(decoded.labels);
      longest = std::max<int64_t>(longest, std::ssize(decoded.labels));
      scores.data<double>()[i * paths + path] = decoded.score;
    }
    c.SetOutput(path, Tensor::OfInts(indices, DType::kInt64).Reshaped({std::ssize(values), 2}));
    c.SetOutput(paths + path, Tensor::OfInts(values, DType::kInt64));
    c.SetOutput(2 * paths + path, Tensor::OfInts({batch, longest}, DType::kInt64));
  }
  c.SetOutput(3 * paths, Converted(scores, logits.dtype()));
}

void DecodeGreedily(KernelContext& c) {
  const int64_t classes = c.shape(0)[2];
  const int64_t given = c.attr<int64_t>("blank_index");
  Check(given >= -classes && given < classes, "blank_index is {}, but inputs is {}", given,
        c.input(0));
  const int64_t blank = given < 0 ? given + classes : given;
  const bool merges = c.attr<bool>("merge_repeated");
  DecodeEach(c, 2, [&](int64_t sequence, int64_t steps) {
    Decoded decoded;
    std::vector<double> row;
    for (int64_t t = 0, previous = -1; t < steps; ++t) {
      ReadCtcStep(c.input(0), t, sequence, row);
      const int64_t best = std::ranges::max_element(row) - row.begin();
      decoded.score -= row[best];
      if (best != blank && !(merges && best == previous)) decoded.labels.push_back(best);
      previous = best;
    }
    return std::vector{std::move(decoded)};
  });
}

// A prefix beam search. The prefixes form a tree, and the last class is the blank.
class BeamSearch {
 public:
  BeamSearch(int64_t classes, int64_t width) : width_(width), child_by_label_(classes - 1, kNone) {
    prefixes_.push_back({.now = {.blank = 0, .total = 0}});
  }

  // `row` holds the step's log-probabilities.
  void Step(const std::vector<double>& row) {
    const std::vector<int64_t> previous = BestFirst();
    for (const int64_t at : previous) prefixes_[at].before = prefixes_[at].now;
    for (const int64_t at : previous) Inherit(prefixes_[at]);
    for (const int64_t at : previous) Keep(prefixes_[at], row);
    std::ranges::make_heap(beam_, IsBetter{prefixes_});
    for (const int64_t at : previous) {
      if (Qualifies(prefixes_[at].before.total)) Extend(at, row);
    }
  }

  std::vector<Decoded> Best(int64_t count, bool merges_repeats) const {
    const std::vector<int64_t> order = BestFirst();
    Check(count <= std::ssize(order), "top_paths is {}, but the search found only {}", count,
          order.size());
    std::vector<Decoded> paths(count);
    for (int64_t i = 0; i < count; ++i) {
      std::vector<int64_t>& labels = paths[i].labels;
      for (int64_t at = order[i]; at != kRoot; at = prefixes_[at].parent) {
        labels.push_back(prefixes_[at].label);
      }
      if (merges_repeats) labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
      std::ranges::reverse(labels);
      paths[i].score = prefixes_[order[i]].now.total;
    }
    return paths;
  }

 private:
  static constexpr int64_t kNone = -1;
  static constexpr int64_t kRoot = 0;

  // The log-probabilities of a prefix's alignments, by what they end in.
  struct Odds {
    double blank = kLogOfZero;
    double label = kLogOfZero;
    double total = kLogOfZero;
  };

  struct Prefix {
    int64_t parent = kNone;
    int64_t label = kNone;
    int64_t first_child = kNone;
    int64_t next_sibling = kNone;
    Odds before = {};
    Odds now = {};  // Nothing, unless it is in the beam.

    bool IsInBeam() const { return now.total != kLogOfZero; }
    // A label repeats only across a blank.
    double OddsOfAdding(int64_t next) const { return next == label ? before.blank : before.total; }
  };

  struct IsBetter {
    bool operator()(int64_t a, int64_t b) const {
      return std::pair(prefixes[a].now.total, b) > std::pair(prefixes[b].now.total, a);
    }
    const std::vector<Prefix>& prefixes;
  };

  std::vector<int64_t> BestFirst() const {
    std::vector<int64_t> order = beam_;
    std::ranges::sort(order, IsBetter{prefixes_});
    return order;
  }

  bool Qualifies(double total) const {
    return total > (std::ssize(beam_) < width_ ? kLogOfZero : prefixes_[beam_.front()].now.total);
  }

  void Inherit(Prefix& prefix) const {
    if (prefix.parent == kNone || !prefixes_[prefix.parent].IsInBeam()) return;
    prefix.now.label =
        AddInLogs(prefix.now.label, prefixes_[prefix.parent].OddsOfAdding(prefix.label));
  }

  static void Keep(Prefix& prefix, const std::vector<double>& row) {
    Odds& now = prefix.now;
    if (prefix.parent != kNone) now.label += row[prefix.label];
    now.blank = prefix.before.total + row.back();
    now.total = AddInLogs(now.blank, now.label);
  }

  void Extend(int64_t parent, const std::vector<double>& row) {
    for (int64_t at = prefixes_[parent].first_child; at != kNone; at = prefixes_[at].next_sibling) {
      child_by_label_[prefixes_[at].label] = at;
    }
    for (int64_t label = 0; label < std::ssize(child_by_label_); ++label) {
      int64_t child = std::exchange(child_by_label_[label], kNone);
      if (row[label] == kLogOfZero || (child != kNone && prefixes_[child].IsInBeam())) continue;
      const double odds = row[label] + prefixes_[parent].OddsOfAdding(label);
      if (!Qualifies(odds)) {
        // One that was dropped during this step is not extended either.
        if (child != kNone) prefixes_[child].before = {};
        continue;
      }
      if (child == kNone) {
        child = std::ssize(prefixes_);
        prefixes_.push_back(
            {parent, label, kNone, std::exchange(prefixes_[parent].first_child, child)});
      }
      Admit(child, odds);
    }
  }

  void Admit(int64_t prefix, double odds) {
    if (std::ssize(beam_) == width_) {
      std::ranges::pop_heap(beam_, IsBetter{prefixes_});
      prefixes_[beam_.back()].now = {};
      beam_.pop_back();
    }
    prefixes_[prefix].now = {.label = odds, .total = odds};
    beam_.push_back(prefix);
    std::ranges::push_heap(beam_, IsBetter{prefixes_});
  }

  const int64_t width_;
  std::vector<Prefix> prefixes_;
  std::vector<int64_t> beam_ = {kRoot};  // A heap, with the worst at the front.
  std::vector<int64_t> child_by_label_;
};

void DecodeByBeam(KernelContext& c) {
  const int64_t width = c.attr<int64_t>("beam_width");
  Check(PathsOf(c) <= width, "top_paths is {}, but beam_width only {}", PathsOf(c), width);
  DecodeEach(c, 32 + std::min<int64_t>(width, 1024), [&](int64_t sequence, int64_t steps) {
    BeamSearch search(c.shape(0)[2], width);
    std::vector<double> row;
    for (int64_t t = 0; t < steps; ++t) {
      if (c.frame().cancellation) c.frame().cancellation->Check();
      ReadCtcStep(c.input(0), t, sequence, row);
      NormalizeInLogs(row);
      Check(std::ranges::none_of(row, [](double value) { return std::isnan(value); }),
            "the logits of step {} of sequence {} have no softmax: they hold NaN or infinity", t,
            sequence);
      search.Step(row);
    }
    return search.Best(PathsOf(c), c.attr<bool>("merge_repeated"));
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(CtcDecoders) {
  ops.Add(
         "CTCGreedyDecoder(inputs: T, sequence_length: int32) -> (decoded_indices: int64,"
         " decoded_values: int64, decoded_shape: int64, log_probability: T)"
         " [merge_repeated: bool = false, blank_index: int = -1, T: floating = float32]")
      .Shape(DecoderShape)
      .Kernel(DecodeGreedily)
      .NotDifferentiable();
  ops.Add(
         "CTCBeamSearchDecoder(inputs: T, sequence_length: int32) ->"
         " (decoded_indices: top_paths*int64, decoded_values: top_paths*int64,"
         " decoded_shape: top_paths*int64, log_probability: T) [beam_width: int >= 1,"
         " top_paths: int >= 1, merge_repeated: bool = true, T: floating = float32]")
      .Shape(DecoderShape)
      .Kernel(DecodeByBeam)
      .NotDifferentiable();
}

}  // namespace capstan
