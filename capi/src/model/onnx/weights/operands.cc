#include "model/onnx/weights/operands.h"

#include <algorithm>
#include <unordered_map>

namespace capstan::onnx {
namespace {

// The letters of Slot, and the ops that have them.
constexpr std::pair<std::string_view, std::string_view> kSlotsOfOps[] = {
    {"mc",
     "Cast CenterCropPad DepthToSpace DequantizeLinear Dropout DynamicQuantizeLinear Expand "
     "Flatten Identity Optional OptionalGetElement Pad QuantizeLinear Reshape Resize Slice "
     "SpaceToDepth Split SplitToSequence Squeeze Tile Transpose Trilu Unsqueeze Upsample "
     "ConcatFromSequence"},
    {"m-", "CastLike"},
    {"mi", "Compress Gather GatherElements GatherND ReverseSequence SequenceAt"},
    {"j", "Concat SequenceConstruct"},
    {"jji", "SequenceInsert"},
    {"jij", "Scatter ScatterElements ScatterND"},
    {"ij", "Where"},
    {"+", "Add Mean Sum"},
    {"+/", "Sub"},
    {"*", "Mul"},
    {"*/", "Div"},
    {"f", "Einsum MatMul FusedMatMul"},
    {"ffw", "Gemm FusedGemm"},
    {"xw",
     "Conv ConvTranspose NhwcConv GroupNormalization GroupNorm InstanceNormalization "
     "LayerNormalization PRelu RMSNormalization SimplifiedLayerNormalization BiasGelu FastGelu"},
    {"xwwx", "FusedConv"},
    {"xwxwx", "DeformConv"},
    {"xxw", "SkipLayerNormalization SkipSimplifiedLayerNormalization"},
    {"iiwwwwwi", "EmbedLayerNormalization"},
    {"xwws", "BatchNormalization"},
    {"xwwwi00w", "GRU LSTM RNN"},
    {"xxx+0", "Attention"},
    {"xwwcx", "com.microsoft.Attention"},
    {"xxxwcx", "MultiHeadAttention"},
    {"xrri", "RotaryEmbedding"},
    {"xir", "com.microsoft.RotaryEmbedding"},
    {"xxxxxiirri+w", "GroupQueryAttention"},
    {"xccciw", "MatMulNBits"},
    {"xcccw", "DynamicQuantizeMatMul"},
    {"xcccccw", "MatMulIntegerToFloat"},
    {"xccwi00wc", "DynamicQuantizeLSTM"},
    {"cic", "GatherBlockQuantized"},
    {"x", "GridSample"},
    {"b", "Max Min"},
    {"a", "Cos Sin"},
    {"e", "LogSoftmax Softmax"},
    {"i", "ArgMax ArgMin Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual NonZero"},
    {"iic", "NonMaxSuppression"},
    {"ic", "OneHot"},
    {"c", "Range"},
    {"-", "ConstantOfShape EyeLike RandomNormalLike RandomUniformLike Shape Size"},
};

const std::unordered_map<std::string_view, std::string_view>& SlotsByOp() {
  static const auto* const by_op = [] {
    auto* table = new std::unordered_map<std::string_view, std::string_view>;
    for (auto [letters, ops] : kSlotsOfOps) {
      while (!ops.empty()) {
        const std::string_view op = ops.substr(0, ops.find(' '));
        table->emplace(op, letters);
        ops.remove_prefix(std::min(op.size() + 1, ops.size()));
      }
    }
    return table;
  }();
  return *by_op;
}

}  // namespace

Slots::Slots(const Node& node) {
  const auto& by_op = SlotsByOp();
  auto found = node.domain.empty() ? by_op.end() : by_op.find(node.domain + "." + node.op);
  if (found == by_op.end()) found = by_op.find(node.op);
  if (found != by_op.end()) {
    letters_ = found->second;
  } else if (node.op.starts_with("QLinear") || node.op == "QGemm") {
    letters_ = "i";
  } else {
    // Every other op of ONNX's own has one operand, and then settings.
    letters_ = node.domain.empty() ? "xc" : "x";
  }
}

}  // namespace capstan::onnx
