#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/text/operands.h"

namespace capstan::onnx {
namespace {

constexpr char kEllipsis = '.';

// An operand, with a label for each axis and one for an ellipsis.
struct Term {
  std::string labels;
  Tensor values;

  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  // Of the label at that place. Those after an ellipsis count from the end.
  int64_t AxisAt(size_t place) const {
    return static_cast<int64_t>(place) - (place > labels.find(kEllipsis) ? std::ssize(labels) : 0);
  }
};

std::string ParseLabels(std::string_view text, std::string_view equation) {
  std::string labels;
  while (!text.empty()) {
    const char label = text[0];
    const bool is_ellipsis = text.starts_with("...") && labels.find(kEllipsis) == std::string::npos;
    Check(is_ellipsis || (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'),
          "the equation '{}' has a stray '{}'", equation, label);
    labels += label;
    text.remove_prefix(is_ellipsis ? 3 : 1);
  }
  return labels;
}

std::string SpellLabels(std::string labels) {
  if (const size_t at = labels.find(kEllipsis); at != std::string::npos) labels.insert(at, "..");
  return labels;
}

std::vector<Term> ParseTerms(const NodeCall& n, std::string_view text, std::string_view equation) {
  const size_t count = std::ranges::count(text, ',') + 1;
  Check(count == n.values().size(), "the equation '{}' needs {} inputs, got {}", equation, count,
        n.values().size());
  std::vector<Term> terms;
  for (size_t i = 0; i < count; ++i) {
    const size_t comma = text.find(',');
    const Term& term = terms.emplace_back(Term{ParseLabels(text.substr(0, comma), equation),  //
                                               n.input(i)});
    const int64_t named = std::ssize(term.labels) - (term.Has(kEllipsis) ? 1 : 0);
    const int rank = n.value(i).rank();
    Check(term.Has(kEllipsis) ? rank >= named : rank == named,
          "the equation '{}' names {} axes of input {}, which is {}", equation, named, i,
          term.values);
    text.remove_prefix(comma + 1);
  }
  return terms;
}

// The ellipsis, and then the labels that occur once, in ASCII's order.
std::string ImplicitOutput(std::span<const Term> terms) {
  std::string all;
  for (const Term& term : terms) all += term.labels;
  std::string output;
  for (char label = kEllipsis; label <= 'z'; ++label) {
    const auto count = std::ranges::count(all, label);
    if (count == 1 || (count > 1 && label == kEllipsis)) output += label;
  }
  return output;
}

// The stock op broadcasts only under an ellipsis, so a named axis that must do so is dropped.
void DropBroadcastAxes(std::span<Term> terms) {
  std::string longer;
  for (const Term& term : terms) {
    for (size_t place = 0; place < term.labels.size(); ++place) {
      const char label = term.labels[place];
      if (label != kEllipsis && term.values.dim(term.AxisAt(place)) != 1) longer += label;
    }
  }
  for (Term& term : terms) {
    for (size_t place = term.labels.size(); place-- > 0;) {
      const char label = term.labels[place];
      if (longer.find(label) == std::string::npos || std::ranges::count(term.labels, label) > 1 ||
          term.values.dim(term.AxisAt(place)) != 1) {
        continue;
      }
      term.values = WithoutAxis(term.values, term.AxisAt(place));
      term.labels.erase(place, 1);
    }
  }
}

// The labels of two terms that the output or a later term has too.
std::string LabelsToKeep(const std::string& both, std::span<const Term> later, const Term& output) {
  std::string kept;
  for (const char label : both) {
    const bool is_needed = label == kEllipsis || output.Has(label) ||
                           std::ranges::any_of(later, [&](const Term& t) { return t.Has(label); });
    if (is_needed && kept.find(label) == std::string::npos) kept += label;
  }
  return kept;
}

Tensor TranslateEinsum(const NodeCall& n) {
  std::string equation = n.text_attr("equation");
  std::erase(equation, ' ');
  const std::string_view text = equation;
  const size_t arrow = text.find("->");
  std::vector<Term> terms = ParseTerms(n, text.substr(0, arrow), equation);
  const Term output = {arrow == std::string::npos ? ImplicitOutput(terms)
                                                  : ParseLabels(text.substr(arrow + 2), text),
                       {}};
  for (const char label : output.labels) {
    Check(std::ranges::count(output.labels, label) == 1,
          "the equation '{}' repeats '{}' in its output", equation, label);
  }
  DropBroadcastAxes(terms);

  const auto contract = [](const Tensors& operands, const std::string& from,
                           const std::string& to) {
    return Call<"Einsum">(operands, {{"equation", from + "->" + SpellLabels(to)}});
  };
  Term result = terms[0];
  if (terms.size() == 1)
    return contract({result.values}, SpellLabels(result.labels), output.labels);
  for (size_t i = 1; i < terms.size(); ++i) {
    const std::span<const Term> later = std::span(terms).subspan(i + 1);
    const std::string kept = later.empty()
                                 ? output.labels
                                 : LabelsToKeep(result.labels + terms[i].labels, later, output);
    result = {kept,
              contract({result.values, terms[i].values},
                       SpellLabels(result.labels) + ',' + SpellLabels(terms[i].labels), kept)};
  }
  return result.values;
}

}  // namespace

CAPSTAN_ONNX_FAMILY(EinsteinSums) { ops.Add("Einsum(Inputs...) equation", TranslateEinsum); }

}  // namespace capstan::onnx
