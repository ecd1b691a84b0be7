#include "cpu/attention/attention.h"

#include "cpu/gemm/bfloat16/rounding.h"
#include "ops/fused/attention_steps.h"
#include "ops/fused/fused_op.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

constexpr int kQuery = 0;
constexpr int kKey = 1;
constexpr int kValue = 2;
constexpr int kScale = 3;

bool IsTimeFirst(const Op& op, AttrName layout) { return op.attr<std::string>(layout) == "BTHF"; }

// The inputs after the scale, each of which is told by its dtype, and may be absent.
struct AttentionOptions {
  explicit AttentionOptions(TensorSpan inputs) {
    for (const Tensor& input : inputs.subspan(kScale + 1)) {
      Tensor* option = input.dtype() == inputs[kQuery].dtype() ? &bias : nullptr;
      if (input.dtype() == DType::kBool) option = &mask;
      if (input.dtype() == DType::kInt32) option = &first_position;
      if (input.dtype() == DType::kInt64) option = &seed;
      Check(option != nullptr && !*option, "an option is repeated or has no meaning: {}", input);
      *option = input;
    }
  }

  Tensor bias;
  Tensor mask;
  Tensor first_position;
  Tensor seed;
};

Tensor DroppedOut(const Tensor& weights, const Tensor& seed, float rate) {
  const Tensor draws =
      Call<"StatelessRandomUniform">({ShapeOf(weights), seed}, {{"dtype", DType::kFloat32}});
  const Tensor kept = Call<"GreaterEqual">({draws, ScalarLike(rate, draws)});
  return weights * Select(kept, ScalarLike(1 / (1.0 - rate), weights), ScalarLike(0, weights));
}

Tensors AttentionBody(const Op& op, TensorSpan inputs) {
  const auto heads_first = [&](const Tensor& x, AttrName layout) {
    return IsTimeFirst(op, layout) ? SwapTimeAndHeads(x) : x;
  };
  const AttentionOptions options(inputs);
  const Tensor query = heads_first(inputs[kQuery], "query_layout");
  const Tensor key = heads_first(inputs[kKey], "key_layout");
  Tensor visible = options.mask;
  if (options.first_position) {
    visible =
        BothMasks(visible, CausalMask(options.first_position, DimOf(query, 2), DimOf(key, 2)));
  }
  const float hidden = op.attr<float>("hidden");
  const bool replaces = visible && op.attr<bool>("replaces_hidden");
  Tensor scores = Penalized(AttentionScores(query, key, inputs[kScale]), options.bias,
                            replaces ? Tensor() : visible, hidden);
  if (replaces) scores = Select(visible, scores, ScalarLike(hidden, scores));

  Tensor weights = Call<"Softmax">({scores});
  if (op.attr<bool>("zeroes_nan")) {
    weights = Select(Call<"IsNan">({weights}), ScalarLike(0, weights), weights);
  }
  if (visible && op.attr<bool>("zeroes_hidden")) weights = weights * Cast(visible, weights.dtype());
  if (options.seed) weights = DroppedOut(weights, options.seed, op.attr<float>("dropout"));
  return {heads_first(MixValues(weights, heads_first(inputs[kValue], "value_layout")),
                      "output_layout")};
}

// To or from [batch, head, time, feature].
Shape Reordered(const Shape& shape, const Op& op, AttrName layout) {
  return IsTimeFirst(op, layout) ? Shape{shape[0], shape[2], shape[1], shape[3]} : shape;
}

void AttentionShape(ShapeContext& c) {
  const Shape query = Reordered(c.WithRank(kQuery, 4), c.op(), "query_layout");
  const Shape key = Reordered(c.WithRank(kKey, 4), c.op(), "key_layout");
  const Shape value = Reordered(c.WithRank(kValue, 4), c.op(), "value_layout");
  c.WithRank(kScale, 0);
  const auto serves_batch = [&](const Shape& x) { return x[0] == 1 || DimsAgree(x[0], query[0]); };
  Check(serves_batch(key) && serves_batch(value) && DimsAgree(query[3], key[3]) &&
            DimsAgree(key[1], value[1]) && DimsAgree(key[2], value[2]),
        "as [batch, head, time, feature], the query {}, the key {} and the value {} do not fit",
        query, key, value);
  Check(query[1] < 0 || key[1] < 0 || query[1] == key[1] || (key[1] > 0 && query[1] % key[1] == 0),
        "{} query heads cannot share {} key heads", query[1], key[1]);

  const AttentionOptions options(c.inputs());
  const Shape scores = {query[0], query[1], query[2], MergeDims(key[2], value[2])};
  for (const Tensor* mask : {&options.bias, &options.mask}) {
    if (!*mask || mask->rank() < 0) continue;
    const std::optional<Shape> joint = Broadcast(mask->shape(), scores);
    Check(joint && joint->IsCompatibleWith(scores), "the mask {} does not broadcast to {}", *mask,
          scores);
  }
  Check(!options.first_position || options.first_position.shape().IsCompatibleWith({}),
        "the first query's position must be a scalar");
  Check(!options.seed || options.seed.shape().IsCompatibleWith({2}), "the seed must be a pair");
  const float rate = c.attr<float>("dropout");
  Check(rate >= 0 && rate < 1, "dropout must be in [0, 1), got {}", rate);
  c.SetShape(0, Reordered({query[0], query[1], query[2], value[3]}, c.op(), "output_layout"));
}

// `x` broadcasts to rank 4.
template <typename T>
cpu::HeadArray<T> HeadArrayOf(const Tensor& x, bool is_time_first = false) {
  if (!x) return {};
  const Dims dims = Shape(Dims(4 - x.rank(), 1)).Concat(x.shape()).dims();
  const Dims strides = StridesOf(dims);
  const auto stride = [&](int axis) { return dims[axis] == 1 ? 0 : strides[axis]; };
  return {x.data<std::remove_const_t<T>>(), stride(0), stride(is_time_first ? 2 : 1),
          stride(is_time_first ? 1 : 2), dims[3] > 1};
}

std::optional<cpu::Attention> AttentionOf(const Op& op, TensorSpan inputs) {
  const auto is_empty = [](const Tensor& x) { return x.size() == 0; };
  if (inputs[kQuery].dtype() != DType::kFloat32 || std::ranges::any_of(inputs, is_empty)) return {};
  const Shape query = Reordered(inputs[kQuery].shape(), op, "query_layout");
  const Shape value = Reordered(inputs[kValue].shape(), op, "value_layout");
  const AttentionOptions options(inputs);
  cpu::Attention attention = {
      .batch = query[0],
      .heads = query[1],
      .key_heads = value[1],
      .queries = query[2],
      .keys = value[2],
      .width = query[3],
      .value_width = value[3],
      .query = HeadArrayOf<const float>(inputs[kQuery], IsTimeFirst(op, "query_layout")),
      .key = HeadArrayOf<const float>(inputs[kKey], IsTimeFirst(op, "key_layout")),
      .value = HeadArrayOf<const float>(inputs[kValue], IsTimeFirst(op, "value_layout")),
      .scale = *inputs[kScale].data<float>(),
      .bias = HeadArrayOf<const float>(options.bias),
      .mask = HeadArrayOf<const bool>(options.mask),
      .hidden = op.attr<float>("hidden"),
      .replaces_hidden = op.attr<bool>("replaces_hidden"),
      .zeroes_hidden = op.attr<bool>("zeroes_hidden"),
      .zeroes_nan = op.attr<bool>("zeroes_nan")};
  if (options.first_position) attention.first_position = options.first_position.ToInt();
  if (options.seed) {
    const Dims pair = options.seed.ToInts();
    attention.draws = cpu::ScrambleSeeds(pair[0], pair[1]);
    attention.dropout = op.attr<float>("dropout");
  }
  return attention;
}

// The workspace has each query's statistics, and after these floats whether the scores were
// rounded.
int64_t StatisticsSize(const cpu::Attention& a) { return 2 * a.batch * a.heads * a.queries; }

bool AttentionForward(FusedForward& f) {
  const std::optional<cpu::Attention> a = AttentionOf(f.c.op(), f.c.inputs());
  if (!a) return false;
  float* const statistics = f.Workspace(StatisticsSize(*a) + 1);
  if (statistics != nullptr) statistics[StatisticsSize(*a)] = cpu::MayRoundFactors() ? 1 : 0;
  return cpu::Attend(*a,
                     HeadArrayOf<float>(f.c.Allocate(0), IsTimeFirst(f.c.op(), "output_layout")),
                     reinterpret_cast<cpu::SoftmaxStatistics*>(statistics));
}

bool AttentionBackward(FusedBackward& b) {
  const std::optional<cpu::Attention> a = AttentionOf(b.op, b.inputs);
  const auto is_shared = [&](int i) { return b.needs(i) && b.inputs[i].dim(0) != a->batch; };
  if (!a || b.needs(kScale) || is_shared(kKey) || is_shared(kValue)) return false;
  const auto wanted = [&](int i, AttrName layout) {
    return HeadArrayOf<float>(b.needs(i) ? b.Allocate(i) : Tensor(), IsTimeFirst(b.op, layout));
  };
  int bias = kScale + 1;
  while (bias < std::ssize(b.inputs) && b.inputs[bias].dtype() != DType::kFloat32) ++bias;
  const Tensor of_biases =
      b.needs(bias) ? Tensor::Allocate(DType::kFloat32, {a->batch, a->heads, a->queries, a->keys})
                    : Tensor();
  const bool is_time_first = IsTimeFirst(b.op, "output_layout");
  const cpu::AttentionGradients gradients = {
      HeadArrayOf<const float>(b.outputs[0], is_time_first),
      reinterpret_cast<const cpu::SoftmaxStatistics*>(b.workspace),
      HeadArrayOf<const float>(b.grads[0], is_time_first),
      wanted(kQuery, "query_layout"),
      wanted(kKey, "key_layout"),
      wanted(kValue, "value_layout"),
      HeadArrayOf<float>(of_biases)};
  // Scores that were computed again in another way would not fit their statistics.
  const cpu::FactorRounding rounding(b.workspace[StatisticsSize(*a)] != 0);
  if (!cpu::AttendBackward(*a, gradients)) return false;
  if (of_biases) {
    const FrameScope unrecorded(EmptyFrame());
    b.gradients[bias] = SumLike(of_biases, b.inputs[bias]);
  }
  return true;
}

}  // namespace

// nn/composites/attention.h describes the options.
CAPSTAN_OP_FAMILY(FusedAttention) {
  AddFused(ops,
           "_Attention(query: T, key: T, value: T, scale: T, options: Toptions) -> (output: T) "
           "[T: floating, Toptions: list(type) >= 0, query_layout: BHTF|BTHF = 'BHTF', "
           "key_layout: BHTF|BTHF = 'BHTF', value_layout: BHTF|BTHF = 'BHTF', "
           "output_layout: BHTF|BTHF = 'BHTF', hidden: float = -1e9, "
           "replaces_hidden: bool = false, zeroes_hidden: bool = false, zeroes_nan: bool = false, "
           "dropout: float = 0]",
           {AttentionBody, AttentionShape, AttentionForward, AttentionBackward, true});
}

}  // namespace capstan
