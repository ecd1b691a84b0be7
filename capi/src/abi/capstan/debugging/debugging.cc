#include "capstan/debugging.h"

#include "abi/capstan/debugging/chrome_trace.h"
#include "abi/capstan/nn/handles.h"
#include "abi/capstan/type_lists.h"
#include "abi/frames.h"
#include "abi/name_lists.h"
#include "model/layer_summary.h"
#include "runtime/debug/monitor.h"
#include "runtime/debug/scopes.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_Profile {
  Ref<debug::Profile> profile;
};

namespace {

const debug::Profile& ProfileOf(Capstan_Profile* profile) {
  return *Require(profile, "profile").profile;
}

Tensor CountsInColumns(const Dims& counts, int64_t columns) {
  return Tensor::OfInts(counts, DType::kInt64).Reshaped({std::ssize(counts) / columns, columns});
}

}  // namespace

void Capstan_SetSourceLine(const char* line) {
  Guard(nullptr, [&] { debug::SourceScope::SetLine(line != nullptr ? line : ""); });
}

TF_Buffer* Capstan_LayerPath(Capstan_Layer* layer, TF_Status* status) {
  return Guard(status, [&] { return ToBuffer(HeldLayer(layer)->label().Path()); });
}

Capstan_TensorList* Capstan_LayerSummary(Capstan_Layer* layer, const int* dtypes, const int* ranks,
                                         int num_inputs, const int64_t* dims, int num_dims,
                                         TF_Status* status) {
  return Guard(status, [&] {
    const LayerSummary summary =
        Summarize(*HeldLayer(layer), RequireTypes(dtypes, ranks, num_inputs, dims, num_dims));
    std::vector<std::string> texts;
    Dims counts;
    for (const LayerSummary::Row& row : summary.rows) {
      texts.insert(texts.end(), {row.path, row.kind, row.outputs, row.same_as});
      counts.append(Dims{row.trainable, row.frozen});
    }
    return new Capstan_TensorList{{Tensor::OfString(summary.Text()),
                                   NamesToTensor(texts).Reshaped({std::ssize(summary.rows), 4}),
                                   CountsInColumns(counts, 2)}};
  });
}

Capstan_Frame* Capstan_FrameWithNanCheck(Capstan_Frame* frame, unsigned char enabled) {
  return Guard(nullptr, [&] {
    return new Capstan_Frame{debug::WithNanCheck(FrameOf(frame), enabled != 0)};
  });
}

Capstan_Profile* Capstan_NewProfile() {
  return Guard(nullptr, [] { return new Capstan_Profile{New<debug::Profile>()}; });
}

void Capstan_DeleteProfile(Capstan_Profile* profile) { delete profile; }

Capstan_Frame* Capstan_FrameWithProfile(Capstan_Frame* frame, Capstan_Profile* profile) {
  return Guard(nullptr, [&] {
    const Frame& outer = FrameOf(frame);
    return new Capstan_Frame{profile != nullptr ? debug::WithProfile(outer, *profile->profile)
                                                : outer};
  });
}

Capstan_TensorList* Capstan_ProfileRows(Capstan_Profile* profile, unsigned char by_layer,
                                        TF_Status* status) {
  return Guard(status, [&] {
    std::vector<std::string> names;
    Dims counts;
    for (const auto& row :
         by_layer != 0 ? ProfileOf(profile).ByLayer() : ProfileOf(profile).ByOp()) {
      names.push_back(row.name);
      counts.append(Dims{row.calls, row.nanoseconds, row.backward_nanoseconds, row.allocated_bytes,
                         row.peak_bytes});
    }
    return new Capstan_TensorList{{NamesToTensor(names), CountsInColumns(counts, 5)}};
  });
}

TF_Buffer* Capstan_ProfileTables(Capstan_Profile* profile, int most_rows, TF_Status* status) {
  return Guard(status, [&] {
    Check(most_rows >= 0, "the number of rows is negative: {}", most_rows);
    return ToBuffer(ProfileOf(profile).Tables(most_rows));
  });
}

TF_Buffer* Capstan_ProfileChromeTrace(Capstan_Profile* profile, TF_Status* status) {
  return Guard(status, [&] { return ToBuffer(ChromeTrace(ProfileOf(profile).timeline())); });
}
