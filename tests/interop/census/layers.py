"""The layers and optimizers of Keras 3 and of tf_keras."""

import importlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from .tracing import Row, Table, f32, i32, i64, once, text, tf

VECTOR, SEQUENCE, IMAGE, VOLUME = f32(2, 6), f32(2, 6, 4), f32(2, 8, 8, 3), f32(2, 4, 4, 4, 3)
BY_RANK = {1: SEQUENCE, 2: IMAGE, 3: VOLUME}


class LayerCall:
    def __init__(self, make: Callable[[], Any]) -> None:
        self.layer = once(make)
        self.training = True

    def __call__(self, *inputs: Any) -> Any:
        flagged = "training" in inspect.signature(self.layer().call).parameters
        return self.layer()(*inputs, **({"training": self.training} if flagged else {}))


class Layers(Table):
    def build(self, names: str, inputs: list[Any], make: Callable[[Any], Any]) -> None:
        self.rows += [Row(name, LayerCall(partial(make, kind)), tuple(inputs))
                      for name, kind in self.members(names)]

    def add(self, names: str, x: Any, /, *arguments: Any, **options: Any) -> None:
        self.build(names, [x], lambda kind: kind(*arguments, **options))


def shared_layers(title: str) -> Layers:
    module = importlib.import_module(title).layers
    t = Layers(f"{title}.layers", module)
    t.add("ActivityRegularization BatchNormalization ELU Flatten Identity LayerNormalization "
          "LeakyReLU Masking PReLU ReLU Softmax UnitNormalization", SEQUENCE)
    t.add("BatchNormalization LayerNormalization RandomFlip", IMAGE)
    t.add("Activation", VECTOR, "gelu")
    t.add("Lambda", VECTOR, tf.square)
    t.add("Dense RepeatVector", VECTOR, 3)
    t.add("AlphaDropout Dropout GaussianDropout GaussianNoise Rescaling", VECTOR, 0.3)
    t.add("Add Average Concatenate Maximum Minimum Multiply Subtract AdditiveAttention Attention",
          [SEQUENCE, SEQUENCE])
    t.add("Dot", [VECTOR, VECTOR], 1, normalize=True)
    t.build("MultiHeadAttention", [SEQUENCE, SEQUENCE], lambda kind: kind(2, 3, dropout=0.1))
    for rank, x in BY_RANK.items():
        def sized(names: str, rank: int = rank) -> str:
            return " ".join(name.replace("#", f"{rank}D") for name in names.split())
        t.add(sized("AveragePooling# MaxPooling# UpSampling# ZeroPadding#"), x, 2)
        t.add(sized("Cropping#"), x, 1)
        t.add(sized("GlobalAveragePooling# GlobalMaxPooling#"), x)
        t.add(sized("Conv# Conv#Transpose"), x, 2, 3, strides=2)
        t.add(sized("SpatialDropout#"), x, 0.3)
        t.add(sized("ConvLSTM#"), f32(2, 3, *x.shape[1:]), 2, 2)
        if rank < 3:
            t.add(sized("DepthwiseConv#"), x, 2, dilation_rate=2)
            t.add(sized("SeparableConv#"), x, 2, 3)
    t.add("Conv1D", SEQUENCE, 4, 2, groups=2, padding="causal")
    t.add("GRU LSTM SimpleRNN", SEQUENCE, 3, return_sequences=True)
    t.build("GRUCell LSTMCell SimpleRNNCell", [SEQUENCE], lambda cell: module.RNN(cell(3)))
    t.build("RNN", [SEQUENCE], lambda kind: kind(module.GRUCell(3, dropout=0.2), unroll=True))
    t.build("StackedRNNCells", [SEQUENCE],
            lambda kind: module.RNN(kind([module.SimpleRNNCell(3), module.SimpleRNNCell(2)])))
    t.build("Bidirectional", [SEQUENCE], lambda kind: kind(module.SimpleRNN(3)))
    t.build("SpectralNormalization TimeDistributed", [SEQUENCE], lambda kind: kind(module.Dense(3)))
    t.add("EinsumDense", SEQUENCE, "abc,cd->abd", (6, 3))
    t.add("Embedding", i32(2, 3), 5, 4, mask_zero=True)
    t.add("GroupNormalization", SEQUENCE, 2)
    t.add("Normalization", VECTOR, mean=0.5, variance=2.0)
    t.add("Permute", SEQUENCE, (2, 1))
    t.add("Reshape", SEQUENCE, (3, 8))
    t.add("CenterCrop RandomCrop Resizing", IMAGE, 5, 6)
    t.add("RandomBrightness", IMAGE, 0.2, (0, 1))
    t.add("RandomContrast RandomRotation RandomZoom", IMAGE, 0.2)
    t.add("RandomTranslation", IMAGE, 0.2, 0.2)
    t.add("Discretization", VECTOR, [0.2, 0.6])
    t.add("Hashing", text(2, 1), 7)
    t.add("Hashing", i64(2, 1), 7, salt=3)
    t.add("HashedCrossing", (text(2, 1), i64(2, 1)), 7)
    for mode in ("one_hot", "multi_hot", "count"):
        t.add("CategoryEncoding", i32(2, 1), 5, mode)
    t.add("IntegerLookup", i64(2, 3), vocabulary=[1, 3], num_oov_indices=2)
    t.add("StringLookup", text(2, 3), vocabulary=["a", "b"], num_oov_indices=2)
    t.add("StringLookup", i64(2, 3), vocabulary=["a", "b"], invert=True)
    for split in ("whitespace", "character"):
        t.add("TextVectorization", text(2, 1), vocabulary=["a", "b"], split=split, ngrams=2)
    t.omit("InputLayer InputSpec Layer Wrapper", "computes nothing")
    t.omit("add average concatenate dot maximum minimum multiply subtract Input",
           "calls the layer of that name")
    t.omit("deserialize serialize", "runs in Python")
    return t


keras = shared_layers("keras")
for rank, x in BY_RANK.items():
    keras.add(f"AdaptiveAveragePooling{rank}D AdaptiveMaxPooling{rank}D", x, 3)
keras.add("AugMix", IMAGE, num_chains=1, chain_depth=1)
keras.add("AutoContrast CutMix Equalization MixUp RandAugment RandomElasticTransform RandomErasing "
          "RandomGaussianBlur RandomGrayscale RandomInvert RandomPerspective RMSNormalization",
          IMAGE)
keras.add("ContrastLimitedAdaptiveHistogramEqualization", IMAGE, tile_grid_size=(2, 2))
keras.add("RandomColorDegeneration RandomHue RandomSaturation RandomSharpness RandomShear",
          IMAGE, 0.3)
keras.add("RandomColorJitter", IMAGE, (0, 1), 0.2, 0.2, 0.2, 0.2)
keras.add("RandomPosterization", IMAGE, 4)
keras.add("Solarization", IMAGE, 0.1, 0.5)
keras.add("MaxNumBoundingBoxes", {
    "images": IMAGE, "bounding_boxes": {"boxes": f32(2, 3, 4), "labels": f32(2, 3)}}, 4,
    bounding_box_format="xyxy")
keras.add("MelSpectrogram", f32(2, 96), 32, 16, num_mel_bins=4, sampling_rate=8000)
keras.add("STFTSpectrogram", f32(2, 96, 1), frame_length=32, frame_step=16, window=None)
keras.add("ReversibleEmbedding", i32(2, 3), 5, 4)
keras.build("GroupQueryAttention", [SEQUENCE, SEQUENCE], lambda kind: kind(3, 4, 2))
keras.build("Pipeline", [IMAGE], lambda kind: kind([keras.namespace.Rescaling(2.0)]))
keras.omit("FlaxLayer JaxLayer TFSMLayer TorchModuleWrapper", "holds another program's ops")

tf_keras = shared_layers("tf_keras")
tf_keras.add("ThresholdedReLU", SEQUENCE, 0.5)
tf_keras.add("experimental.SyncBatchNormalization", SEQUENCE)
tf_keras.add("experimental.RandomFourierFeatures", VECTOR, 4)
tf_keras.add("CategoryEncoding", i32(2, 3), 5, "count", sparse=True)
tf_keras.add("RandomHeight RandomWidth", IMAGE, 0.2)
for implementation in (1, 2, 3):
    tf_keras.add("LocallyConnected1D", SEQUENCE, 2, 3, implementation=implementation)
tf_keras.add("LocallyConnected2D", f32(2, 4, 4, 3), 2, 3)
columns = tf.feature_column
tf_keras.build("DenseFeatures", [{"age": f32(2, 1), "city": text(2, 1)}], lambda kind: kind([
    columns.embedding_column(columns.categorical_column_with_hash_bucket("city", 9), 2),
    columns.indicator_column(columns.crossed_column(
        [columns.bucketized_column(columns.numeric_column("age"), [0.5]), "city"], 9))]))
tf_keras.omit("AbstractRNNCell", "abstract")


def optimizers(path: str, names: str, *variants: tuple[str, dict[str, Any]]) -> Table:
    library = importlib.import_module(path.split(".")[0])
    t = Table(path, library.optimizers.legacy if path.endswith("legacy") else library.optimizers)

    def start(kind: Any, options: dict[str, Any]) -> tuple[Any, list[Any]]:
        variable = getattr(library, "Variable", tf.Variable)
        return kind(**options), [variable(tf.ones([4, 4])) for _ in range(2)]

    def step(started: Callable[[], Any], gradient: Any, rows: Any) -> None:
        optimizer, weights = started()
        gradients = [gradient, tf.IndexedSlices(gradient, rows, tf.constant([4, 4]))]
        optimizer.apply_gradients(zip(gradients, weights))

    t.rows += [Row(name, step, (once(partial(start, kind, options)), f32(4, 4), i32(4)))
               for each, options in [(names, {}), *variants] for name, kind in t.members(each)]
    t.omit("Optimizer", "abstract")
    if t.namespace is library.optimizers:
        t.omit("deserialize get serialize", "runs in Python")
    return t


CLASSIC = "Adadelta Adagrad Adam Adamax Ftrl Nadam RMSprop SGD"
VARIANTS = [("SGD RMSprop", {"momentum": 0.9}), ("Adam", {"amsgrad": True}),
            ("RMSprop", {"momentum": 0.9, "centered": True}),
            ("Ftrl", {"l2_shrinkage_regularization_strength": 0.1})]
newest = optimizers("keras.optimizers", f"{CLASSIC} Adafactor AdamW Lamb Lion Muon "
                    "ScheduleFreeAdamW", *VARIANTS)
newest.omit("LossScaleOptimizer MultiOptimizer OptimizerMap", "holds other optimizers")

TABLES = [keras, tf_keras, newest, optimizers("tf_keras.optimizers.legacy", CLASSIC, *VARIANTS),
          optimizers("tf_keras.optimizers", f"{CLASSIC} Adafactor AdamW Lion", *VARIANTS)]
