#include "layers/models.h"
#include "runtime/call.h"
#include "runtime/masks.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

// From the next steps and the cache, to the output and the longer cache.
Program DecoderOf(const Ref<nn::Layer>& layer) {
  return [layer](const Tensors& in) {
    Tensors inputs = {in[0]};
    inputs.resize(layer->name() == "TransformerBlock" ? 2 : 4);
    inputs.append(TensorSpan(in).subspan(1));
    return layer->Call(inputs, false);
  };
}

// A prompt of three steps, two more at once, and then one at a time.
Tensor DecodedInPieces(const Program& decode, const Tensor& x, const Tensor& empty,
                       const Tensor& mask = {}) {
  Tensors pieces;
  Tensors cache = {empty, empty};
  for (const auto& [begin, end] : {std::pair{0, 3}, {3, 5}, {5, 6}, {6, 7}}) {
    const Tensor steps =
        WithMask(StepsOf(x, begin, end), mask && begin == 0 ? StepsOf(mask, 0, end) : Tensor());
    const Tensors outputs = decode({steps, cache[0], cache[1]});
    pieces.push_back(outputs[0]);
    cache = {outputs[1], outputs[2]};
  }
  pieces.push_back(Int(1));
  return Call<"ConcatV2">(pieces);
}

}  // namespace

TEST_CASE("decoding from a cache gives what the whole pass does") {
  const std::string call =
      GENERATE("MultiHeadAttention(head_count=2, head_size=4, causal=true)",
               "GroupedQueryAttention(head_count=4, key_head_count=2, head_size=4, causal=true, "
               "rotary_base=20)",
               "TransformerBlock(head_count=4, key_head_count=2, hidden_units=5, causal=true, "
               "rotary_base=20, gated=true, rms_norm=true)");
  CAPTURE(call);
  const Tensor x = Random({2, 7, 16}, 1);
  const Ref<nn::Layer> layer = WithRandomWeights(LayerOf({call}), {x});
  const Tensors whole = layer->Call(Tensors{x}, false);
  REQUIRE(whole.size() == 1);
  const Program decode = DecoderOf(layer);
  CHECK(Difference(DecodedInPieces(decode, x, {}), whole[0]) < 1e-4);

  const Tensor empty = Tensor::Zeros(DType::kFloat32, {2, 0, 2, 4});
  const TensorType cache = {DType::kFloat32, {-1, -1, 2, 4}};
  const std::vector<TensorType> signature = {{DType::kFloat32, {-1, -1, 16}}, cache, cache};
  for (const Program& program :
       {Traced(decode, signature), Reloaded(decode, signature, *layer, "saved"),
        Reloaded(decode, signature, *layer, "model.onnx")}) {
    CHECK(Difference(DecodedInPieces(program, x, empty), whole[0]) < 1e-4);
  }

  // Prompts of different lengths are padded at the start.
  const Tensor mask = Make({2, 7}, {0, 0, 1, 1, 1, 1, 1, 0, 0, 1, 1, 1, 1, 1}, DType::kBool);
  CHECK(Difference(StepsOf(DecodedInPieces(decode, x, {}, mask), 2, 7),
                   layer->Call(Tensors{StepsOf(x, 2, 7)}, false)[0]) < 2e-4);
}

TEST_CASE("a cache that cannot be right is refused") {
  const Tensor x = Random({1, 2, 4}, 1);
  const Tensor past = Random({1, 3, 2, 2}, 2);
  const std::string call = "MultiHeadAttention(head_count=2, head_size=2";
  CHECK_THROWS_WITH(DecoderOf(LayerOf({call + ")"}))({x, past, past}),
                    ContainsSubstring("only a causal layer can decode"));
  const Program decode = DecoderOf(LayerOf({call + ", causal=true)"}));
  CHECK_THROWS_WITH(decode({x, past, Tensor()}), ContainsSubstring("both the keys and the values"));
  CHECK_THROWS_WITH(decode({x, past, StepsOf(past, 0, 2)}), ContainsSubstring("equally long"));
}

TEST_CASE("rotary positions may be given, for all sequences or for each") {
  const Ref<nn::Layer> rotary = LayerOf({"RotaryEmbedding()"});
  const Tensor x = Random({1, 5, 4}, 1);
  const Tensor last = StepsOf(x, 3, 5);
  const Tensor wanted = StepsOf(rotary->Call(Tensors{x}, false)[0], 3, 5);
  for (const Shape& shape : {Shape{2}, Shape{1, 2}}) {
    const Tensor positions = Make(shape, {3, 4}, DType::kInt64);
    CHECK(Difference(rotary->Call(Tensors{last, positions}, false)[0], wanted) < 1e-6);
  }
  CHECK_THROWS_WITH(rotary->Call(Tensors{x, Ints({1})}, false),
                    ContainsSubstring("integers [time] or [batch, time]"));
}

}  // namespace capstan::testing
