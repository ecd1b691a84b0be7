#include "cpu/conv/convolution.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/conv/filter_view.h"
#include "cpu/copy/strided.h"
#include "cpu/gemm/bfloat16/rounded_product.h"
#include "cpu/gemm/matmul.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// Patches are gathered in chunks that stay in the second-level cache.
constexpr int64_t kChunkBytes = 192 << 10;
constexpr int64_t kMinChunkPixels = 96;
constexpr int64_t kMaxChunkPixels = 768;
// A filter's gradient is summed in parts whose number does not depend on the threads.
constexpr int64_t kMaxParts = 16;
constexpr int64_t kMaxPartsBytes = 4 << 20;
// With fewer input channels, the direct way leaves the vectors of their gradient mostly empty.
constexpr int64_t kFewestDirectInputs = 8;
// With more pairs of channels, products over patches sum a filter's gradient faster.
constexpr int64_t kMaxDirectPairs = 1 << 14;
constexpr int64_t kMaxPointwisePairs = 1 << 11;

// A filter that outgrows the second-level cache, over too few pixels to hide the cost of copying
// it.
constexpr int64_t kLargeFilter = 1 << 18;
constexpr int64_t kLargeFilterPixels = 264;
bool IsFilterBound(const Convolution& c) {
  return c.FilterSize() >= kLargeFilter && c.window.Outputs() <= 6 * kLargeFilterPixels;
}

bool IsPointwise(const Convolution& c) {
  return std::ranges::all_of(c.window.axes, [](const WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.input == axis.output;
  });
}

using AddFn = void (*)(const char* from, char* to, int64_t bytes);

template <typename T>
void Add(const char* from, char* to, int64_t bytes) {
  const T* __restrict source = reinterpret_cast<const T*>(from);
  T* __restrict target = reinterpret_cast<T*>(to);
  for (size_t i = 0; i < bytes / sizeof(T); ++i) target[i] += source[i];
}

AddFn AddFor(DType dtype) {
  if (dtype == DType::kInt32) return Add<uint32_t>;
  return RealPartOf(dtype) == DType::kFloat32 ? Add<float> : Add<double>;
}

// Copies `count` pieces, each of at least kMove bytes and at most twice that.
template <size_t kMove>
void CopyShortPieces(const char* from, int64_t from_stride, char* to, int64_t to_stride,
                     int64_t bytes, int64_t count) {
  const int64_t rest = bytes - static_cast<int64_t>(kMove);
  for (int64_t i = 0; i < count; ++i, from += from_stride, to += to_stride) {
    std::memcpy(to, from, kMove);
    std::memcpy(to + rest, from + rest, kMove);
  }
}

void CopyPieces(const char* from, int64_t from_stride, char* to, int64_t to_stride, int64_t bytes,
                int64_t count) {
  if (bytes <= 8) return CopyShortPieces<4>(from, from_stride, to, to_stride, bytes, count);
  if (bytes <= 16) return CopyShortPieces<8>(from, from_stride, to, to_stride, bytes, count);
  if (bytes <= 32) return CopyShortPieces<16>(from, from_stride, to, to_stride, bytes, count);
  if (bytes <= 64) return CopyShortPieces<32>(from, from_stride, to, to_stride, bytes, count);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride, from + i * from_stride, bytes);
}

// A convolution as matrix products. A patch is a row: all that one group sees of one window.
class Patches {
 public:
  explicit Patches(const Convolution& convolution)
      : c_(convolution),
        size_(static_cast<int64_t>(SizeOf(c_.dtype))),
        length_(c_.Places() * c_.group_inputs),
        chunk_(std::min(
            c_.window.Outputs(),
            std::clamp(kChunkBytes / (length_ * size_) / 24 * 24,
                       IsFilterBound(c_) ? kLargeFilterPixels : kMinChunkPixels, kMaxChunkPixels))),
        pixel_cost_(c_.FilterSize() * size_ / 64 + length_),
        in_place_(IsPointwise(c_)) {}

  void ComputeOutput() const {
    Share(c_.window.Outputs(), pixel_cost_, [&](int64_t begin, int64_t end) {
      ForEachChunk(begin, end, [&](int64_t first, int64_t count, int64_t group, char* buffer) {
        MatMul({c_.dtype, count, c_.group_outputs, length_, Gather(first, count, group, buffer),
                Filter(group), Output(first, group), c_.OutputChannels(), false,
                c_.epilogue.From(group * c_.group_outputs)});
      });
    });
  }

  // Windows overlap, so each image belongs to one thread. Where chunks end decides the order of the
  // sums, so they start afresh in sets of images that do not depend on the threads.
  void ComputeInputGradient() const {
    const int64_t pixels = c_.window.OutputsPerImage();
    const int64_t images =
        CeilDivide(IsFilterBound(c_) ? kLargeFilterPixels : kMinChunkPixels, pixels);
    ParallelFor(CeilDivide(c_.window.batch, images), images * pixels * pixel_cost_,
                [&](int64_t begin, int64_t end) {
                  for (int64_t set = begin; set < end; ++set) {
                    ComputeInputGradient(set * images,
                                         std::min(c_.window.batch, (set + 1) * images));
                  }
                });
  }

  void ComputeFilterGradient() const {
    const int64_t pixels = c_.window.Outputs();
    const int64_t bytes = c_.FilterSize() * size_;
    const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
        std::clamp<int64_t>(std::min(pixels / chunk_, kMaxPartsBytes / bytes), 1, kMaxParts)));
    const Scratch<char> sums((parts - 1) * bytes + 1);
    char* const filter = static_cast<char*>(c_.filter);
    ParallelFor(parts, pixels / parts * pixel_cost_, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        char* const sum = part == 0 ? filter : &sums[(part - 1) * bytes];
        const int64_t start = pixels * part / parts;
        ForEachChunk(
            start, pixels * (part + 1) / parts,
            [&](int64_t first, int64_t count, int64_t group, char* buffer) {
              MatMul({c_.dtype, length_, c_.group_outputs, count,
                      Gather(first, count, group, buffer).Transposed(),
                      MatrixView{Output(first, group), c_.OutputChannels()},
                      sum + group * c_.group_outputs * size_, c_.OutputChannels(), first > start});
            });
      }
    });
    for (int64_t part = 1; part < parts; ++part) {
      AddFor(c_.dtype)(&sums[(part - 1) * bytes], filter, bytes);
    }
  }

 private:
  void ComputeInputGradient(int64_t first_image, int64_t end_image) const {
    const int64_t pixels = c_.window.OutputsPerImage();
    const int64_t inputs = c_.window.InputsPerImage();
    if (!in_place_) {
      std::memset(Input(first_image * inputs, 0), 0,
                  (end_image - first_image) * inputs * c_.InputChannels() * size_);
    }
    ForEachChunk(first_image * pixels, end_image * pixels,
                 [&](int64_t first, int64_t count, int64_t group, char* buffer) {
                   MatMul({c_.dtype, count, length_, c_.group_outputs,
                           MatrixView{Output(first, group), c_.OutputChannels()},
                           Filter(group).Transposed(), in_place_ ? Input(first, group) : buffer,
                           in_place_ ? c_.InputChannels() : length_});
                   if (!in_place_) Scatter(first, count, group, buffer);
                 });
    c_.epilogue.Apply(Input(first_image * inputs, 0), (end_image - first_image) * inputs,
                      c_.InputChannels(), c_.InputChannels());
  }

  // Every range reads all of the filter, so with a large one each thread gets a single range.
  template <typename Body>
  void Share(int64_t count, int64_t cost, const Body& body) const {
    if (!IsFilterBound(c_)) return ParallelFor(count, cost, body);
    const int64_t parts = std::min<int64_t>(count, ThreadsAvailable());
    ParallelFor(parts, count / parts * cost, [&](int64_t begin, int64_t end) {
      body(count * begin / parts, count * end / parts);
    });
  }

  char* Input(int64_t pixel, int64_t group) const {
    return static_cast<char*>(c_.input) + (pixel * c_.groups + group) * c_.group_inputs * size_;
  }
  char* Output(int64_t pixel, int64_t group) const {
    return static_cast<char*>(c_.output) + (pixel * c_.groups + group) * c_.group_outputs * size_;
  }
  MatrixView Filter(int64_t group) const {
    return {static_cast<char*>(c_.filter) + group * c_.group_outputs * size_, c_.OutputChannels(),
            1, false, c_.derived};
  }

  template <typename Body>
  void ForEachChunk(int64_t begin, int64_t end, const Body& body) const {
    const Scratch<char> buffer(in_place_ ? 1 : CheckedMultiply(chunk_, length_ * size_));
    for (int64_t first = begin; first < end; first += chunk_) {
      for (int64_t group = 0; group < c_.groups; ++group) {
        body(first, std::min(chunk_, end - first), group, buffer.data());
      }
    }
  }

  // Calls move(in the input, in the run's first patch, bytes) for each stretch that is contiguous
  // in both.
  template <typename Move>
  void ForEachPiece(const WindowRun& run, int64_t group, char* patch, const Move& move) const {
    const int64_t tap_bytes = c_.group_inputs * size_;
    for (size_t i = 0; i < run.taps.size();) {
      const Tap tap = run.taps[i++];
      int64_t taps = 1;
      while (c_.groups == 1 && i < run.taps.size() && run.taps[i].pixel == tap.pixel + taps &&
             run.taps[i].place == tap.place + taps) {
        ++i;
        ++taps;
      }
      move(Input(tap.pixel, group), patch + tap.place * tap_bytes, taps * tap_bytes);
    }
  }

  MatrixView Gather(int64_t first, int64_t count, int64_t group, char* buffer) const {
    if (in_place_) return {Input(first, group), c_.InputChannels()};
    const int64_t patch_bytes = length_ * size_;
    ForEachRun(c_.window, first, first + count, [&](const WindowRun& run) {
      char* const patch = buffer + (run.first - first) * patch_bytes;
      if (std::ssize(run.taps) < c_.Places()) std::memset(patch, 0, run.count * patch_bytes);
      ForEachPiece(run, group, patch, [&](const char* input, char* piece, int64_t bytes) {
        CopyPieces(input, run.stride * c_.InputChannels() * size_, piece, patch_bytes, bytes,
                   run.count);
      });
    });
    return {buffer, length_};
  }

  void Scatter(int64_t first, int64_t count, int64_t group, char* buffer) const {
    const int64_t patch_bytes = length_ * size_;
    const AddFn add = AddFor(c_.dtype);
    ForEachRun(c_.window, first, first + count, [&](const WindowRun& run) {
      const int64_t stride = run.stride * c_.InputChannels() * size_;
      char* const patch = buffer + (run.first - first) * patch_bytes;
      ForEachPiece(run, group, patch, [&](char* input, const char* piece, int64_t bytes) {
        for (int64_t i = 0; i < run.count; ++i) {
          add(piece + i * patch_bytes, input + i * stride, bytes);
        }
      });
    });
  }

  const Convolution& c_;
  int64_t size_;    // Of an element.
  int64_t length_;  // Of a patch.
  int64_t chunk_;   // Patches gathered at once.
  int64_t pixel_cost_;
  bool in_place_;  // Whether the input's pixels are the patches.
};

// The output or the input's gradient, where the pixels are the rows of one matrix product.
void MultiplyPixels(const Convolution& c) {
  const MatrixView filter = c.layout == FilterLayout::kPlacesFirst
                                ? MatrixView{c.filter, c.group_outputs, 1, false, c.derived}
                                : MatrixView{c.filter, 1, c.group_inputs, false, c.derived};
  if (c.pass == ConvolutionPass::kOutput) {
    return MatMul({c.dtype, c.window.Outputs(), c.group_outputs, c.group_inputs,
                   MatrixView{c.input, c.group_inputs}, filter, c.output, c.group_outputs, false,
                   c.epilogue});
  }
  MatMul({c.dtype, c.window.Outputs(), c.group_inputs, c.group_outputs,
          MatrixView{c.output, c.group_outputs}, filter.Transposed(), c.input, c.group_inputs,
          false, c.epilogue});
}

// Whether each window is one pixel of the input, so that a pointwise filter meets no padding.
bool PicksPixels(const Convolution& c) {
  return std::ranges::all_of(c.window.axes, [](const WindowAxis& axis) {
    return axis.size == 1 && axis.before == 0 && axis.output - 1 <= (axis.input - 1) / axis.stride;
  });
}

// The output under a stride, as a pointwise convolution of the pixels that it picks.
void MultiplyPickedPixels(const Convolution& c) {
  const int64_t bytes = c.group_inputs * static_cast<int64_t>(SizeOf(c.dtype));
  const Scratch<char> picked(c.window.Outputs() * bytes);
  ParallelFor(c.window.Outputs(), bytes / 8 + 4, [&](int64_t begin, int64_t end) {
    ForEachRun(c.window, begin, end, [&](const WindowRun& run) {
      CopyPieces(static_cast<const char*>(c.input) + run.taps[0].pixel * bytes,
                 run.count > 1 ? run.stride * bytes : 0, &picked[run.first * bytes], bytes, bytes,
                 run.count);
    });
  });
  Convolution pointwise = c;
  pointwise.input = picked.data();
  MultiplyPixels(pointwise);
}

bool IsDepthwise(const Convolution& c) { return c.groups > 1 && c.group_inputs == 1; }

// Products over patches may be rounded, which repays gathering them unless much of them is padding.
bool GainsByRounding(const Convolution& c) {
  constexpr int64_t kFewestRoundedPixels = 16;
  return c.groups == 1 && c.window.OutputsPerImage() >= kFewestRoundedPixels &&
         SuitsBfloat16({c.dtype, c.window.Outputs(), c.group_outputs, c.Places() * c.group_inputs});
}

bool SuitsDirect(const Convolution& c) {
  if (c.dtype != DType::kFloat32 || (c.groups == 1 && IsPointwise(c)) || GainsByRounding(c))
    return false;
  if (c.pass == ConvolutionPass::kInputGradient) {
    return c.groups > 1 || c.group_inputs >= kFewestDirectInputs;
  }
  // A single output is a dot product, whose vectors run along the patch.
  if (c.OutputChannels() == 1 && c.group_inputs >= kFewestDirectInputs) return false;
  return c.pass == ConvolutionPass::kOutput ||
         c.group_inputs * c.group_outputs <=
             (c.Places() == 1 ? kMaxPointwisePairs : kMaxDirectPairs);
}

// For the ways that read the filter as TensorFlow stores it.
void ConvolveWithPlacesFirst(const Convolution& c, void (*way)(const Convolution&)) {
  if (c.layout == FilterLayout::kPlacesFirst) return way(c);
  const auto reorder = [&](char* to) {
    const Dims dims = {c.Places(), c.group_inputs, c.OutputChannels()};
    Copy({c.dtype, static_cast<char*>(c.filter), dims, {1, dims[0], dims[0] * dims[1]}},
         {c.dtype, to, dims, StridesOf(dims)});
  };
  const auto reordered = PreparedFilter<char>::KeptOrNew(
      c, "places first", {}, c.FilterSize() * static_cast<int64_t>(SizeOf(c.dtype)), reorder);
  Convolution plain = c;
  plain.filter = reordered->data();
  plain.derived = nullptr;
  plain.layout = FilterLayout::kPlacesFirst;
  way(plain);
}

}  // namespace

void ConvolveByPatches(const Convolution& convolution) {
  const Patches patches(convolution);
  switch (convolution.pass) {
    case ConvolutionPass::kOutput:
      return patches.ComputeOutput();
    case ConvolutionPass::kInputGradient:
      return patches.ComputeInputGradient();
    case ConvolutionPass::kFilterGradient:
      return patches.ComputeFilterGradient();
  }
}

void Convolve(const Convolution& c) {
  if (c.groups == 1 && IsPointwise(c) && c.pass != ConvolutionPass::kFilterGradient)
    return MultiplyPixels(c);
  if (c.groups == 1 && PicksPixels(c) && c.pass == ConvolutionPass::kOutput) {
    return MultiplyPickedPixels(c);
  }
  if (const int64_t side = WinogradSideFor(c); side > 0 && ConvolveByWinograd(c, side)) return;
  if (IsDepthwise(c) && kFloating.Contains(c.dtype)) {
    return ConvolveWithPlacesFirst(c, ConvolveDepthwise);
  }
  SuitsDirect(c) ? ConvolveDirectly(c) : ConvolveWithPlacesFirst(c, ConvolveByPatches);
}

}  // namespace capstan::cpu
