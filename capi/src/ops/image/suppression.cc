// Non-maximum suppression: picks boxes by falling score, and drops or demotes those that overlap.

#include <cmath>
#include <queue>

#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

// The inputs. Earlier versions lack the later ones.
enum : uint8_t { kBoxes, kScores, kMaxOutputSize, kIouThreshold, kScoreThreshold, kSigma };

// A box is any two opposite corners.
float IntersectionOverUnion(const float* a, const float* b) {
  float area_a = 1;
  float area_b = 1;
  float shared = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
  }
  return area_a <= 0 || area_b <= 0 ? 0 : shared / (area_a + area_b - shared);
}

struct Candidate {
  float score;
  int32_t box;
  size_t compared = 0;  // With this many of the chosen boxes.

  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && box > other.box);
  }
};

std::vector<Candidate> Choose(const KernelContext& c) {
  const auto setting = [&](int i, float absent) {
    return i < c.num_inputs() ? *Converted(c.input(i), DType::kFloat32).data<float>() : absent;
  };
  const float most_overlap = setting(kIouThreshold, 0);
  const float least_score = setting(kScoreThreshold, -HUGE_VALF);
  const float sigma = setting(kSigma, 0);
  Check(most_overlap >= 0 && most_overlap <= 1, "iou_threshold must be in [0, 1], got {}",
        most_overlap);
  Check(sigma >= 0, "soft_nms_sigma must not be negative, got {}", sigma);

  const Tensor boxes = Converted(c.input(kBoxes), DType::kFloat32);
  const Tensor scores = Converted(c.input(kScores), DType::kFloat32);
  const auto corners = [&](const Candidate& of) { return boxes.data<float>() + 4L * of.box; };
  std::priority_queue<Candidate> waiting;
  for (int32_t i = 0; i < scores.size(); ++i) {
    if (scores.data<float>()[i] > least_score) waiting.push({scores.data<float>()[i], i});
  }
  std::vector<Candidate> chosen;
  const int64_t wanted = c.input(kMaxOutputSize).ToInt();
  while (std::ssize(chosen) < wanted && !waiting.empty()) {
    Candidate next = waiting.top();
    waiting.pop();
    const float score = next.score;
    for (size_t i = chosen.size(); i > next.compared && next.score > least_score; --i) {
      const float overlap = IntersectionOverUnion(corners(next), corners(chosen[i - 1]));
      if (sigma > 0) {
        next.score *= std::exp(-0.5F / sigma * overlap * overlap);
      } else if (overlap > most_overlap) {
        next.score = least_score;
      }
    }
    next.compared = chosen.size();
    if (next.score == score) {
      chosen.push_back(next);
    } else if (next.score > least_score) {
      waiting.push(next);
    }
  }
  return chosen;
}

bool Pads(const ShapeContext& c) {
  return c.num_outputs() > 1 && c.attr<bool>("pad_to_max_output_size");
}

void InferShape(ShapeContext& c) {
  ExpectShape(c, kBoxes, {kUnknownDim, 4});
  ExpectShape(c, kScores, {c.shape(kBoxes)[0]});
  Check(c.shape(kBoxes)[0] <= INT32_MAX, "indices into {} do not fit int32", c.input(kBoxes));
  for (int i = kMaxOutputSize; i < c.num_inputs(); ++i) c.WithRank(i, 0);
  const std::optional<int64_t> wanted = c.KnownInt(kMaxOutputSize);
  Check(wanted.value_or(0) >= 0, "max_output_size must not be negative, got {}",
        wanted.value_or(0));
  for (int i = 0; i < c.num_outputs(); ++i) {
    c.SetShape(i, {Pads(c) ? wanted.value_or(kUnknownDim) : kUnknownDim});
  }
  if (c.num_outputs() > 1) c.SetShape(c.num_outputs() - 1, Shape());
}

void Suppress(KernelContext& c) {
  const std::vector<Candidate> chosen = Choose(c);
  const Shape shape = Pads(c) ? c.output_shape(0) : Shape{std::ssize(chosen)};
  const Tensor indices = Tensor::Zeros(DType::kInt32, shape);
  const Tensor scores = Tensor::Zeros(DType::kFloat32, shape);
  for (size_t i = 0; i < chosen.size(); ++i) {
    indices.data<int32_t>()[i] = chosen[i].box;
    scores.data<float>()[i] = chosen[i].score;
  }
  c.SetOutput(0, indices);
  if (c.num_outputs() == 3) c.SetOutput(1, Converted(scores, c.output_dtype(1)));
  if (c.num_outputs() > 1) {
    c.SetOutput(c.num_outputs() - 1, Tensor::Of(static_cast<int32_t>(chosen.size())));
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Suppression) {
  const auto add = [&](int version, const std::string& rest) {
    return ops
        .Add(fmt::format("NonMaxSuppressionV{}(boxes: T, scores: T, max_output_size: int32, {}",
                         version, rest))
        .Shape(InferShape)
        .Kernel(Suppress);
  };
  const std::string thresholds = "iou_threshold: T_threshold, score_threshold: T_threshold) -> ";
  const std::string types = "[T: floating = float32, T_threshold: floating = float32";
  const std::string pads = ", pad_to_max_output_size: bool = false]";
  add(2, "iou_threshold: T_threshold) -> (selected_indices: int32) " + types + "]");
  add(3, thresholds + "(selected_indices: int32) " + types + "]");
  add(4, thresholds + "(selected_indices: int32, valid_outputs: int32) " + types + pads);
  add(5,
      "iou_threshold: T, score_threshold: T, soft_nms_sigma: T) -> (selected_indices: int32,"
      " selected_scores: T, valid_outputs: int32) [T: floating = float32" +
          pads)
      .LacksGradient();
}

}  // namespace capstan
