#include "compiler/matching/rules/attention_call.h"

#include <algorithm>

#include "runtime/fused_call.h"

namespace capstan::matching {
namespace {

constexpr int kQuery = 0;
constexpr int kKey = 1;
constexpr int kValue = 2;
constexpr char kHeadsFirst[] = "BHTF";
constexpr char kTimeFirst[] = "BTHF";

enum class Fit : uint8_t { kNo, kYes, kUnsure };

Tensors MasksOf(const AttentionTensors& t) {
  Tensors masks = t.added;
  masks.append(t.subtracted);
  if (t.mask) masks.push_back(t.mask);
  return masks;
}

// Only in a trace can it be unsure.
Fit FitOf(const AttentionForm& form, const AttentionTensors& t) {
  const int rank = static_cast<int>(form.output.size());
  std::array<Shape, 3> shapes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (t.operands[i].rank() != rank) return Fit::kNo;
    shapes[i] = form.operands[i].AsUsual(t.operands[i].shape());
    if (!form.operands[i].assumed.Covers(shapes[i])) return Fit::kNo;
  }
  const auto is_factor = [&](const Tensor& x) { return x.size() == 1 && x.rank() <= rank; };
  if (!std::ranges::all_of(t.multipliers, is_factor) || !std::ranges::all_of(t.divisors, is_factor))
    return Fit::kNo;

  bool is_sure = true;
  const auto fits = [&](int64_t size, int64_t wanted, bool stretches) {
    if (stretches && size == 1) return true;
    is_sure &= size >= 0 && wanted >= 0;
    return DimsAgree(size, wanted);
  };
  const auto serves_query = [&](const Shape& x, bool stretches) {
    return fits(x[0], shapes[kQuery][0], stretches) &&
           fits(x[1] * form.repeats, shapes[kQuery][1], stretches);
  };
  const Shape &query = shapes[kQuery], &key = shapes[kKey], &value = shapes[kValue];
  if (!serves_query(key, form.scores_broadcast) || !serves_query(value, form.mix_broadcasts) ||
      !fits(key[1], value[1], false) || !DimsAgree(query[3], key[3]) ||
      !DimsAgree(key[2], value[2]))
    return Fit::kNo;
  const Shape scores = {query[0], query[1], query[2], key[2]};
  for (const Tensor& mask : MasksOf(t)) {
    if (mask.rank() < 0 || mask.rank() > rank) return Fit::kNo;
    for (int axis = -mask.rank(); axis < 0; ++axis) {
      if (!fits(mask.dim(axis), scores[axis], true)) return Fit::kNo;
    }
  }
  if (is_sure) return Fit::kYes;
  return form.repeats == 1 ? Fit::kUnsure : Fit::kNo;
}

Tensor Rearranged(const Tensor& x, const Roles& from, const Roles& to) {
  return from == to ? x : Call<"Transpose">({x, Ints(OrderFrom(from, to))});
}

// An operand in one of the fused op's layouts.
struct LaidOut {
  LaidOut(const Tensor& x, const Roles& roles)
      : tensor(x), layout(roles == kTimeFirst ? kTimeFirst : kHeadsFirst) {
    if (roles == layout) return;
    tensor = Rearranged(x, roles, AttentionForm::UsualRoles(roles.size()));
    if (roles.size() == 3) tensor = Call<"ExpandDims">({tensor, Int(0)});
  }

  Tensor size(char role) const { return DimOf(tensor, static_cast<int>(layout.find(role))); }

  // Its shape, with `sizes` for `roles`.
  Tensor ShapeWith(const Roles& roles, const Tensors& sizes) const {
    Tensors dims;
    for (const char role : layout) {
      dims.push_back(roles.find(role) == Roles::npos ? size(role) : sizes[roles.find(role)]);
    }
    return Call<"Pack">(dims);
  }

  // When it runs, this fails unless B and H are those sizes already.
  void Require(const Tensor& batch, const Tensor& heads) {
    tensor = Call<"Reshape">({tensor, ShapeWith("B", {batch})});
    tensor = Call<"Reshape">({tensor, ShapeWith("H", {heads})});
  }

  void Stretch(const Roles& roles, const Tensors& sizes) {
    tensor = Call<"BroadcastTo">({tensor, ShapeWith(roles, sizes)});
  }

  Tensor tensor;
  Roles layout;
};

// For sizes that a trace does not know: ops that broadcast, or fail, as the matched ones would
// have. They copy nothing when the sizes turn out equal.
void Conform(const AttentionForm& form, const Tensors& masks, std::array<LaidOut, 3>& operands) {
  auto& [query, key, value] = operands;
  if (!form.scores_broadcast) key.Require(query.size('B'), query.size('H'));
  if (!form.scores_broadcast && !form.mix_broadcasts && masks.empty()) {
    return value.Require(query.size('B'), query.size('H'));
  }
  Tensor scores = Call<"Pack">({query.size('B'), query.size('H'), query.size('T'), key.size('T')});
  const auto join = [&](const Tensor& shape) { scores = Call<"BroadcastArgs">({scores, shape}); };
  const auto join_batch = [&](const LaidOut& x) {
    join(Call<"Pack">({x.size('B'), x.size('H'), Int(1), Int(1)}));
  };
  const auto sizes = [&] { return CallAll<"Unpack">({scores}, {{"num", 4}}); };
  join_batch(key);
  for (const Tensor& mask : masks) join(ShapeOf(mask));
  if (!form.mix_broadcasts) {
    const Tensors of_weights = sizes();
    value.Require(of_weights[0], of_weights[1]);
  }
  join_batch(value);
  const Tensors joint = sizes();
  // A causal mask was made for the lengths as they were.
  const Roles stretched = form.is_causal ? "BH" : "BHT";
  query.Stretch(stretched, {joint[0], joint[1], joint[2]});
  key.Stretch(stretched, {joint[0], joint[1], joint[3]});
  value.Stretch("BH", {joint[0], joint[1]});
}

Tensor ScaleOf(const AttentionForm& form, const AttentionTensors& t) {
  Tensor scale = Scalar(form.scale, DType::kFloat32);
  for (const Tensor& x : t.multipliers) scale = scale * Reshape(x, {});
  for (const Tensor& x : t.divisors) scale = scale / Reshape(x, {});
  return scale;
}

Tensor BiasOf(const AttentionTensors& t) {
  Tensor bias;
  for (const Tensor& x : t.added) bias = bias ? bias + x : x;
  for (const Tensor& x : t.subtracted) bias = bias ? bias - x : -x;
  return bias;
}

}  // namespace

Shape AttentionForm::Operand::AsUsual(const Shape& shape) const {
  Dims dims(4 - roles.size(), 1);
  for (const int64_t axis : OrderFrom(roles, UsualRoles(roles.size()))) dims.push_back(shape[axis]);
  return dims;
}

Tensor TryFusedAttention(const AttentionForm& form, const AttentionTensors& tensors) {
  const Fit fit = FitOf(form, tensors);
  if (fit == Fit::kNo) return {};
  const auto lay_out = [&](int i) { return LaidOut(tensors.operands[i], form.operands[i].roles); };
  std::array operands = {lay_out(kQuery), lay_out(kKey), lay_out(kValue)};
  if (fit == Fit::kUnsure) Conform(form, MasksOf(tensors), operands);

  const auto& [query, key, value] = operands;
  Tensors inputs = {query.tensor, key.tensor, value.tensor, ScaleOf(form, tensors)};
  if (Tensor bias = BiasOf(tensors)) inputs.push_back(std::move(bias));
  if (const Tensor& mask = tensors.mask) {
    inputs.push_back(form.mask_hides ? Call<"LogicalNot">({mask}) : mask);
  }
  if (form.is_causal) inputs.push_back(Int(0));
  const bool is_time_first = form.output == kTimeFirst;
  Attrs attrs = {{"query_layout", query.layout},
                 {"key_layout", key.layout},
                 {"value_layout", value.layout},
                 {"output_layout", is_time_first ? kTimeFirst : kHeadsFirst}};
  attrs.insert(attrs.end(), form.attrs.begin(), form.attrs.end());
  Tensor output = CallFused<"_Attention">(inputs, std::move(attrs))[0];
  if (is_time_first) return output;
  if (form.output.size() == 3) output = Call<"Squeeze">({output}, {{"squeeze_dims", Dims{0}}});
  return Rearranged(output, AttentionForm::UsualRoles(form.output.size()), form.output);
}

}  // namespace capstan::matching
