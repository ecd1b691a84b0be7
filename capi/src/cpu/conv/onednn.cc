#include "cpu/conv/onednn.h"

#include <omp.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <dnnl.hpp>
#include <list>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "core/allocator.h"
#include "core/error.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu::onednn {
namespace {

using Desc = dnnl::memory::desc;
using Sizes = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

constexpr auto kFloat = dnnl::memory::data_type::f32;
// oneDNN's kernels keep sizes and byte offsets in 32 bits.
constexpr int64_t kMaxElements = int64_t{1} << 28;

// Never destroyed: other threads may still use it while the process exits.
const dnnl::engine& Engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::primitive_attr WithOurScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// The one difference between oneDNN 2 and 3. The result is empty if nothing implements it.
template <typename Primitive, typename... Args>
typename Primitive::primitive_desc Describe(const Args&... args) {
#if DNNL_VERSION_MAJOR >= 3
  return {Engine(), args..., WithOurScratch(), true};
#else
  return {typename Primitive::desc(args...), WithOurScratch(), Engine(), true};
#endif
}

template <typename Primitive, typename... Args>
typename Primitive::primitive_desc DescribeBackward(
    const dnnl::convolution_forward::primitive_desc& forward, const Args&... args) {
#if DNNL_VERSION_MAJOR >= 3
  return {Engine(), args..., forward, WithOurScratch(), true};
#else
  return {typename Primitive::desc(args...), WithOurScratch(), Engine(), forward, true};
#endif
}

// oneDNN sizes its work by the calling thread's OpenMP setting, which is the host's to keep. At 1
// it never starts a thread.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

// A primitive and the layouts of its arguments. Several threads may run it at once.
class Primitive {
 public:
  struct Argument {
    int name;
    Desc desc;
  };

  Primitive(const dnnl::primitive_desc_base& desc, std::initializer_list<Argument> arguments)
      : primitive_(desc.get()), arguments_(arguments), scratch_(desc.scratchpad_desc()) {}

  // The addresses come in the order of the arguments.
  void Run(std::initializer_list<void*> addresses) const try {
    const OneThread one_thread;
    const Scratch<char> scratch(scratch_.get_size() + 1);
    std::unordered_map<int, dnnl::memory> memories;
    auto address = addresses.begin();
    for (const auto& [name, desc] : arguments_) memories[name] = {desc, Engine(), *address++};
    if (scratch_.get_size() > 0)
      memories[DNNL_ARG_SCRATCHPAD] = {scratch_, Engine(), scratch.data()};
    primitive_.execute(dnnl::stream(Engine()), memories);
  } catch (const dnnl::error& error) {
    Fail(error.status == dnnl_out_of_memory ? Code::kResourceExhausted : Code::kInternal,
         "oneDNN {}", error.what());
  }

 private:
  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
  Desc scratch_;
};

struct Plan {
  std::optional<Primitive> main;     // Absent if oneDNN has no tuned code.
  std::optional<Primitive> reorder;  // Between our filter and the blocked one that `main` wants.
  size_t blocked_bytes = 0;
};

bool IsTuned(const dnnl::primitive_desc_base& desc) {
  return desc && std::string_view(desc.impl_info_str()).find("ref") == std::string_view::npos;
}

// A convolution in oneDNN's terms, which list the channels ahead of the spatial axes.
struct Geometry {
  explicit Geometry(const Convolution& c) {
    const bool is_flat = c.window.IsFlat();
    Sizes inputs = {c.window.batch, c.InputChannels()};
    Sizes outputs = {c.window.batch, c.OutputChannels()};
    Sizes weights = {c.group_outputs, c.group_inputs};
    for (const WindowAxis& axis : std::span(c.window.axes).subspan(is_flat ? 1 : 0)) {
      inputs.push_back(axis.input);
      outputs.push_back(axis.output);
      weights.push_back(axis.size);
      strides.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      before.push_back(axis.before);
      const int64_t end = (axis.output - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
      after.push_back(std::max<int64_t>(end - axis.before - axis.input, 0));
    }
    input = Desc(inputs, kFloat, is_flat ? Tag::nhwc : Tag::ndhwc);
    output = Desc(outputs, kFloat, is_flat ? Tag::nhwc : Tag::ndhwc);
    if (c.groups > 1) {
      weights.insert(weights.begin(), c.groups);
      filter = Desc(weights, kFloat, is_flat ? Tag::hwigo : Tag::dhwigo);
    } else {
      filter = Desc(weights, kFloat, is_flat ? Tag::hwio : Tag::dhwio);
    }
    any_filter = Desc(weights, kFloat, Tag::any);
  }

  Desc input, output, filter, any_filter;
  Sizes strides, gaps, before, after;
};

// Activations stay channels-last. Only the filter, which is small, is ever reordered.
Plan PlanConvolution(const Convolution& c) {
  const Geometry g(c);
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const auto forward = Describe<dnnl::convolution_forward>(dnnl::prop_kind::forward_training,
                                                           kDirect, g.input, g.any_filter, g.output,
                                                           g.strides, g.gaps, g.before, g.after);
  if (!forward) return {};

  Plan plan;
  const auto adopt = [&](const dnnl::primitive_desc_base& desc, int input, int filter, int output) {
    // Its "gemm" convolutions gather patches as we do, and more slowly.
    if (!IsTuned(desc) ||
        std::string_view(desc.impl_info_str()).find("gemm:") != std::string::npos) {
      return;
    }
    const Desc blocked = desc.query_md(dnnl::query::exec_arg_md, filter);
    plan.main = Primitive(desc, {{input, g.input}, {filter, blocked}, {output, g.output}});
    plan.blocked_bytes = blocked.get_size();
    if (blocked == g.filter) return;
    const bool is_result = filter == DNNL_ARG_DIFF_WEIGHTS;
    const Desc& from = is_result ? blocked : g.filter;
    const Desc& to = is_result ? g.filter : blocked;
    plan.reorder =
        Primitive(dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, WithOurScratch()),
                  {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  };
  if (c.pass == ConvolutionPass::kOutput) {
    adopt(forward, DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST);
  } else if (c.pass == ConvolutionPass::kInputGradient) {
    adopt(DescribeBackward<dnnl::convolution_backward_data>(forward, kDirect, g.input, g.any_filter,
                                                            g.output, g.strides, g.gaps, g.before,
                                                            g.after),
          DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST);
  } else {
    adopt(DescribeBackward<dnnl::convolution_backward_weights>(forward, kDirect, g.input,
                                                               g.any_filter, g.output, g.strides,
                                                               g.gaps, g.before, g.after),
          DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST);
  }
  return plan;
}

// Leaves out windows that are wider than the input or lie over much padding. oneDNN 2.6 gives wrong
// filter gradients for some strided windows with 15 pixels of it.
bool IsOrdinary(const WindowAxis& axis) {
  constexpr int64_t kMaxPadding = 6;
  const int64_t reach = (axis.size - 1) * axis.dilation + 1;
  const int64_t after = (axis.output - 1) * axis.stride + reach - axis.before - axis.input;
  return std::max(reach, axis.stride) <= axis.input &&
         std::max(axis.before, after) <= std::min(reach - 1, kMaxPadding);
}

// The pass and then the sizes.
using Key = std::array<int64_t, 23>;
using Cache = std::list<std::pair<Key, Plan>>;  // The most recently used first.

Cache& ThisThreadsCache() {
  thread_local Cache cache;
  return cache;
}

Key KeyOf(const Convolution& c) {
  Key key = {static_cast<int>(c.pass), c.window.batch, c.groups, c.group_inputs, c.group_outputs};
  int64_t* rest = &key[5];
  for (const WindowAxis& a : c.window.axes) {
    rest = std::ranges::copy(std::array{a.input, a.output, a.size, a.stride, a.dilation, a.before},
                             rest)
               .out;
  }
  return key;
}

// Making a primitive can fail, as where the system forbids generated code. Ours then serves.
Plan TryToPlan(const Convolution& c) try {
  const OneThread one_thread;
  return PlanConvolution(c);
} catch (const dnnl::error&) {
  return {};
}

const Plan& PlanFor(const Convolution& c) {
  Cache& plans = ThisThreadsCache();
  const Key key = KeyOf(c);
  const auto found = std::ranges::find(plans, key, &Cache::value_type::first);
  if (found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    plans.emplace_front(key, TryToPlan(c));
    if (plans.size() > kMaxCachedPlans) plans.pop_back();
  }
  return plans.front().second;
}

// Into how many equal parts the batch is cut for our threads, or 0 if it does not suit them.
int64_t PartsOf(const Convolution& c) {
  const int64_t batch = c.window.batch;
  const int64_t threads = ThreadCount();
  // Each part of a filter's gradient has sums of its own, so those parts are few.
  const bool sums = c.pass == ConvolutionPass::kFilterGradient;
  const int64_t fewest = sums || threads == 1 ? threads : std::min(batch, 4 * threads);
  const int64_t most = sums ? std::min(batch, 4 * threads) : batch;
  for (int64_t parts = fewest; parts <= most; ++parts) {
    if (batch % parts == 0 && (parts % threads == 0 || parts >= 3 * threads)) return parts;
  }
  return 0;
}

void AddParts(float* sums, int64_t parts, int64_t size) {
  ParallelFor(size, parts / 2 + 1, [&](int64_t begin, int64_t end) {
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = begin; i < end; ++i) sums[i] += sums[part * size + i];
    }
  });
}

}  // namespace

bool Convolve(const Convolution& c) {
  const int64_t parts = PartsOf(c);
  if (parts == 0) return false;
  Convolution part = c;
  part.window.batch /= parts;
  const int64_t inputs = part.window.batch * c.window.InputsPerImage() * c.InputChannels();
  const int64_t outputs = part.window.Outputs() * c.OutputChannels();
  if (!std::ranges::all_of(c.window.axes, IsOrdinary) ||
      std::max({inputs, outputs, c.FilterSize()}) > kMaxElements) {
    return false;
  }
  const Plan& plan = PlanFor(part);
  if (!plan.main) return false;

  const bool sums = c.pass == ConvolutionPass::kFilterGradient;
  const auto size = static_cast<int64_t>(plan.blocked_bytes / sizeof(float));
  const Scratch<float> blocked(sums ? parts * size : size);
  const auto reorder = [&](void* from, void* to) {
    if (plan.reorder) return plan.reorder->Run({from, to});
    std::memcpy(to, from, plan.blocked_bytes);
  };
  if (!sums) reorder(c.filter, blocked.data());
  const int64_t cost = outputs + part.window.Outputs() * c.FilterSize() / 32;
  ParallelFor(parts, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      float* const output = static_cast<float*>(c.output) + i * outputs;
      plan.main->Run(
          {static_cast<float*>(c.input) + i * inputs, &blocked[sums ? i * size : 0], output});
      c.epilogue.Apply(output, part.window.Outputs(), c.OutputChannels(), c.OutputChannels());
    }
  });
  if (sums) {
    AddParts(blocked.data(), parts, size);
    reorder(blocked.data(), c.filter);
  }
  return true;
}

size_t CachedPlans() { return ThisThreadsCache().size(); }

}  // namespace capstan::cpu::onednn
