"""Which ops TensorFlow's public API puts in a graph, and which of them Capstan lacks."""

import os

# One layer of tf_keras calls tf.keras, and must not find Keras 3 there.
os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", KERAS_BACKEND="tensorflow", TF_USE_LEGACY_KERAS="1")
