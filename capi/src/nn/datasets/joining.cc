// The steps that make one element of several.

#include <algorithm>

#include "nn/catalog/bounds.h"
#include "nn/datasets/recipe.h"
#include "ops/data/engine/stacking.h"
#include "runtime/number.h"

namespace capstan::nn {
namespace {

using Stacker = std::function<Tensors(std::span<const Tensors>)>;

data::DatasetRef Stacked(const data::DatasetRef& rows, int64_t size, bool drop_remainder,
                         const Stacker& stack) {
  return Opened([=] {
    return data::NewStage([=, it = data::Iterator(rows), held = std::vector<Tensors>()](
                              const data::Pull& pull, Tensors& out) mutable {
      while (std::ssize(held) < size && it.Next(pull, out)) held.push_back(std::move(out));
      if (std::ssize(held) < (drop_remainder ? size : 1)) return false;
      const std::vector<Tensors> batch = std::exchange(held, {});
      const data::ElementSpec spec = data::SpecOf(batch[0]);
      for (const Tensors& row : batch) data::RequireFit(spec, row, false);
      out = stack(batch);
      return true;
    });
  });
}

// The rows of the batches from number `first` of the picks on.
Picks RowsOfBatches(const Picks& batches, int64_t first, int64_t size, int64_t rows) {
  const auto at = [=](int64_t i) {
    const Pick batch = batches.at(first + i / size);
    return Pick{Saturated(batch.index, size, i % size), batch.round};
  };
  return {rows, at, batches.rises};
}

Recipe Batched(const Dataset& input, int64_t size, bool drop_remainder, const Stacker& stack) {
  RequirePositive("the batch size", size);
  const int64_t n = input.count();
  const int64_t remainder = n < 0 || drop_remainder ? 0 : n % size;
  Recipe recipe = Recipe::After(input);
  recipe.count = recipe.most = n < 0 ? n : n / size + (remainder > 0 ? 1 : 0);
  recipe.heritage.batch_size = size;
  recipe.open = [=](const Opening& opening, const Picks& picks) {
    const auto part = [=](int64_t first, int64_t rows) {
      return Stacked(OpenPicks(input, opening, RowsOfBatches(picks, first, size, rows)), size,
                     drop_remainder, stack);
    };
    if (picks.rises || remainder == 0) {
      return part(0, picks.count < 0 ? picks.count : Saturated(picks.count, size, 0));
    }
    // The short batch may come anywhere, and ends a part.
    return InParts([=, next = int64_t{0}]() mutable -> data::DatasetRef {
      constexpr int64_t kMostBatches = 4096;
      const int64_t first = next;
      int64_t rows = 0;
      while (next != picks.count && next - first < kMostBatches && rows % size == 0) {
        rows = CheckedAdd(rows, picks.at(next++).index == n / size ? remainder : size);
      }
      return rows > 0 ? part(first, rows) : nullptr;
    });
  };
  return recipe;
}

Tensors StackWithPadding(std::span<const Tensors> rows, const std::vector<double>& paddings,
                         const Dims& lengths) {
  const Tensors& first = rows[0];
  for (const size_t given : {paddings.size(), lengths.size()}) {
    Check(given == 0 || given == first.size(),
          "the elements have {} components, but there are {} paddings or lengths", first.size(),
          given);
  }
  std::vector<Shape> shapes;
  Tensors values;
  for (size_t i = 0; i < first.size(); ++i) {
    Dims dims(first[i].rank(), kUnknownDim);
    if (!lengths.empty() && lengths[i] >= 0) {
      Check(!dims.empty(), "component {} is a scalar, so its length must be -1", i);
      dims[0] = lengths[i];
    }
    shapes.emplace_back(dims);
    const bool is_zero = paddings.empty() || paddings[i] == 0;
    values.push_back(is_zero ? Tensor::Zeros(first[i].dtype(), Shape())
                             : NumberAs(paddings[i], first[i].dtype()));
  }
  return data::StackPadded(rows, shapes, values);
}

}  // namespace

Dataset Dataset::Batch(int64_t size, bool drop_remainder) const {
  Recipe recipe = Batched(*this, size, drop_remainder, data::Stack);
  if (!recipe_->gather) return Dataset(std::move(recipe));
  recipe.open = [size, input = *this](const Opening& opening, const Picks& picks) {
    const int64_t n = input.count();
    return Loaded(picks, [=, gather = input.recipe().gather(opening)](const Pick& batch) {
      const int64_t first = CheckedMultiply(batch.index, size);
      std::vector<Pick> rows(n < 0 ? size : std::min(size, n - first), batch);
      for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i].index = Saturated(first, 1, i);
      return gather(rows);
    });
  };
  return Dataset(std::move(recipe));
}

Dataset Dataset::PaddedBatch(int64_t size, bool drop_remainder, const std::vector<double>& paddings,
                             const Dims& lengths) const {
  Check(lengths.empty() || std::ranges::min(lengths) >= -1,
        "a length must be 0 or more, or -1 for the longest, got {}", lengths);
  return Dataset(Batched(*this, size, drop_remainder, [=](std::span<const Tensors> rows) {
    return StackWithPadding(rows, paddings, lengths);
  }));
}

Dataset Dataset::Zip(const std::vector<Dataset>& inputs) {
  Check(!inputs.empty(), "there are no datasets to zip");
  Recipe recipe{.count = kEndless, .is_indexed = true};
  for (const Dataset& input : inputs) {
    const Recipe& each = input.recipe();
    recipe.heritage.Add(each.heritage);
    recipe.is_indexed &= each.is_indexed;
    if (each.most >= 0 && (recipe.most < 0 || each.most < recipe.most)) recipe.most = each.most;
  }
  const auto is_unknown = [](const Dataset& input) { return input.count() == kUnknown; };
  recipe.count = std::ranges::any_of(inputs, is_unknown) ? kUnknown : recipe.most;
  recipe.open = [=](const Opening& opening, const Picks& picks) {
    std::vector<data::DatasetRef> opened;
    opened.reserve(inputs.size());
    for (const Dataset& input : inputs) opened.push_back(OpenPicks(input, opening, picks));
    return data::Zip(opened);
  };
  return Dataset(std::move(recipe));
}

}  // namespace capstan::nn
