#include "capstan/dataset.h"

#include "abi/boundary.h"
#include "abi/capstan/callback_handle.h"
#include "abi/capstan/nn/dataset_handle.h"
#include "abi/frames.h"
#include "nn/datasets/host_code.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_Pass {
  std::shared_ptr<nn::Pass> pass;  // A call keeps it, since a callback may delete the handle.
};

namespace {

template <typename Step>
Capstan_Dataset* DatasetAfter(Capstan_Dataset* dataset, TF_Status* status, const Step& step) {
  return Guard(status,
               [&] { return new Capstan_Dataset{step(Require(dataset, "dataset").dataset)}; });
}

Ref<const Callback> CallbackOrNull(const Capstan_Callback* callback) {
  return callback != nullptr ? callback->callback : nullptr;
}

}  // namespace

Capstan_Dataset* Capstan_DatasetFromTensors(TFE_TensorHandle** tensors, int num_tensors,
                                            TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Dataset{
        nn::Dataset::OfRows(RequireTensors(tensors, num_tensors, "tensors"))};
  });
}

Capstan_Dataset* Capstan_DatasetFromCallback(Capstan_Callback* open, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Dataset{nn::Dataset::OfCallback(Require(open, "open").callback)};
  });
}

void Capstan_DeleteDataset(Capstan_Dataset* dataset) { delete dataset; }

int64_t Capstan_DatasetCount(Capstan_Dataset* dataset) {
  return dataset != nullptr ? dataset->dataset.count() : 0;
}

Capstan_Dataset* Capstan_DatasetMap(Capstan_Dataset* dataset, Capstan_Callback* function,
                                    int threads, Capstan_Callback* start_thread,
                                    TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) {
    return input.Map(Require(function, "function").callback, threads, CallbackOrNull(start_thread));
  });
}

Capstan_Dataset* Capstan_DatasetFilter(Capstan_Dataset* dataset, Capstan_Callback* predicate,
                                       TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) {
    return input.Filter(Require(predicate, "predicate").callback);
  });
}

Capstan_Dataset* Capstan_DatasetShuffle(Capstan_Dataset* dataset, unsigned char has_seed,
                                        int64_t seed, int64_t buffer_size, TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) {
    return input.Shuffle(has_seed != 0 ? std::optional<uint64_t>(seed) : std::nullopt, buffer_size);
  });
}

Capstan_Dataset* Capstan_DatasetBatch(Capstan_Dataset* dataset, int64_t size,
                                      unsigned char drop_remainder, TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) {
    return input.Batch(size, drop_remainder != 0);
  });
}

Capstan_Dataset* Capstan_DatasetPaddedBatch(Capstan_Dataset* dataset, int64_t size,
                                            unsigned char drop_remainder, const double* paddings,
                                            int num_paddings, const int64_t* lengths,
                                            int num_lengths, TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) {
    const std::span values = RequireArray(paddings, num_paddings, "paddings");
    const std::span sizes = RequireArray(lengths, num_lengths, "lengths");
    return input.PaddedBatch(size, drop_remainder != 0, {values.begin(), values.end()},
                             Dims(sizes.begin(), sizes.end()));
  });
}

Capstan_Dataset* Capstan_DatasetCache(Capstan_Dataset* dataset, TF_Status* status) {
  return DatasetAfter(dataset, status, [](const nn::Dataset& input) { return input.Cache(); });
}

Capstan_Dataset* Capstan_DatasetPrefetch(Capstan_Dataset* dataset, int64_t count,
                                         Capstan_Callback* start_thread, TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) {
    return input.Prefetch(count, CallbackOrNull(start_thread));
  });
}

Capstan_Dataset* Capstan_DatasetTake(Capstan_Dataset* dataset, int64_t count, TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) { return input.Take(count); });
}

Capstan_Dataset* Capstan_DatasetSkip(Capstan_Dataset* dataset, int64_t count, TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) { return input.Skip(count); });
}

Capstan_Dataset* Capstan_DatasetRepeat(Capstan_Dataset* dataset, int64_t times, TF_Status* status) {
  return DatasetAfter(dataset, status,
                      [&](const nn::Dataset& input) { return input.Repeat(times); });
}

Capstan_Dataset* Capstan_DatasetShard(Capstan_Dataset* dataset, int64_t count, int64_t index,
                                      TF_Status* status) {
  return DatasetAfter(dataset, status,
                      [&](const nn::Dataset& input) { return input.Shard(count, index); });
}

Capstan_Dataset* Capstan_DatasetSplit(Capstan_Dataset* dataset, double fraction, int64_t seed,
                                      unsigned char validation, TF_Status* status) {
  return DatasetAfter(dataset, status, [&](const nn::Dataset& input) {
    const auto parts = input.Split(fraction, seed);
    return validation != 0 ? parts.second : parts.first;
  });
}

Capstan_Dataset* Capstan_DatasetZip(Capstan_Dataset* first, Capstan_Dataset* second,
                                    TF_Status* status) {
  return DatasetAfter(first, status, [&](const nn::Dataset& input) {
    return nn::Dataset::Zip({input, Require(second, "second").dataset});
  });
}

Capstan_Pass* Capstan_NewPass(Capstan_Dataset* dataset, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Pass{std::make_shared<nn::Pass>(Require(dataset, "dataset").dataset)};
  });
}

Capstan_TensorList* Capstan_PassNext(Capstan_Frame* frame, Capstan_Pass* pass, TF_Status* status) {
  return Guard(status, [&] {
    const std::shared_ptr<nn::Pass> held = Require(pass, "pass").pass;
    Tensors element;
    held->Next(HeldFrame(frame), element);
    // A tape would take a cached tensor for one that it has seen.
    for (Tensor& component : element) component = component.Alias();
    return new Capstan_TensorList{std::move(element)};
  });
}

void Capstan_DeletePass(Capstan_Pass* pass) { delete pass; }

void Capstan_InvocationAttach(Capstan_Invocation* invocation, Capstan_Callback* callback) {
  if (invocation == nullptr || invocation->misuse.code != Code::kOk) return;
  Guard(&invocation->misuse,
        [&] { nn::AttachCallback(invocation->call, Require(callback, "callback").callback); });
}

void Capstan_RunJob(int64_t ticket) {
  Guard(nullptr, [&] { nn::RunJob(ticket); });
}
