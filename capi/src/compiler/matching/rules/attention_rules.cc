#include <algorithm>
#include <memory>

#include "compiler/matching/rules/attention_call.h"
#include "compiler/matching/rules/attention_patterns.h"
#include "compiler/matching/rules/rules.h"

namespace capstan::matching {
namespace {

// `roles` with T for `time`, if they are those of a query, key or value, and else nothing.
Roles AsOperand(Roles roles, char time) {
  std::ranges::replace(roles, time, 'T');
  const bool fits = (roles.size() == 3 || roles.size() == 4) &&
                    std::ranges::is_permutation(roles, AttentionForm::UsualRoles(roles.size()));
  return fits ? roles : Roles();
}

// Whether a Reshape to `asked` gives `dims`, of a tensor that has as many elements as those.
bool ReshapesTo(const Dims& asked, const Dims& dims) {
  return std::ranges::count(asked, -1) <= 1 &&
         std::ranges::equal(asked, dims, [](int64_t a, int64_t b) { return a == b || a == -1; });
}

bool AreModestSizes(const Dims& dims, size_t rank) {
  return dims.size() == rank &&
         std::ranges::all_of(dims, [](int64_t size) { return size > 0 && size <= INT32_MAX; });
}

std::array<const Scaling*, 5> ScalingsOf(const AttentionPattern& p) {
  return {&p.left.first_scaling, &p.left.last_scaling, &p.right.first_scaling,
          &p.right.last_scaling, &p.scaling};
}

// Works out whether what a pattern matched is attention, and of which form.
class FormReader {
 public:
  FormReader(const AttentionPattern& pattern, const Match& match) : p_(pattern), m_(match) {}

  bool Read() { return ReadAxes() && ReadScale() && ReadMasks(); }

  AttentionForm form;
  bool query_is_left = true;

 private:
  Dims ints(const Pattern& constant) const { return m_.constant(constant).ToInts(); }

  Roles Before(const Roles& roles, const Pattern& order) const {
    return m_.has(order) ? RolesBefore(roles, ints(order)) : roles;
  }

  bool ReadAxes() {
    rank_ = m_.hint(p_.softmax).rank();
    if (rank_ != 3 && rank_ != 4) return false;
    const auto scores = LabelledProduct::Of(m_.op(p_.scores), rank_);
    const auto mix = LabelledProduct::Of(m_.op(p_.mix), rank_);
    if (!scores || !mix) return false;
    form.scores_broadcast = scores->broadcasts();
    form.mix_broadcasts = mix->broadcasts();

    const Roles of_weights = Roles("BHQK").substr(4 - rank_);
    const Roles of_scores = Before(of_weights, p_.scores_order);
    Roles query = scores->RolesOf(0, LabelledProduct::kOutput, of_scores);
    Roles key = scores->RolesOf(1, LabelledProduct::kOutput, of_scores);
    query_is_left = query.find('Q') != Roles::npos;
    if (!query_is_left) std::swap(query, key);
    const int weights = m_.has(p_.mix_of_weights) ? 0 : 1;
    const Roles value = mix->RolesOf(1 - weights, weights, of_weights);
    form.output = AsOperand(mix->RolesOf(LabelledProduct::kOutput, weights, of_weights), 'Q');
    if (m_.has(p_.output_order)) form.output = RolesAfter(form.output, ints(p_.output_order));

    if (ReadOperand(0, query_is_left ? p_.left : p_.right, AsOperand(query, 'Q')) != 1)
      return false;
    form.repeats = ReadOperand(1, query_is_left ? p_.right : p_.left, AsOperand(key, 'K'));
    return !form.output.empty() && form.repeats > 0 &&
           ReadOperand(2, p_.value, AsOperand(value, 'K')) == form.repeats;
  }

  // Goes back from the product to the leaf. Gives how often each head is repeated, or 0 on failure.
  int64_t ReadOperand(int index, const AttentionOperand& pattern, const Roles& roles) {
    AttentionForm::Operand& operand = form.operands[index];
    operand.roles = Before(roles, pattern.last_order);
    if (m_.has(pattern.parted_shape) && !UndoMerging(pattern, operand)) return 0;
    const int64_t repeats = m_.has(pattern.tiled_shape) ? UndoRepeating(pattern, operand) : 1;
    operand.roles = Before(operand.roles, pattern.first_order);
    const Shape& hint = m_.hint(pattern.leaf);
    const bool fits = !operand.roles.empty() && hint.rank() == rank_ &&
                      operand.assumed.IsCompatibleWith(operand.AsUsual(hint));
    return fits ? repeats : 0;
  }

  bool UndoMerging(const AttentionOperand& pattern, AttentionForm::Operand& operand) const {
    Dims dims = ints(pattern.parted_shape);
    const bool swaps = m_.has(pattern.swap);
    if (operand.roles != (swaps ? "BHFT" : "BHTF") || !AreModestSizes(dims, 4)) return false;
    if (swaps) std::swap(dims[2], dims[3]);
    operand = {"BHTF", dims};
    return ReshapesTo(ints(pattern.merged_shape), {dims[0] * dims[1], dims[2], dims[3]});
  }

  int64_t UndoRepeating(const AttentionOperand& pattern, AttentionForm::Operand& operand) const {
    Dims dims = ints(pattern.tiled_shape);
    Roles roles = Before("BHRTF", pattern.tiled_order);
    if (operand.roles != "BHTF" || roles.empty() || !AreModestSizes(dims, 5)) return 0;
    const auto size = [&](char role) { return dims[roles.find(role)]; };
    const int64_t repeats = size('R');
    const Dims repeated = {size('B'), size('H') * repeats, size('T'), size('F')};
    if (!ReshapesTo(ints(pattern.repeated_shape), repeated) || !operand.assumed.Covers(repeated))
      return 0;
    operand.assumed = {size('B'), size('H'), size('T'), size('F')};
    const size_t added = roles.find('R');
    dims[added] = 1;
    operand.roles = roles.erase(added, 1);
    const bool adds_it = m_.has(pattern.new_axis)
                             ? ints(pattern.new_axis) == Dims{static_cast<int64_t>(added)}
                             : ReshapesTo(ints(pattern.shape_with_new_axis), dims);
    return adds_it ? repeats : 0;
  }

  bool ReadScale() {
    for (const Scaling* scaling : ScalingsOf(p_)) {
      if (m_.has(scaling->multiplier) && m_.constant(scaling->multiplier))
        form.scale *= m_.number(scaling->multiplier);
      if (m_.has(scaling->divisor) && m_.constant(scaling->divisor))
        form.scale /= m_.number(scaling->divisor);
    }
    // A constant of a higher rank would add axes.
    const auto adds_axes = [&](const Match::Binding& binding) {
      const Tensor& constant = m_.matcher().program().values[binding.value].constant;
      return constant && constant.rank() > rank_;
    };
    return std::isfinite(form.scale) && std::ranges::none_of(m_.bindings(), adds_axes);
  }

  bool ReadMasks() {
    form.is_causal = m_.has(p_.causal);
    form.mask_hides = m_.has(p_.hiding_mask);
    const bool zeroes = m_.has(p_.without_hidden);
    form.attrs = {{"zeroes_nan", m_.has(p_.without_nan)}, {"zeroes_hidden", zeroes}};
    if (!m_.has(p_.hidden)) return !zeroes;
    const double hidden = m_.number(p_.hidden);
    const bool is_added = m_.has(p_.penalty);
    form.attrs.push_back({"hidden", static_cast<float>(hidden)});
    form.attrs.push_back({"replaces_hidden", !is_added});
    // The op zeroes what either mask hides, and 0 times infinity is not 0.
    if (zeroes && (form.is_causal || form.mask_hides)) return false;
    return (std::isfinite(hidden) || !(is_added || zeroes)) && (!form.is_causal || rank_ == 4);
  }

  const AttentionPattern& p_;
  const Match& m_;
  int rank_ = 0;
};

int ReplaceAttention(const std::shared_ptr<const AttentionPattern>& pattern, Rewrite& r) {
  FormReader reader(*pattern, r);
  reader.Read();
  std::vector<Pattern> multipliers;
  std::vector<Pattern> divisors;
  const auto is_variable = [&](const Pattern& x) { return r.has(x) && !r.constant(x); };
  for (const Scaling* scaling : ScalingsOf(*pattern)) {
    if (is_variable(scaling->multiplier)) multipliers.push_back(scaling->multiplier);
    if (is_variable(scaling->divisor)) divisors.push_back(scaling->divisor);
  }
  return r.Guarded([=, form = reader.form, in_order = reader.query_is_left](const Operands& t) {
    const AttentionPattern& p = *pattern;
    const auto present = [&](const std::vector<Pattern>& leaves) {
      Tensors found;
      for (const Pattern& leaf : leaves) {
        if (t[leaf]) found.push_back(t[leaf]);
      }
      return found;
    };
    return TryFusedAttention(form,
                             {.operands = {t[(in_order ? p.left : p.right).leaf],
                                           t[(in_order ? p.right : p.left).leaf], t[p.value.leaf]},
                              .multipliers = present(multipliers),
                              .divisors = present(divisors),
                              .added = present({p.first_bias, p.second_bias}),
                              .subtracted = present({p.subtracted_bias}),
                              .mask = t[form.mask_hides ? p.hiding_mask : p.mask]});
  });
}

}  // namespace

std::vector<Rule> AttentionRules() {
  const auto pattern = std::make_shared<const AttentionPattern>();
  return {{pattern->whole, [=](const Match& m) { return FormReader(*pattern, m).Read(); },
           [=](Rewrite& r) { return ReplaceAttention(pattern, r); }}};
}

}  // namespace capstan::matching
