#include "capstan/batches.h"

#include "abi/boundary.h"
#include "nn/batches.h"

using namespace capstan;
using namespace capstan::abi;

int Capstan_BatchCount(TFE_TensorHandle** tensors, int num_tensors, int batch_size,
                       unsigned char shuffle, unsigned char sharded, TF_Status* status) {
  return Guard(status, [&] {
    const TensorSpan data = RequireTensors(tensors, num_tensors, "tensors");
    return nn::Batching(data, batch_size, shuffle != 0, sharded != 0).num_batches();
  });
}

Capstan_TensorList* Capstan_DealBatches(TFE_TensorHandle** tensors, int num_tensors, int batch_size,
                                        unsigned char shuffle, unsigned char sharded,
                                        TF_Status* status) {
  return Guard(status, [&] {
    const TensorSpan data = RequireTensors(tensors, num_tensors, "tensors");
    return new Capstan_TensorList{
        nn::Batching(data, batch_size, shuffle != 0, sharded != 0).Deal()};
  });
}
