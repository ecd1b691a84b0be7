// Lists, optionals, tensor arrays and stacks.

#include <random>

#include "autodiff/tape.h"
#include "core/allocator.h"
#include "graph/control_flow.h"
#include "ops/lists/tensor_list.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/execute.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Attrs Floats() { return {{"element_dtype", DType::kFloat32}}; }

// A list of scalars beside the numbers that it should hold.
struct Mirrored {
  TensorList list{DType::kFloat32, Shape()};
  Numbers numbers;

  void Resize(size_t size) {
    list.Resize(static_cast<int64_t>(size));
    numbers.resize(size);
  }
};

void Change(Mirrored& version, Mirrored other, std::mt19937& random) {
  const auto value = static_cast<double>(random() % 9);
  const size_t size = version.numbers.size();
  const size_t choice = random() % 16;
  if (choice < 3 || size == 0) {
    version.list.Push(Make(value));
    version.numbers.push_back(value);
  } else if (choice < 5) {
    REQUIRE(Value(version.list.Pop(Shape())) == version.numbers.back());
    version.numbers.pop_back();
  } else if (choice < 11) {
    const size_t index = random() % size;
    version.list.Set(static_cast<int64_t>(index), Make(value));
    version.numbers[index] = value;
  } else if (choice == 11) {
    version.Resize(random() % 2 == 0 ? random() % 12 : random() % 600);
  } else if (choice == 12) {
    version = {version.list.Zeros(), Numbers(size)};
  } else {
    other.Resize(size);
    version.list = TensorList::Sum(version.list, other.list);
    for (size_t i = 0; i < size; ++i) {
      version.numbers[i] = static_cast<float>(version.numbers[i] + other.numbers[i]);
    }
  }
}

// Writes x to a new array, and multiplies two reads of it and x.
Tensor CubeThroughArray(const Tensor& x, Tensors& array) {
  array = CallAll<"TensorArrayV3">({Int(1)}, {{"dtype", x.dtype()}, {"clear_after_read", false}});
  const Tensor flow = Call<"TensorArrayWriteV3">({array[0], Int(0), x, array[1]});
  const auto read = [&] {
    return Call<"TensorArrayReadV3">({array[0], Int(0), flow}, {{"dtype", x.dtype()}});
  };
  return read() * read() * x;
}

}  // namespace

TEST_CASE("a list that is given up is changed in place only if it has no other holder") {
  const auto pushed = [](Tensor list, double value) {
    const Tensor inputs[] = {std::move(list), Make(value)};
    return Execute(EmptyFrame(), Context::Default(), *Prepare("TensorListPushBack", {}), inputs,
                   1)[0];
  };
  const auto numbers = [](const Tensor& list) {
    return Values(TensorList::Of(list).Stack(Shape()));
  };
  const Tensor two = pushed(pushed(TensorList(DType::kFloat32, Shape()).ToHandle(), 1), 2);
  for (Tensor& sharer : Tensors{two, two.Alias(), two.Clone()}) {
    const Tensor three = pushed(std::move(sharer), 3);
    CHECK(numbers(three) == Numbers{1, 2, 3});
    CHECK(numbers(two) == Numbers{1, 2});
  }
}

TEST_CASE("every version of a list keeps its elements through later changes") {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  std::vector<Mirrored> versions(1);
  for (int i = 0; i < 2000; ++i) {
    const auto recent = [&] {
      return versions[versions.size() - 1 - random() % std::min<size_t>(versions.size(), 3)];
    };
    Mirrored next = recent();
    Change(next, recent(), random);
    versions.push_back(std::move(next));
  }
  CHECK(std::ranges::all_of(versions, [](const Mirrored& version) {
    return Values(version.list.Stack(Shape())) == version.numbers;
  }));
}

TEST_CASE("a list's zeros keep each element's shape and make no tensors") {
  TensorList list(DType::kFloat32, Shape::Unknown());
  for (int64_t i = 0; i < 100; ++i) list.Push(Random({i}, 1));
  const int64_t handles = GetMemoryStats().live_handles;
  const TensorList zeros = list.Zeros();
  const TensorList same = TensorList::Sum(zeros, list);
  CHECK(GetMemoryStats().live_handles == handles);
  CHECK(Values(zeros.Get(3, Shape::Unknown())) == Numbers{0, 0, 0});
  CHECK(same.Get(9, Shape::Unknown()).id() == list.Get(9, Shape::Unknown()).id());
}

TEST_CASE("an unset element of a list of lists is the zero of any list or optional") {
  const Attrs variants = {{"element_dtype", DType::kVariant}};
  const Tensor lists = Call<"TensorListReserve">({Ints({}), Int(1)}, variants);
  const Tensor zero = Call<"TensorListGetItem">({lists, Int(0), Ints({})}, variants);
  const Tensor three = Call<"TensorListFromTensor">({Make({3}, {1, 2, 3}), Ints({})});
  const auto plus_three = [&](const Tensor& list) {
    return Values(Call<"TensorListStack">({Call<"AddN">({three, list}), Ints({})}, Floats()));
  };
  CHECK(plus_three(zero) == Numbers{1, 2, 3});
  CHECK(plus_three(Call<"TensorListPushBack">({zero, Make(10)})) == Numbers{1, 2, 13});
  CHECK(plus_three(Call<"TensorListSetItem">({zero, Int(1), Make(10)})) == Numbers{1, 12, 3});
  CHECK(Values(CallAll<"TensorListPopBack">({zero, Ints({2})}, Floats())[1]) == Numbers{0, 0});

  const Attrs scalar = {{"output_types", std::vector{DType::kFloat32}},
                        {"output_shapes", std::vector{Shape()}}};
  const Tensor none = Call<"OptionalNone">({});
  const Tensor sum = Call<"AddN">({none, zero, Call<"OptionalFromValue">({Make(4)}), zero});
  CHECK(Value(Call<"OptionalGetValue">({sum}, scalar)) == 4);
  CHECK(Value(Call<"OptionalGetValue">({zero}, scalar)) == 0);
  CHECK(Value(Call<"OptionalHasValue">({none})) == 0);
  CHECK_THROWS_WITH(Call<"OptionalGetValue">({none}, scalar), ContainsSubstring("has no value"));
}

TEST_CASE("hostile lists are refused") {
  const Tensor huge = Call<"TensorListReserve">({Ints({1 << 20}), Int(INT32_MAX)}, Floats());
  CHECK_THROWS(Call<"TensorListStack">({huge, Int(-1)}, Floats()));
  CHECK_THROWS_WITH(Call<"TensorListPushBack">({huge, Random({1 << 20}, 1)}),
                    ContainsSubstring("at most 2147483647"));
  CHECK_THROWS_WITH(Call<"TensorListGetItem">({huge, Int(-1), Int(-1)}, Floats()),
                    ContainsSubstring("index -1 is outside"));
  CHECK_THROWS_WITH(Call<"TensorListFromTensor">({Make({INT32_MAX, 0}, {}), Int(-1)}),
                    ContainsSubstring("too many rows"));
  const auto nest = [](Tensor inner) {
    for (int i = 0; i < 100; ++i) inner = Call<"OptionalFromValue">({inner});
  };
  CHECK_THROWS_WITH(nest(huge), ContainsSubstring("nest at most"));
}

TEST_CASE("a traced scan over a long list has the right gradient") {
  constexpr int kLength = 20000;
  const Program squares = [](const Tensors& in) {
    const Tensor list = Call<"TensorListFromTensor">({in[0], Ints({})});
    const auto more =
        CallbackOf([](const Tensors& v) { return CallAll<"Less">({v[0], Int(kLength)}); });
    const auto step = CallbackOf([&](const Tensors& v) -> Tensors {
      const Tensor item = Call<"TensorListGetItem">({list, v[0], Ints({})}, Floats());
      return {v[0] + Int(1), Call<"TensorListSetItem">({v[1], v[0], item * item})};
    });
    const Tensor empty = Call<"TensorListReserve">({Ints({}), Int(kLength)}, Floats());
    const Tensors last = Loop(CurrentFrame(), *more, *step, Tensors{Int(0), empty});
    return CallAll<"TensorListStack">({last[1], Ints({})}, Floats());
  };
  const Tensor x = Random({kLength}, 1);
  const Program gradient = [&](const Tensors& in) { return GradientsOf(squares, in); };
  CHECK(Difference(Traced(gradient)({x})[0], x * 2) == 0);
  CHECK(Difference(GradientsOf(Traced(squares), {x})[0], x * 2) == 0);
}

TEST_CASE("arrays and stacks end with their step") {
  Tensors array;
  Tensor stack;
  const Tensor x = Make(2);
  const int64_t handles = GetMemoryStats().live_handles;
  {
    const ScopeHold hold(nullptr);
    const Frame frame{.resources = hold.scope()};
    const FrameScope scope(frame);
    CubeThroughArray(x + 1, array);
    stack = Call<"StackV2">({Int(-1)}, {{"elem_type", x.dtype()}});
    Call<"StackPushV2">({stack, x + 1});
  }
  CHECK(GetMemoryStats().live_handles == handles + 3);
  CHECK_THROWS_WITH(Call<"TensorArraySizeV3">(array),
                    ContainsSubstring("step that made it has ended"));
  CHECK_THROWS_WITH(Call<"StackPushV2">({stack, x}),
                    ContainsSubstring("step that made it has ended"));
}

TEST_CASE("gradients through an array repeat after its step has ended") {
  const Tensor x = Make(2);
  const auto outer = New<Tape>(true);
  const auto inner = New<Tape>(true);
  const Frame outer_frame = outer->Start(EmptyFrame());
  const Frame inner_frame = inner->Start(outer_frame);
  outer->Watch(x);
  inner->Watch(x);
  const auto slope_of = [&](Tape& tape, const Tensor& y) {
    return tape.Differentiate({{&y, 1}, {&x, 1}})[0].ToDense();
  };
  Tensors array;
  Tensor cube;
  Tensor slope;
  {
    const FrameScope scope(inner_frame);
    cube = CubeThroughArray(x, array);
    inner->Stop();
    slope = slope_of(*inner, cube);
  }
  outer->Stop();
  CHECK_THROWS(Call<"TensorArraySizeV3">(array));
  const int64_t handles = GetMemoryStats().live_handles;
  for (int i = 0; i < 3; ++i) CHECK(Value(slope_of(*inner, cube)) == 12);
  CHECK(GetMemoryStats().live_handles == handles);
  for (int i = 0; i < 3; ++i) CHECK(Value(slope_of(*outer, slope)) == 12);
}

}  // namespace capstan::testing
