// Non-maximum suppression: picks boxes by falling score, and drops or demotes those that overlap.

#include <algorithm>
#include <cmath>
#include <queue>
#include <vector>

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
    // std::minmax would branch, and unpredictably.
    const float a_low = std::min(a[axis], a[axis + 2]);
    const float a_high = std::max(a[axis], a[axis + 2]);
    const float b_low = std::min(b[axis], b[axis + 2]);
    const float b_high = std::max(b[axis], b[axis + 2]);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
    const float low = std::max(a_low, b_low);
    shared *= std::max(std::min(a_high, b_high), low) - low;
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

struct Limits {
  int64_t most_boxes;
  float most_overlap;
  float least_score;
  float sigma = 0;  // If positive, boxes that overlap are demoted and not dropped.
};

// Box i has the score scores[i * stride].
template <typename Overlap>
std::vector<Candidate> Choose(const float* scores, int64_t count, int64_t stride,
                              const Limits& limits, const Overlap& overlap_of) {
  std::vector<Candidate> eligible;
  for (int32_t i = 0; i < count; ++i) {
    if (scores[i * stride] > limits.least_score) eligible.push_back({scores[i * stride], i});
  }
  std::priority_queue<Candidate> waiting({}, std::move(eligible));
  std::vector<Candidate> chosen;
  while (std::ssize(chosen) < limits.most_boxes && !waiting.empty()) {
    Candidate next = waiting.top();
    waiting.pop();
    const float score = next.score;
    for (size_t i = chosen.size(); i > next.compared && next.score > limits.least_score; --i) {
      const float overlap = overlap_of(next.box, chosen[i - 1].box);
      if (limits.sigma > 0) {
        next.score *= std::exp(-0.5F / limits.sigma * overlap * overlap);
      } else if (overlap > limits.most_overlap) {
        next.score = limits.least_score;
      }
    }
    next.compared = chosen.size();
    if (next.score == score) {
      chosen.push_back(next);
    } else if (next.score > limits.least_score) {
      waiting.push(next);
    }
  }
  return chosen;
}

// Boxes that lie `stride` numbers apart.
struct Corners {
  const float* first;
  int64_t stride;

  const float* operator[](int64_t box) const { return first + box * stride; }
  float operator()(int64_t a, int64_t b) const {
    return IntersectionOverUnion((*this)[a], (*this)[b]);
  }
};

float FloatInput(const KernelContext& c, int i, float absent = 0) {
  return i < c.num_inputs() ? *Converted(c.input(i), DType::kFloat32).data<float>() : absent;
}

float CheckedOverlap(float threshold) {
  Check(threshold >= 0 && threshold <= 1, "iou_threshold must be in [0, 1], got {}", threshold);
  return threshold;
}

bool TakesOverlaps(const ShapeContext& c) { return c.input_name(0) == "overlaps"; }

std::vector<Candidate> ChooseBoxes(const KernelContext& c) {
  const bool is_first_version = c.num_inputs() == kIouThreshold;
  const Limits limits = {
      c.input(kMaxOutputSize).ToInt(),
      is_first_version ? c.attr<float>("iou_threshold") : FloatInput(c, kIouThreshold),
      FloatInput(c, kScoreThreshold, -HUGE_VALF), FloatInput(c, kSigma)};
  const Tensor boxes = Converted(c.input(kBoxes), DType::kFloat32);
  const Tensor scores = Converted(c.input(kScores), DType::kFloat32);
  const int64_t count = scores.size();
  if (TakesOverlaps(c)) {
    return Choose(scores.data<float>(), count, 1, limits,
                  [&](int64_t a, int64_t b) { return boxes.data<float>()[a * count + b]; });
  }
  CheckedOverlap(limits.most_overlap);
  Check(limits.sigma >= 0, "soft_nms_sigma must not be negative, got {}", limits.sigma);
  return Choose(scores.data<float>(), count, 1, limits, Corners{boxes.data<float>(), 4});
}

bool Pads(const ShapeContext& c) {
  return c.num_outputs() > 1 && c.attr<bool>("pad_to_max_output_size");
}

void InferSuppressionShape(ShapeContext& c) {
  ExpectShape(c, kBoxes, {kUnknownDim, TakesOverlaps(c) ? c.WithRank(kBoxes, 2)[0] : 4});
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
  const std::vector<Candidate> chosen = ChooseBoxes(c);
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

// The inputs of the combined op that follow the boxes and the scores.
enum : uint8_t { kMaxPerClass = 2, kMaxTotal, kCombinedIou, kCombinedScore };

void CombinedShape(ShapeContext& c) {
  ExpectShape(c, kBoxes, {kUnknownDim, kUnknownDim, kUnknownDim, 4});
  const Shape& boxes = c.shape(kBoxes);
  ExpectShape(c, kScores, {boxes[0], boxes[1], boxes[2] == 1 ? kUnknownDim : boxes[2]});
  Check(boxes[1] <= INT32_MAX, "indices into {} do not fit int32", c.input(kBoxes));
  const auto size = [&](int i) {
    const std::optional<int64_t> most = c.KnownInt(i);
    Check(most.value_or(1) > 0, "{} must be positive, got {}", c.input_name(i), most.value_or(1));
    return most.value_or(kUnknownDim);
  };
  for (int i = kMaxPerClass; i < c.num_inputs(); ++i) c.WithRank(i, 0);
  const int64_t per_class = size(kMaxPerClass);
  const int64_t classes = c.shape(kScores)[2];
  int64_t total = size(kMaxTotal);
  if (c.attr<bool>("pad_per_class")) {
    const bool is_known = per_class >= 0 && classes >= 0;
    total = is_known ? std::min(total, CheckedMultiply(per_class, classes)) : kUnknownDim;
  }
  const int64_t batch = MergeDims(boxes[0], c.shape(kScores)[0]);
  c.SetShape(0, {batch, total, 4});
  c.SetShape(1, {batch, total});
  c.SetShape(2, {batch, total});
  c.SetShape(3, {batch});
}

struct Detection {
  float score;
  int64_t label;
  const float* corners;
};

// By falling score, then by class and by box.
std::vector<Detection> Detect(const KernelContext& c, int64_t image, const Limits& limits) {
  const Tensor& boxes = c.input(kBoxes);
  const int64_t count = boxes.dim(1);
  const int64_t classes = c.input(kScores).dim(2);
  const int64_t stride = 4 * boxes.dim(2);
  const float* const scores = c.input(kScores).data<float>() + image * count * classes;
  std::vector<std::vector<Detection>> by_class(classes);
  cpu::ParallelFor(classes, 8 * count, [&](int64_t begin, int64_t end) {
    for (int64_t label = begin; label < end; ++label) {
      const int64_t own = boxes.dim(2) == 1 ? 0 : 4 * label;
      const Corners corners = {boxes.data<float>() + image * count * stride + own, stride};
      for (const Candidate& chosen : Choose(scores + label, count, classes, limits, corners)) {
        by_class[label].push_back({chosen.score, label, corners[chosen.box]});
      }
    }
  });
  std::vector<Detection> all;
  for (const auto& some : by_class) all.insert(all.end(), some.begin(), some.end());
  std::ranges::sort(all, [](const Detection& a, const Detection& b) {
    if (a.score != b.score) return a.score > b.score;
    return a.label != b.label ? a.label < b.label : a.corners < b.corners;
  });
  return all;
}

void SuppressByClass(KernelContext& c) {
  const int64_t total = c.output_shape(0)[1];
  const Limits limits = {std::min(c.input(kMaxPerClass).ToInt(), total),
                         CheckedOverlap(FloatInput(c, kCombinedIou)),
                         FloatInput(c, kCombinedScore)};
  for (int i = 0; i < c.num_outputs(); ++i) c.AllocateZeros(i);
  if (c.input(kScores).size() == 0) return;
  const bool clips = c.attr<bool>("clip_boxes");
  for (int64_t image = 0; image < c.shape(kBoxes)[0]; ++image) {
    const std::vector<Detection> found = Detect(c, image, limits);
    const int64_t kept = std::min<int64_t>(std::ssize(found), total);
    for (int64_t i = 0, at = image * total; i < kept; ++i, ++at) {
      for (int j = 0; j < 4; ++j) {
        const float edge = found[i].corners[j];
        c.output(0).data<float>()[4 * at + j] = clips ? std::clamp(edge, 0.0F, 1.0F) : edge;
      }
      c.output(1).data<float>()[at] = found[i].score;
      c.output(2).data<float>()[at] = static_cast<float>(found[i].label);
    }
    c.output(3).data<int32_t>()[image] = static_cast<int32_t>(kept);
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Suppression) {
  const auto add = [&](int version, const std::string& rest) {
    return ops
        .Add(fmt::format("NonMaxSuppressionV{}(boxes: T, scores: T, max_output_size: int32, {}",
                         version, rest))
        .Shape(InferSuppressionShape)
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
  for (const char* signature :
       {"NonMaxSuppression(boxes: float32, scores: float32, max_output_size: int32) ->"
        " (selected_indices: int32) [iou_threshold: float = 0.5]",
        "NonMaxSuppressionWithOverlaps(overlaps: float32, scores: float32, max_output_size: int32,"
        " overlap_threshold: float32, score_threshold: float32) -> (selected_indices: int32)"}) {
    ops.Add(signature).Shape(InferSuppressionShape).Kernel(Suppress).NotDifferentiable();
  }
  ops.Add(
         "CombinedNonMaxSuppression(boxes: float32, scores: float32,"
         " max_output_size_per_class: int32, max_total_size: int32, iou_threshold: float32,"
         " score_threshold: float32) -> (nmsed_boxes: float32, nmsed_scores: float32,"
         " nmsed_classes: float32, valid_detections: int32)"
         " [pad_per_class: bool = false, clip_boxes: bool = true]")
      .Shape(CombinedShape)
      .Kernel(SuppressByClass)
      .LacksGradient();
}

}  // namespace capstan
