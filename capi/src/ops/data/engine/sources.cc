#include <algorithm>

#include "formats/files/asset_files.h"
#include "ops/data/engine/datasets.h"
#include "ops/data/engine/stacking.h"
#include "ops/lists/elements.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"

namespace capstan::data {
namespace {

DatasetRef Indexed(const ElementSpec& spec, int64_t count, std::function<Element(int64_t)> at) {
  const auto shared = std::make_shared<const std::function<Element(int64_t)>>(std::move(at));
  return NewDataset(spec, count, [=] {
    return NewStage([=, next = int64_t{0}](const Pull&, Element& out) mutable {
      if (next == count) return false;
      out = (*shared)(next++);
      return true;
    });
  });
}

int64_t LengthOfRange(int64_t start, int64_t stop, int64_t step) {
  if (step > 0 ? start >= stop : start <= stop) return 0;
  const auto low = static_cast<uint64_t>(std::min(start, stop));
  const auto high = static_cast<uint64_t>(std::max(start, stop));
  const uint64_t stride = step > 0 ? step : 0 - static_cast<uint64_t>(step);
  return static_cast<int64_t>(std::min<uint64_t>((high - low - 1) / stride + 1, INT64_MAX));
}

}  // namespace

cpu::Philox StreamOfSeeds(int64_t seed, int64_t seed2) {
  if (seed != 0 || seed2 != 0) {
    return {static_cast<uint64_t>(seed), 0, static_cast<uint64_t>(seed2)};
  }
  const FrameScope eager(EmptyFrame());
  const Dims drawn =
      Call<"RandomUniformInt">({Ints({2}), Tensor::Of(int64_t{1}), Tensor::Of(int64_t{INT64_MAX})})
          .ToInts();
  return StreamOfSeeds(drawn[0], drawn[1]);
}

RandomWords SeedGenerator::NextPass() {
  const uint64_t epoch = epoch_++;
  if (!varies_) return RandomWords(stream_);
  const std::array<uint32_t, 4> words = stream_.Skipped(epoch / 2).Block();
  return RandomWords({words[epoch % 2 * 2], 0, words[epoch % 2 * 2 + 1]});
}

DatasetRef FromElements(const ElementSpec& spec, std::vector<Element> elements) {
  const int64_t count = std::ssize(elements);
  return Indexed(spec, count, [all = std::move(elements)](int64_t i) { return all[i]; });
}

DatasetRef Slices(const Tensors& tensors) {
  Check(!tensors.empty(), "there are no tensors to slice");
  const int64_t count = CountRows(tensors);
  ElementSpec spec = SpecOf(tensors);
  for (TensorType& type : spec) type.shape = type.shape.Slice(1);
  return Indexed(spec, count, [=](int64_t i) { return ViewRow(tensors, i); });
}

DatasetRef SparseSlices(const Tensor& indices, const Tensor& values, const Tensor& dense_shape) {
  Check(indices.rank() == 2 && values.rank() == 1 && dense_shape.rank() == 1 &&
            indices.dim(0) == values.size() && indices.dim(1) == dense_shape.size() &&
            dense_shape.size() > 0,
        "indices {}, values {} and dense_shape {} do not make a sparse tensor with rows", indices,
        values, dense_shape);
  const Dims dims = dense_shape.ToInts();
  Check(std::ranges::min(dims) >= 0, "dense_shape has a negative dimension: {}", dims);
  const int64_t rank = dense_shape.size() - 1;
  std::vector<int64_t> rows(values.size());
  const Tensor inner = Tensor::Allocate(DType::kInt64, {values.size(), rank});
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t* const index = indices.data<int64_t>() + i * (rank + 1);
    rows[i] = index[0];
    Check(rows[i] >= 0 && rows[i] < dims[0], "value {} is in row {}, outside the shape {}", i,
          rows[i], dims);
    std::copy_n(index + 1, rank, inner.data<int64_t>() + i * rank);
  }
  if (!std::ranges::is_sorted(rows)) {
    Fail(Code::kUnimplemented, "the sparse tensor must be ordered by its first dimension");
  }
  const Tensor shape = Tensor::OfInts(Dims(dims.begin() + 1, dims.end()), DType::kInt64);
  const ElementSpec spec = {{DType::kInt64, {kUnknownDim, rank}},
                            {values.dtype(), {kUnknownDim}},
                            {DType::kInt64, {rank}}};
  return Indexed(spec, dims[0], [=, rows = std::move(rows)](int64_t row) {
    const auto [first, last] = std::equal_range(rows.begin(), rows.end(), row);
    const Dims lengths = {first - rows.begin(), last - first, rows.end() - last};
    return Element{SplitRows(inner, lengths)[1], SplitRows(values, lengths)[1], shape};
  });
}

DatasetRef Range(int64_t start, int64_t stop, int64_t step, DType dtype) {
  Check(step != 0, "step must not be 0");
  Check(kNumeric.Contains(dtype), "a range cannot be of {}", dtype);
  return Indexed({{dtype, Shape()}}, LengthOfRange(start, stop, step), [=](int64_t i) {
    const uint64_t value = static_cast<uint64_t>(i) * step + start;
    return Element{Converted(Tensor::Of(static_cast<int64_t>(value)), dtype)};
  });
}

DatasetRef RandomIntegers(const Ref<SeedGenerator>& seeds) {
  return NewDataset({{DType::kInt64, Shape()}}, kInfinite, [=] {
    return NewStage([words = seeds->NextPass()](const Pull&, Element& out) mutable {
      out = {Tensor::Of(int64_t{words.Next()})};
      return true;
    });
  });
}

DatasetRef FromFiles(const ElementSpec& spec, const Tensor& paths,
                     const std::function<Ref<Stage>(const File&, int64_t)>& open) {
  Check(paths.dtype() == DType::kString && paths.rank() <= 1,
        "the files' names must be a string or a vector of them, got {}", paths);
  // A client may free its strings itself. An asset is known by its tensor, and is ours.
  const bool is_asset = paths.size() == 1 && Asset::Of(paths.Reshaped(Shape())) != nullptr;
  const Tensor names = (is_asset ? paths : paths.Clone()).Reshaped({paths.size()});
  return NewDataset(spec, kUnknownCount, [=] {
    return NewStage(
        [=, next = int64_t{0}, file = Ref<Stage>()](const Pull& pull, Element& out) mutable {
          while (file || next < names.size()) {
            if (!file) {
              const int64_t number = next++;
              file = open(OpenNamedFile(RowOf(names, number)), number);
            }
            try {
              if (file->Next(pull, out)) return true;
            } catch (const Error& error) {
              if (error.code() != Code::kInvalidArgument) file = nullptr;
              throw;
            }
            file = nullptr;
          }
          return false;
        });
  });
}

}  // namespace capstan::data
