/* Saving and restoring layers and optimizers. capstan/saving.h has the files' own functions. */
#ifndef CAPSTAN_CHECKPOINT_H_
#define CAPSTAN_CHECKPOINT_H_

#include "capstan/layer.h"
#include "capstan/optimizer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Variables under keys. It takes a layer's variables as they are when the layer is added, and keeps
 * them alive. It is for one thread at a time. */
typedef struct Capstan_Checkpoint Capstan_Checkpoint;

TF_CAPI_EXPORT Capstan_Checkpoint* Capstan_NewCheckpoint(TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteCheckpoint(Capstan_Checkpoint* checkpoint);

/* The key is `name`. */
TF_CAPI_EXPORT void Capstan_CheckpointAddVariable(Capstan_Checkpoint* checkpoint, const char* name,
                                                  TFE_TensorHandle* variable, TF_Status* status);
/* The keys are NAME/PATH. A variable that has several keys is stored once, under the first. */
TF_CAPI_EXPORT void Capstan_CheckpointAddLayer(Capstan_Checkpoint* checkpoint, const char* name,
                                               Capstan_Layer* layer, TF_Status* status);
/* What training resumes from: NAME/iterations, NAME/learning_rate, NAME/random_state for the
 * process-wide stream, and NAME/PATH/SLOT for the variables of `layer`. If that is NULL, they are
 * `variables`, whose paths are their positions. */
TF_CAPI_EXPORT void Capstan_CheckpointAddOptimizer(Capstan_Checkpoint* checkpoint, const char* name,
                                                   Capstan_Optimizer* optimizer,
                                                   Capstan_Layer* layer,
                                                   TFE_TensorHandle** variables, int num_variables,
                                                   TF_Status* status);

/* As Capstan_SaveCheckpoint. */
TF_CAPI_EXPORT void Capstan_CheckpointSave(Capstan_Checkpoint* checkpoint, const char* prefix,
                                           TF_Status* status);
/* As Capstan_RestoreCheckpoint. It also refuses a file that has more under a layer's name than the
 * layer has. A variable that was saved without slots, because it was frozen, gets fresh ones. */
TF_CAPI_EXPORT void Capstan_CheckpointRestore(Capstan_Checkpoint* checkpoint, const char* prefix,
                                              TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_CHECKPOINT_H_ */
