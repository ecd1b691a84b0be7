// Transformations that gather elements, or take them apart.

#include <algorithm>
#include <map>

#include "ops/data/engine/datasets.h"
#include "ops/data/engine/stacking.h"
#include "ops/lists/elements.h"
#include "runtime/call.h"

namespace capstan::data {
namespace {

using Rows = std::vector<Element>;

// Gathers up to `count` rows. A bad element takes those before it along, as in TensorFlow.
void Gather(Iterator& it, const Pull& pull, int64_t count, Rows& rows) {
  try {
    for (Element row; std::ssize(rows) < count && it.Next(pull, row);) {
      rows.push_back(std::move(row));
    }
  } catch (const Error& error) {
    if (!IsInterruption(error)) rows.clear();
    throw;
  }
}

DatasetRef Combined(const DatasetRef& input, const Windowing& how, const ElementSpec& spec,
                    const std::function<Element(const Rows&)>& combine) {
  Check(how.size > 0, "the size of a batch or window must be positive, got {}", how.size);
  Check(how.shift > 0 && how.stride > 0, "shift and stride must be positive, got {} and {}",
        how.shift, how.stride);
  const int64_t span = CheckedAdd(CheckedMultiply(how.size - 1, how.stride), 1);
  const int64_t least = how.drop_remainder ? span : 1;
  const int64_t n = input->cardinality();
  return NewDataset(
      spec,
      n < 0       ? n
      : n < least ? 0
                  : (n - least) / how.shift + 1,
      [=] {
        return NewStage([=, it = Iterator(input), buffer = Rows(), unwanted = int64_t{0}](
                            const Pull& pull, Element& out) mutable {
          while (unwanted > 0 && it.Next(pull, out)) --unwanted;
          Gather(it, pull, span, buffer);
          const int64_t held = std::ssize(buffer);
          if (held < least) return false;
          Rows rows;
          rows.reserve((held - 1) / how.stride + 1);
          for (int64_t i = 0; i <= (held - 1) / how.stride; ++i) {
            Element& row = buffer[i * how.stride];
            i* how.stride < how.shift ? rows.push_back(std::move(row)) : rows.push_back(row);
          }
          unwanted = how.shift - std::min(how.shift, held);
          buffer.erase(buffer.begin(), buffer.begin() + std::min(how.shift, held));
          out = combine(rows);
          return true;
        });
      });
}

ElementSpec Batched(ElementSpec spec, int64_t rows) {
  for (TensorType& type : spec) type.shape = Shape{rows}.Concat(type.shape);
  return spec;
}

int64_t KnownRows(const Windowing& how) { return how.drop_remainder ? how.size : kUnknownDim; }

ElementSpec Unbatched(ElementSpec spec) {
  for (TensorType& type : spec) {
    Check(!type.shape.IsScalar(), "a component is a {}, which has no rows", type);
    type.shape = type.shape.Slice(1);
  }
  return spec;
}

Tensor StackSparse(const Rows& rows, const Shape& row_shape) {
  Dims dims = Shape{std::ssize(rows)}.Concat(row_shape).dims();
  Tensors parts;
  for (const Element& row : rows) {
    const Tensor& part = row[0];
    Check(part.rank() == row_shape.rank(), "{} does not have the rank of row_shape {}", part,
          row_shape);
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (row_shape[axis] >= 0 && part.dim(axis) > row_shape[axis]) {
        Fail(Code::kDataLoss, "{} is larger than row_shape {}", part, row_shape);
      }
      dims[axis + 1] = std::max(dims[axis + 1], part.dim(axis));
    }
    parts.push_back(part.Reshaped({part.size()}));
  }
  const Tensor values = ConcatRows(parts[0].dtype(), Shape(), parts)[0];
  const Tensor indices = Tensor::Allocate(DType::kInt64, {values.size(), std::ssize(dims)});
  auto* index = indices.data<int64_t>();
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    const Tensor& part = rows[row][0];
    for (int64_t i = 0; i < part.size(); ++i, index += dims.size()) {
      index[0] = row;
      for (int64_t axis = part.rank() - 1, rest = i; axis >= 0; rest /= part.dim(axis--)) {
        index[axis + 1] = rest % part.dim(axis);
      }
    }
  }
  const FrameScope eager(EmptyFrame());
  return Call<"SerializeSparse">({indices, values, Tensor::OfInts(dims, DType::kInt64)},
                                 {{"out_type", DType::kVariant}});
}

// Gives `parts(rows)` elements for each batch of the input.
template <typename Parts, typename Part>
Ref<Stage> TakeApart(const DatasetRef& input, Parts parts, Part part) {
  return NewStage([=, it = Iterator(input), batch = Element(), next = int64_t{0},
                   count = int64_t{0}](const Pull& pull, Element& out) mutable {
    while (next == count) {
      next = count = 0;
      if (!it.Next(pull, batch)) return false;
      count = parts(CountRows(batch));
    }
    out = part(batch, next++);
    return true;
  });
}

int64_t KeyOf(const ElementFn& key_of, const Pull& pull, const Element& element) {
  return OnlyScalar(key_of(pull, element), DType::kInt64, "key_func").ToInt();
}

class KeyedWindows final : public Stage {
 public:
  KeyedWindows(const DatasetRef& input, ElementFn key_of, ElementFn size_of)
      : spec_(input->spec()),
        it_(input),
        key_of_(std::move(key_of)),
        size_of_(std::move(size_of)) {}

  bool Next(const Pull& pull, Element& out) override {
    for (Element row; it_.Next(pull, row);) {
      const auto group = it_.Using(row, [&] { return GroupOf(pull, row); });
      group->second.rows.push_back(std::move(row));
      if (std::ssize(group->second.rows) == group->second.size) return Flush(group, out);
    }
    return !groups_.empty() && Flush(groups_.begin(), out);
  }

 private:
  struct Group {
    int64_t size = 0;
    Rows rows;
  };
  using Groups = std::map<int64_t, Group>;

  Groups::iterator GroupOf(const Pull& pull, const Element& row) {
    const int64_t key = KeyOf(key_of_, pull, row);
    if (const auto found = groups_.find(key); found != groups_.end()) return found;
    const int64_t size =
        OnlyScalar(size_of_(pull, Tensors{Tensor::Of(key)}), DType::kInt64, "window_size_func")
            .ToInt();
    Check(size > 0, "the size of a window must be positive, got {} for key {}", size, key);
    return groups_.emplace(key, Group{size}).first;
  }

  bool Flush(Groups::iterator group, Element& out) {
    out = {Tensor::Of(group->first),
           FromElements(spec_, std::move(group->second.rows))->NewHandle()};
    groups_.erase(group);
    return true;
  }

  const ElementSpec spec_;
  Iterator it_;
  const ElementFn key_of_;
  const ElementFn size_of_;
  Groups groups_;
};

}  // namespace

DatasetRef Batch(const DatasetRef& input, const Windowing& how) {
  return Combined(input, how, Batched(input->spec(), KnownRows(how)), Stack);
}

DatasetRef PaddedBatch(const DatasetRef& input, const Windowing& how,
                       const std::vector<Shape>& shapes, const Tensors& paddings) {
  ElementSpec spec = input->spec();
  Check(shapes.size() == spec.size() && paddings.size() == spec.size(),
        "there are {} components, {} padded shapes and {} padding values", spec.size(),
        shapes.size(), paddings.size());
  Tensors values;
  for (size_t i = 0; i < spec.size(); ++i) {
    Check(paddings[i].rank() == 0 && paddings[i].dtype() == spec[i].dtype,
          "padding value {} must be a scalar of {}, got {}", i, spec[i].dtype, paddings[i]);
    values.push_back(paddings[i].Clone());
    spec[i].shape = shapes[i];
  }
  return Combined(input, how, Batched(spec, KnownRows(how)),
                  [=](const Rows& rows) { return StackPadded(rows, shapes, values); });
}

DatasetRef SparseBatch(const DatasetRef& input, const Windowing& how, const Shape& row_shape) {
  Check(input->spec().size() == 1, "the elements must have one component, not {}",
        input->spec().size());
  return Combined(input, how, {{DType::kVariant, {3}}},
                  [=](const Rows& rows) { return Element{StackSparse(rows, row_shape)}; });
}

DatasetRef Window(const DatasetRef& input, const Windowing& how) {
  const ElementSpec spec(input->spec().size(), {DType::kVariant, Shape()});
  return Combined(input, how, spec, [row_spec = input->spec()](const Rows& rows) {
    Element window;
    for (size_t i = 0; i < row_spec.size(); ++i) {
      Rows column;
      for (const Element& row : rows) column.push_back({row[i]});
      window.push_back(FromElements({row_spec[i]}, std::move(column))->NewHandle());
    }
    return window;
  });
}

DatasetRef Unbatch(const DatasetRef& input) {
  const ElementSpec spec = Unbatched(input->spec());
  int64_t rows = kUnknownDim;
  for (const TensorType& type : input->spec()) rows = MergeDims(rows, type.shape[0]);
  int64_t total = input->cardinality();
  if (total >= 0) total = rows > 0 && total <= INT64_MAX / rows ? total * rows : kUnknownCount;
  return NewDataset(spec, total, [=] { return TakeApart(input, std::identity(), CopyRow); });
}

DatasetRef Rebatch(const DatasetRef& input, const Dims& sizes, bool drop_remainder) {
  Check(!sizes.empty() && std::ranges::min(sizes) >= 0 && std::ranges::max(sizes) > 0,
        "batch_sizes must have a positive size and no negative one, got {}", sizes);
  const DatasetRef rows = NewDataset(Unbatched(input->spec()), kUnknownCount,
                                     [=] { return TakeApart(input, std::identity(), ViewRow); });
  const bool is_even = drop_remainder && std::ranges::min(sizes) == std::ranges::max(sizes);
  return NewDataset(Batched(rows->spec(), is_even ? sizes[0] : kUnknownDim), kUnknownCount, [=] {
    return NewStage([=, it = Iterator(rows), buffer = Rows(), turn = size_t{0}](
                        const Pull& pull, Element& out) mutable {
      const int64_t size = sizes[turn % sizes.size()];
      if (!it) return false;
      Gather(it, pull, size, buffer);
      if (std::ssize(buffer) < size && (drop_remainder || buffer.empty())) return false;
      ++turn;
      out = size == 0 ? EmptyBatch(rows->spec()) : Stack(std::exchange(buffer, {}));
      return true;
    });
  });
}

DatasetRef SplitBatches(const DatasetRef& input, int64_t parts) {
  Check(parts > 0, "num_replicas must be positive, got {}", parts);
  const auto part = [=](const Element& batch, int64_t i) {
    const int64_t rows = batch[0].dim(0);
    const int64_t each = rows / parts + (rows % parts > 0 ? 1 : 0);
    const int64_t begin = std::min(i * each, rows);
    const int64_t count = std::min(each, rows - begin);
    Element element;
    for (const Tensor& component : batch) {
      element.push_back(SplitRows(component, {begin, count, rows - begin - count})[1]);
    }
    return element;
  };
  return NewDataset(Batched(Unbatched(input->spec()), kUnknownDim), kUnknownCount,
                    [=] { return TakeApart(input, [=](int64_t) { return parts; }, part); });
}

DatasetRef WindowsByKey(const DatasetRef& input, const ElementFn& key_of,
                        const ElementFn& size_of) {
  return NewDataset({{DType::kInt64, Shape()}, {DType::kVariant, Shape()}},
                    input->cardinality() == kInfinite ? kInfinite : kUnknownCount,
                    [=] { return New<KeyedWindows>(input, key_of, size_of); });
}

DatasetRef ReduceByKey(const DatasetRef& input, const ElementFn& key_of, const ElementFn& start,
                       const ElementFn& reduce, const Mapping& finish) {
  return NewDataset(finish.spec, kUnknownCount, [=] {
    return NewStage([=, it = Iterator(input), states = std::map<int64_t, Tensors>()](
                        const Pull& pull, Element& out) mutable {
      while (it.Next(pull, out)) {
        it.Using(out, [&] {
          const int64_t key = KeyOf(key_of, pull, out);
          Tensors arguments =
              states.contains(key) ? states.at(key) : start(pull, Tensors{Tensor::Of(key)});
          arguments.append(out);
          states.insert_or_assign(key, reduce(pull, arguments));
        });
      }
      if (states.empty()) return false;
      out = finish.function(pull, states.extract(states.begin()).mapped());
      return true;
    });
  });
}

}  // namespace capstan::data
