/* Training from C: a network of two layers learns exclusive or. */
#include <stdio.h>
#include <stdlib.h>

#include "capstan/capstan.h"

enum { kExamples = 4, kLayers = 2, kVariables = 2 * kLayers, kSteps = 200 };

static void Check(const TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) {
    (void)fprintf(stderr, "%s\n", TF_Message(status));
    exit(EXIT_FAILURE);
  }
}

/* A result is a handle, or a status with its low bit set. */
static TFE_TensorHandle* Unwrap(Capstan_Result result) {
  /* NOLINTBEGIN(performance-no-int-to-ptr) */
  if (result & 1) Check((const TF_Status*)(result - 1));
  return (TFE_TensorHandle*)result;
  /* NOLINTEND(performance-no-int-to-ptr) */
}

static TFE_TensorHandle* NewMatrix(const float* values, int64_t columns) {
  const int64_t dims[] = {kExamples, columns};
  return Unwrap(
      Capstan_NewTensor(NULL, TF_FLOAT, dims, 2, values, sizeof(float) * kExamples * columns));
}

static void Step(Capstan_Layer* model, Capstan_Optimizer* optimizer, TFE_TensorHandle* x,
                 TFE_TensorHandle* y, TF_Status* status) {
  TFE_Tape* tape = Capstan_NewTape(/*persistent=*/0, /*watch_accessed_variables=*/1);
  Capstan_Frame* frame = Capstan_FrameWithTape(NULL, tape);
  TFE_TensorHandle* logits = Unwrap(Capstan_LayerCall(frame, model, x, /*training=*/1));
  TFE_TensorHandle* loss =
      Unwrap(Capstan_Loss(frame, "BinaryCrossEntropy", NULL, y, logits, /*weights=*/NULL));
  Capstan_DeleteFrame(frame);

  TFE_TensorHandle* variables[kVariables];
  Capstan_TensorList* trainable = Capstan_LayerVariables(model, /*trainable_only=*/1, status);
  Check(status);
  Capstan_TensorListGet(trainable, variables, kVariables);
  Capstan_DeleteTensorList(trainable);

  TFE_TensorHandle* gradients[kVariables];
  TFE_TapeGradients(tape, &loss, 1, variables, kVariables, NULL, gradients, status);
  Check(status);
  Capstan_OptimizerApply(NULL, optimizer, variables, gradients, NULL, kVariables, status);
  Check(status);

  Capstan_DeleteTensors(gradients, kVariables);
  Capstan_DeleteTensors(variables, kVariables);
  TFE_DeleteTensorHandle(loss);
  TFE_DeleteTensorHandle(logits);
  TFE_DeleteTape(tape);
}

static Capstan_Layer* NewModel(TF_Status* status) {
  const char* const arguments[kLayers] = {"units=8, activation=tanh", "units=1"};
  Capstan_Layer* layers[kLayers];
  for (int i = 0; i < kLayers; ++i) {
    layers[i] = Capstan_NewLayer("Dense", arguments[i], status);
    Check(status);
  }
  Capstan_Layer* model = Capstan_NewSequential(layers, kLayers, status);
  Check(status);
  for (int i = 0; i < kLayers; ++i) Capstan_DeleteLayer(layers[i]);
  return model;
}

int main(void) {
  TF_Status* status = TF_NewStatus();
  Capstan_SetRandomSeed(1, status);
  Check(status);
  Capstan_Layer* model = NewModel(status);
  Capstan_Optimizer* optimizer = Capstan_NewOptimizer("Adam", "learning_rate=0.05", status);
  Check(status);

  TFE_TensorHandle* x = NewMatrix((const float[]){0, 0, 0, 1, 1, 0, 1, 1}, 2);
  TFE_TensorHandle* y = NewMatrix((const float[]){0, 1, 1, 0}, 1);
  for (int step = 0; step < kSteps; ++step) Step(model, optimizer, x, y, status);

  TFE_TensorHandle* logits = Unwrap(Capstan_LayerCall(NULL, model, x, /*training=*/0));
  float scores[kExamples];
  Unwrap(Capstan_ReadTensor(logits, TF_FLOAT, scores, sizeof scores));
  printf("predictions %d %d %d %d\n", scores[0] > 0, scores[1] > 0, scores[2] > 0, scores[3] > 0);

  TFE_TensorHandle* tensors[] = {x, y, logits};
  Capstan_DeleteTensors(tensors, 3);
  Capstan_DeleteOptimizer(optimizer);
  Capstan_DeleteLayer(model);
  TF_DeleteStatus(status);
  return EXIT_SUCCESS;
}
