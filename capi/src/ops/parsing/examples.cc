// The ops that parse Examples and SequenceExamples. They differ in how they are told what is
// wanted, but give the same things the same names, so one rule and one kernel serve them all.

#include <algorithm>
#include <vector>

#include "ops/parsing/features.h"
#include "ops/string/string_op.h"

namespace capstan {
namespace {

using Layout = WantedFeature::Layout;

// A name in a signature: one of "", "context_" and "feature_list_", and then the rest.
struct PrefixedName {
  bool operator==(std::string_view name) const {
    return name.size() == prefix.size() + rest.size() && name.ends_with(rest) &&
           name.starts_with(prefix);
  }

  std::string_view prefix;
  std::string_view rest;
};

// The inputs or the outputs of a call, by name.
class NamedOperands {
 public:
  struct Range {
    const ArgDef* arg = nullptr;  // Null if the op has none of that name.
    int first = 0;
    int count = 0;
  };

  NamedOperands(const ShapeContext& c, const std::vector<ArgDef>& args) {
    int first = 0;
    for (const ArgDef& arg : args) {
      ranges_.push_back({&arg, first, c.op().LengthOf(arg, c.num_inputs())});
      first += ranges_.back().count;
    }
  }

  Range operator[](PrefixedName name) const {
    for (const Range& range : ranges_) {
      if (name == range.arg->name) return range;
    }
    return {};
  }

 private:
  SmallVector<Range, 16> ranges_;
};

// What a call asks for, and where the answers go. In a graph, keys may be left empty.
class ParsingCall {
 public:
  explicit ParsingCall(const ShapeContext& c)
      : c_(c), inputs_(c, c.op().def().inputs), outputs_(c, c.op().def().outputs) {
    batch.are_sequences = outputs_[{"context_", "dense_values"}].arg != nullptr;
    batch.serialized = c.input(0);
    if (const auto names = inputs_[{"", batch.are_sequences ? "debug_name" : "names"}]; names.arg) {
      batch.names = c.input(names.first);
    }
    wanted.reserve(c.num_outputs());
    destinations.reserve(c.num_outputs());
    AddAll(batch.are_sequences ? "context_" : "", false);
    if (batch.are_sequences) AddAll("feature_list_", true);
  }

  ExampleBatch batch;
  std::vector<WantedFeature> wanted;
  std::vector<SmallVector<int, 3>> destinations;  // The outputs that each one's tensors go to.

 private:
  const AttrValue* FindAttr(PrefixedName name) const {
    const std::vector<AttrDef>& attrs = c_.op().def().attrs;
    for (int i = 0; i < std::ssize(attrs); ++i) {
      if (name == attrs[i].name) return &c_.op().attr_at(i);
    }
    return nullptr;
  }

  // From an attr, a list of scalars or a vector. Nothing if only running a graph can tell.
  std::optional<std::vector<std::string_view>> Texts(PrefixedName name) const {
    std::vector<std::string_view> texts;
    if (const AttrValue* attr = FindAttr(name)) {
      const auto& given = attr->get<std::vector<std::string>>();
      texts.assign(given.begin(), given.end());
    }
    const auto [arg, first, count] = inputs_[name];
    for (int i = first; i < first + count; ++i) {
      c_.WithRank(i, arg->IsList() ? 0 : 1);
      if (!c_.input(i).has_data()) return std::nullopt;
      for (const TString& text : c_.input(i).elements<TString>()) texts.push_back(text.view());
    }
    return texts;
  }

  // `parts` names the outputs of a layout. Returns the features that it has added.
  std::span<WantedFeature> Add(PrefixedName keys, bool is_list, Layout layout,
                               std::initializer_list<std::string_view> parts) {
    const size_t before = wanted.size();
    const int count = outputs_[{keys.prefix, *parts.begin()}].count;
    wanted.resize(before + count, {.is_list = is_list, .layout = layout});
    destinations.resize(before + count);
    for (const std::string_view part : parts) {
      const NamedOperands::Range range = outputs_[{keys.prefix, part}];
      if (range.arg == nullptr) continue;
      Check(range.count == count, "the attrs give {} {}{}, but {} {}", count, keys.prefix,
            *parts.begin(), range.count, range.arg->name);
      for (int i = 0; i < count; ++i) {
        destinations[before + i].push_back(range.first + i);
        const DType dtype = c_.output_dtype(range.first + i);
        if (part.ends_with("values")) wanted[before + i].dtype = dtype;
        if (part.ends_with("splits")) wanted[before + i].split_dtype = dtype;
      }
    }
    if (const auto texts = Texts(keys)) {
      Check(std::ssize(*texts) == count, "{}{} has {} keys, but there are types for {}",
            keys.prefix, keys.rest, texts->size(), count);
      for (int i = 0; i < count; ++i) wanted[before + i].key = (*texts)[i];
    }
    return std::span(wanted).subspan(before);
  }

  void AddAll(std::string_view prefix, bool is_list) {
    Add({prefix, "sparse_keys"}, is_list, Layout::kSparse,
        {"sparse_indices", "sparse_values", "sparse_shapes"});
    Add({prefix, "ragged_keys"}, is_list, Layout::kRagged,
        {"ragged_values", "ragged_row_splits", "ragged_outer_splits", "ragged_inner_splits"});
    const std::span<WantedFeature> dense =
        Add({prefix, "dense_keys"}, is_list, Layout::kDense, {"dense_values", "dense_lengths"});
    const auto& shapes = FindAttr({prefix, "dense_shapes"})->get<std::vector<Shape>>();
    Check(shapes.size() == dense.size(), "{}dense_shapes has {} shapes, for {} dense features",
          prefix, shapes.size(), dense.size());
    const int first_default = inputs_[{prefix, "dense_defaults"}].first;
    for (int i = 0; i < std::ssize(dense); ++i) {
      dense[i].shape = &shapes[i];
      if (!is_list) dense[i].fallback = &c_.input(first_default + i);
    }
    if (is_list) AllowMissing(dense);
  }

  void AllowMissing(std::span<WantedFeature> lists) const {
    constexpr PrefixedName kName = {"", "feature_list_dense_missing_assumed_empty"};
    const NamedOperands::Range input = inputs_[kName];
    if (input.arg != nullptr && input.arg->dtype == DType::kBool) {
      const Tensor& flags = c_.input(input.first);
      Check(DimsAgree(flags.size(), std::ssize(lists)), "{} is {}, but there are {} dense lists",
            kName.rest, flags, lists.size());
      for (size_t i = 0; flags.has_data() && i < lists.size(); ++i) {
        lists[i].may_be_missing = flags.data<uint8_t>()[i] != 0;
      }
    } else if (const auto keys = Texts(kName)) {
      for (WantedFeature& list : lists)
        list.may_be_missing = std::ranges::count(*keys, list.key) > 0;
    }
  }

  const ShapeContext& c_;
  const NamedOperands inputs_;
  const NamedOperands outputs_;
};

void CheckDense(const WantedFeature& feature, bool in_sequence) {
  const Shape& shape = *feature.shape;
  const bool is_padded = !in_sequence && shape.rank() > 0 && shape[0] == kUnknownDim;
  Check(shape.Slice(is_padded ? 1 : 0).IsFullyKnown(),
        "the shape {} of the dense feature '{}' must be known{}", shape, feature.key,
        in_sequence ? "" : ", but for its first dimension");
  if (feature.fallback == nullptr) return;
  const Tensor& fallback = *feature.fallback;
  if (is_padded) {
    Check(DimsAgree(fallback.size(), 1), "the feature '{}' needs one value to pad with, got {}",
          feature.key, fallback);
  } else {
    Check(fallback.size() <= 0 || fallback.shape() == shape,
          "the default of the feature '{}' is {}, but its shape is {}", feature.key, fallback,
          shape);
  }
}

// The shapes of one feature's tensors, given that of `serialized`.
SmallVector<Shape, 3> FeatureShapes(const WantedFeature& feature, const Shape& batch) {
  const Shape any_vector = {kUnknownDim};
  if (feature.layout == Layout::kDense) {
    return {batch.Concat(feature.is_list ? any_vector : Shape()).Concat(*feature.shape), batch};
  }
  if (feature.layout == Layout::kSparse) {
    const int64_t rank = batch.has_rank() ? batch.rank() + (feature.is_list ? 2 : 1) : kUnknownDim;
    return {Shape{kUnknownDim, rank}, any_vector, Shape{rank}};
  }
  if (batch.rank() != 1) return {any_vector, Shape::Unknown(), any_vector};
  return {any_vector, batch[0] < 0 ? any_vector : Shape{CheckedAdd(batch[0], 1)}, any_vector};
}

// `rank` is what `serialized` must have, or -1 if it may be a scalar or a vector.
void ParsedShapes(ShapeContext& c, int rank) {
  const Shape batch = rank < 0 ? c.WithRankAtMost(0, 1) : c.WithRank(0, rank);
  const ParsingCall call(c);
  if (const Tensor& names = call.batch.names) {
    Check(names.rank() <= 1 && (names.size() == 0 || DimsAgree(names.size(), c.input(0).size())),
          "the names are {}, but the examples are {}", names, c.input(0));
  }
  for (size_t i = 0; i < call.wanted.size(); ++i) {
    const WantedFeature& feature = call.wanted[i];
    if (feature.layout == Layout::kDense) CheckDense(feature, call.batch.are_sequences);
    const SmallVector<Shape, 3> shapes = FeatureShapes(feature, batch);
    for (size_t k = 0; k < call.destinations[i].size(); ++k) {
      c.SetShape(call.destinations[i][k], shapes[k]);
    }
  }
}

void ParseExamples(KernelContext& c) {
  const ParsingCall call(c);
  std::vector<Tensors> tensors = ParseFeatures(call.batch, call.wanted);
  for (size_t i = 0; i < tensors.size(); ++i) {
    for (size_t k = 0; k < call.destinations[i].size(); ++k) {
      c.SetOutput(call.destinations[i][k], std::move(tensors[i][k]));
    }
  }
}

// In the text of the signature, {types} and {splits} stand for the kinds of attr that every parser
// repeats.
void AddExampleParser(OpTable& ops, int rank, std::string text) {
  for (const auto& [mark, kind] :
       {std::pair<std::string_view, std::string_view>("{types}", "list(float32|int64|string) >= 0"),
        {"{splits}", "list(index) >= 0"}}) {
    for (size_t at = 0; (at = text.find(mark, at)) != text.npos;)
      text.replace(at, mark.size(), kind);
  }
  OpBuilder op = ops.Add(text);
  op.Shape([rank](ShapeContext& c) { ParsedShapes(c, rank); })
      .Kernel(ParseExamples)
      .NotDifferentiable();
  // Only old graphs have the versions that take one rank.
  if (rank >= 0) op.Internal();
}

std::string SparseOutputs(std::string_view prefix, std::string_view count) {
  return fmt::format(
      "{0}sparse_indices: {1}*int64, {0}sparse_values: {0}sparse_types, "
      "{0}sparse_shapes: {1}*int64, ",
      prefix, count);
}

}  // namespace

CAPSTAN_OP_FAMILY(Examples) {
  AddExampleParser(
      ops, 1,
      "ParseExample(serialized: string, names: string, sparse_keys: Nsparse*string, "
      "dense_keys: Ndense*string, dense_defaults: Tdense) -> (" +
          SparseOutputs("", "Nsparse") +
          "dense_values: Tdense) [Nsparse: int >= 0, Ndense: int >= 0, sparse_types: {types}, "
          "Tdense: {types}, dense_shapes: list(shape) >= 0]");
  AddExampleParser(
      ops, -1,
      "ParseExampleV2(serialized: string, names: string, sparse_keys: string, dense_keys: string, "
      "ragged_keys: string, dense_defaults: Tdense) -> (" +
          SparseOutputs("", "num_sparse") +
          "dense_values: Tdense, ragged_values: ragged_value_types, "
          "ragged_row_splits: ragged_split_types) [Tdense: {types}, num_sparse: int >= 0, "
          "sparse_types: {types}, ragged_value_types: {types}, ragged_split_types: {splits}, "
          "dense_shapes: list(shape) >= 0]");
  AddExampleParser(ops, 0,
                   "ParseSingleExample(serialized: string, dense_defaults: Tdense) -> (" +
                       SparseOutputs("", "num_sparse") +
                       "dense_values: Tdense) [num_sparse: int >= 0, "
                       "sparse_keys: list(string) >= 0, dense_keys: list(string) >= 0, "
                       "sparse_types: {types}, Tdense: {types}, dense_shapes: list(shape) >= 0]");

  const std::string context =
      SparseOutputs("context_", "Ncontext_sparse") + "context_dense_values: Tcontext_dense, ";
  const std::string lists = SparseOutputs("feature_list_", "Nfeature_list_sparse") +
                            "feature_list_dense_values: feature_list_dense_types";
  const std::string lengths = ", feature_list_dense_lengths: Nfeature_list_dense*int64";
  const std::string counts_and_types =
      "Ncontext_sparse: int >= 0 = 0, Ncontext_dense: int >= 0 = 0, "
      "Nfeature_list_sparse: int >= 0 = 0, Nfeature_list_dense: int >= 0 = 0, "
      "context_sparse_types: {types} = [], Tcontext_dense: {types} = [], "
      "feature_list_dense_types: {types} = [], context_dense_shapes: list(shape) >= 0 = [], "
      "feature_list_sparse_types: {types} = [], feature_list_dense_shapes: list(shape) >= 0 = []";
  AddExampleParser(
      ops, 0,
      "ParseSingleSequenceExample(serialized: string, "
      "feature_list_dense_missing_assumed_empty: string, "
      "context_sparse_keys: Ncontext_sparse*string, context_dense_keys: Ncontext_dense*string, "
      "feature_list_sparse_keys: Nfeature_list_sparse*string, "
      "feature_list_dense_keys: Nfeature_list_dense*string, "
      "context_dense_defaults: Tcontext_dense, debug_name: string) -> (" +
          context + lists + ") [" + counts_and_types + "]");
  AddExampleParser(
      ops, 1,
      "ParseSequenceExample(serialized: string, debug_name: string, "
      "context_dense_defaults: Tcontext_dense) -> (" +
          context + lists + lengths +
          ") [feature_list_dense_missing_assumed_empty: list(string) >= 0, "
          "context_sparse_keys: list(string) >= 0, context_dense_keys: list(string) >= 0, "
          "feature_list_sparse_keys: list(string) >= 0, "
          "feature_list_dense_keys: list(string) >= 0, " +
          counts_and_types + "]");
  AddExampleParser(
      ops, -1,
      "ParseSequenceExampleV2(serialized: string, debug_name: string, context_sparse_keys: string, "
      "context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string, "
      "feature_list_dense_keys: string, feature_list_ragged_keys: string, "
      "feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: Tcontext_dense) -> "
      "(" +
          context +
          "context_ragged_values: context_ragged_value_types, "
          "context_ragged_row_splits: context_ragged_split_types, " +
          lists + lengths +
          ", feature_list_ragged_values: feature_list_ragged_value_types, "
          "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
          "feature_list_ragged_inner_splits: feature_list_ragged_split_types) "
          "[Ncontext_sparse: int >= 0 = 0, Tcontext_dense: {types} = [], "
          "context_sparse_types: {types} = [], context_ragged_value_types: {types} = [], "
          "context_ragged_split_types: {splits} = [], context_dense_shapes: list(shape) >= 0 = [], "
          "Nfeature_list_sparse: int >= 0 = 0, Nfeature_list_dense: int >= 0 = 0, "
          "feature_list_dense_types: {types} = [], feature_list_sparse_types: {types} = [], "
          "feature_list_ragged_value_types: {types} = [], "
          "feature_list_ragged_split_types: {splits} = [], "
          "feature_list_dense_shapes: list(shape) >= 0 = []]");
}

}  // namespace capstan
