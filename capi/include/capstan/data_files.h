/* Images, NumPy's arrays and TFRecord files, as tensors and as datasets. A list of names or paths
 * is a string vector. */
#ifndef CAPSTAN_DATA_FILES_H_
#define CAPSTAN_DATA_FILES_H_

#include "capstan/dataset.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A JPEG, PNG, GIF or BMP file as a viewer shows it: float32[height, width, channels], from 0 to
 * 255. There are 1 or 3 channels. A height and width of 0 are the image's own. With `crop` its
 * middle is cut out, where it would otherwise be stretched. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ReadImage(const char* path, int height, int width,
                                                   int channels, unsigned char crop,
                                                   TF_Status* status);
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_DecodeImage(const void* data, size_t num_bytes, int height,
                                                     int width, int channels, unsigned char crop,
                                                     TF_Status* status);
/* Such images with int32 labels, from a folder with a subfolder for each class. If `class_names` is
 * NULL, they are the subfolders' names in the order of their code points. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetFromImageFolder(const char* path, int height,
                                                               int width, int channels,
                                                               unsigned char crop,
                                                               TFE_TensorHandle* class_names,
                                                               TF_Status* status);
/* Empty unless the dataset comes of an image folder. */
TF_CAPI_EXPORT TFE_TensorHandle* Capstan_DatasetClassNames(Capstan_Dataset* dataset,
                                                           TF_Status* status);

TF_CAPI_EXPORT TFE_TensorHandle* Capstan_ReadNpy(const char* path, TF_Status* status);
/* The arrays' names, and then each array. If `names` is NULL or empty, that is all of them. */
TF_CAPI_EXPORT Capstan_TensorList* Capstan_ReadNpz(const char* path, TFE_TensorHandle* names,
                                                   TF_Status* status);
/* The rows of arrays that have equally many. They are read as they are needed. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetFromNpy(TFE_TensorHandle* paths, TF_Status* status);
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetFromNpz(const char* path, TFE_TensorHandle* names,
                                                       TF_Status* status);

/* What to take from each tf.train.Example, in order. */
typedef struct Capstan_Features Capstan_Features;

TF_CAPI_EXPORT Capstan_Features* Capstan_NewFeatures(void);
/* `dtype` is TF_FLOAT, TF_INT64 or TF_STRING. The first dimension may be -1, for any length.
 * `fallback` is a scalar to fill it with where it is missing, or NULL if that is an error. */
TF_CAPI_EXPORT void Capstan_FeaturesAdd(Capstan_Features* features, const char* name, int dtype,
                                        const int64_t* dims, int num_dims,
                                        TFE_TensorHandle* fallback, TF_Status* status);
/* An image file's bytes, decoded as by Capstan_DecodeImage. */
TF_CAPI_EXPORT void Capstan_FeaturesAddImage(Capstan_Features* features, const char* name,
                                             int height, int width, int channels,
                                             unsigned char crop, TF_Status* status);
TF_CAPI_EXPORT void Capstan_DeleteFeatures(Capstan_Features* features);
/* The records of plain, GZIP or ZLIB files. A path may have wildcards. If `features` is NULL or has
 * none, an element is a record's bytes. */
TF_CAPI_EXPORT Capstan_Dataset* Capstan_DatasetFromTFRecords(TFE_TensorHandle* paths,
                                                             Capstan_Features* features,
                                                             TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif /* CAPSTAN_DATA_FILES_H_ */
