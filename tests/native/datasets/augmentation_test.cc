#include <set>

#include "graph/traced_function.h"
#include "nn/layers/built_in.h"
#include "nn/random_state.h"
#include "ops/random/streams.h"
#include "reading.h"

namespace capstan::testing {
namespace {

Tensor Through(const char* kind, const char* arguments, const Tensor& x, bool training = true) {
  return nn::NewLayer(kind, arguments)->Call(Tensors{x}, training)[0];
}

// The different things that 200 copies of an image become.
std::set<Numbers> Variations(const char* kind, const char* arguments, const Tensor& image) {
  SetRandomSeed(1);
  const Tensor copies = Call<"BroadcastTo">({image, Ints(Shape{200}.Concat(image.shape()).dims())});
  std::set<Numbers> seen;
  for (const Tensors& row : ElementsOf(Dataset::OfRows(Tensors{Through(kind, arguments, copies)})))
    seen.insert(Values(row[0]));
  return seen;
}

// The least and the greatest of a measure of them.
void CheckRange(const std::set<Numbers>& images, double low, double high,
                const std::function<double(const Numbers&)>& measure) {
  std::set<double> seen;
  for (const Numbers& image : images) seen.insert(measure(image));
  CHECK(*seen.begin() == Approx(low).margin((high - low) / 20));
  CHECK(*seen.rbegin() == Approx(high).margin((high - low) / 20));
}

TEST_CASE("pixels are scaled as pretrained models want them") {
  const auto [style, wanted] = GENERATE(table<const char*, Numbers>({
      {"style=torch", {2.2489, -2.0357, -0.9156}},
      {"style=caffe", {-52.939, -116.779, 131.32}},
      {"style=symmetric", {1, -1, -0.6}},
  }));
  const auto pixel = [](const Dims& colors) {
    return Reshape(Cast(Ints(colors), DType::kUInt8), {1, 1, 1, -1});
  };
  const Numbers scaled = Values(Through("ImageNetScaling", style, pixel({255, 0, 51})));
  for (size_t i = 0; i < 3; ++i) CHECK(scaled.at(i) == Approx(wanted[i]).margin(1e-4));
  CHECK(Values(Through("ImageNetScaling", style, pixel({7}))) ==
        Values(Through("ImageNetScaling", style, pixel({7, 7, 7}))));
  CHECK_THROWS_WITH(Through("ImageNetScaling", style, pixel({1, 2, 3, 4})),
                    ContainsSubstring("1 or 3 channels"));
}

TEST_CASE("channels move to the front and back") {
  const Tensor x = Random({2, 3, 4, 5}, 1);
  const Tensor first = Through("ChannelsFirst", "", x);
  CHECK(first.shape() == Shape{2, 5, 3, 4});
  CHECK(Values(Through("ChannelsLast", "", first)) == Values(x));
}

TEST_CASE("an augmentation acts only in training, and a restored stream repeats it in a trace") {
  const auto [kind, arguments] = GENERATE(
      table<const char*, const char*>({{"RandomFlip", ""},
                                       {"RandomCrop", "size=6,padding=2"},
                                       {"RandomResizedCrop", "size=6"},
                                       {"RandomRotation", "factor=0.1"},
                                       {"RandomZoom", "factor=0.3,fill=constant"},
                                       {"RandomTranslation", "height_factor=0.2,width_factor=0.1"},
                                       {"RandomErasing", "rate=1"},
                                       {"RandomBrightness", "factor=0.3"},
                                       {"RandomContrast", "factor=0.3"},
                                       {"RandomSaturation", "factor=0.3"},
                                       {"RandomHue", "factor=0.3"}}));
  CAPTURE(kind);
  SetRandomSeed(2);
  const Tensor x = Random({8, 6, 6, 3}, 1, DType::kUInt8, 0, 255);
  CHECK(Difference(Through(kind, arguments, x, false), Cast(x, DType::kFloat32)) == 0);
  const Tensor state = nn::RandomState();
  const Tensor y = Through(kind, arguments, x);
  CHECK(y.shape() == x.shape());
  CHECK(Difference(Through(kind, arguments, x), y) > 0.1);
  CHECK(Sorted(Values(y)).front() >= 0);
  CHECK(Sorted(Values(y)).back() <= 255.001);

  const Ref<nn::Layer> layer = nn::NewLayer(kind, arguments);
  const auto body = NewCallback([&](Invocation& call) {
    call.results = layer->Call(call.inputs, true);
    CHECK(call.results[0].dim(3) == 3);
  });
  const auto traced = New<TracedFunction>(body, "augment", true);
  traced->SetSignature({{DType::kUInt8, {kUnknownDim, kUnknownDim, kUnknownDim, 3}}});
  nn::SetRandomState(state);
  CHECK(Difference(traced->Call(EmptyFrame(), Tensors{x})[0], y) < 1e-2);
  CHECK(Through(kind, arguments, Random({6, 6, 3}, 1, DType::kFloat64)).type() ==
        TensorType{DType::kFloat64, {6, 6, 3}});
}

TEST_CASE("flips and crops give each of their outcomes, image by image") {
  const Tensor square = Make({2, 2, 1}, {1, 2, 3, 4});
  CHECK(Variations("RandomFlip", "", square) == std::set<Numbers>{{1, 2, 3, 4}, {2, 1, 4, 3}});
  CHECK(Variations("RandomFlip", "vertical=true", square).size() == 4);
  CHECK(Variations("RandomCrop", "size=[1,2]", square) == std::set<Numbers>{{1, 2}, {3, 4}});
  CHECK(Variations("RandomCrop", "size=2,padding=1", square).size() == 9);
  CHECK_THROWS_WITH(Through("RandomCrop", "size=3", square), ContainsSubstring("does not fit"));
}

TEST_CASE("moves reach as far as their factors say") {
  // A pixel's value is its column, so it tells where it came from. The middle is at 22.
  const Tensor ramp = Call<"BroadcastTo">({Make({9, 1}, Below(9)), Ints({5, 9, 1})});
  CheckRange(Variations("RandomTranslation", "height_factor=0,width_factor=0.2", ramp), 2.2, 5.8,
             [](const Numbers& p) { return p[22]; });
  CheckRange(Variations("RandomZoom", "factor=0.5", ramp), 4.5, 5.5,
             [](const Numbers& p) { return p[23]; });
  CheckRange(Variations("RandomRotation", "factor=0.125", ramp), -0.785, 0.785,
             [](const Numbers& p) { return std::atan2(p[31] - 4, p[23] - 4); });
  CheckRange(Variations("RandomResizedCrop", "size=[5,9],min_area=0.99", ramp), 0.866, 1,
             [](const Numbers& p) { return p[23] - p[22]; });
}

TEST_CASE("colours change as far as their factors say") {
  const Tensor pair = Make({1, 2, 3}, {120, 100, 80, 100, 100, 100});
  CheckRange(Variations("RandomBrightness", "factor=0.5", pair), 50, 150,
             [](const Numbers& p) { return p[1]; });
  CheckRange(Variations("RandomContrast", "factor=0.5", pair), 115, 125,
             [](const Numbers& p) { return p[0]; });
  CheckRange(Variations("RandomSaturation", "factor=0.5", pair), 20, 60,
             [](const Numbers& p) { return p[0] - p[2]; });
  CheckRange(Variations("RandomHue", "factor=0.25", pair), -90, 90, [](const Numbers& p) {
    CHECK(p[3] == Approx(100));
    return std::atan2(std::sqrt(3.0) * (p[1] - p[2]), 2 * p[0] - p[1] - p[2]) * 57.2958 - 30;
  });
  CHECK(Values(Through("RandomBrightness", "factor=0.1", Make({1, 1, 1}, {-1})))[0] < -0.8);
}

TEST_CASE("preprocessing acts outside training too") {
  const Tensor x = Make({1, 4, 1}, {0, 10, 20, 30}, DType::kUInt8);
  CHECK(Values(Through("Rescaling", "scale=0.5,offset=-1", x, false)) == Numbers{-1, 4, 9, 14});
  CHECK(Values(Through("Resizing", "size=[1,2]", x, false)) == Numbers{5, 25});
  CHECK(Values(Through("CenterCrop", "size=[1,2]", x, false)) == Numbers{10, 20});
}

}  // namespace
}  // namespace capstan::testing
