"""The generator alone, as a graph from noise to the data's units, in a file for other runtimes."""

import importlib.util
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np
from keras import ops

from keras_calgan.files import atomic_path, ending
from keras_calgan.keras_internals import all_layers
from keras_calgan.types import FilePath, Tensor

# Maps noise, or `[noise, labels]`, to float examples in the data's units.
Generate = Callable[[Tensor | Sequence[Tensor]], Tensor]

_FORMATS = {"": "tf_saved_model", ".tflite": "litert", ".onnx": "onnx"}
# What else Keras needs for a format on a backend. The command line exports on TensorFlow.
_CONVERTERS = {
    ("onnx", "tensorflow"): "tf2onnx",
    ("onnx", "torch"): "onnx",
    ("onnx", "jax"): "jax2onnx",
    ("litert", "torch"): "litert_torch",
    ("tf_saved_model", "torch"): "torch_xla",
}


class _Generator(keras.Model):
    def __init__(self, network: keras.Model, generate: Generate) -> None:
        super().__init__(name="generator", dtype="float32")
        self.network, self._generate = network, generate

    def call(self, inputs: Tensor | Sequence[Tensor]) -> Tensor:
        return self._generate(inputs)


def export(
    network: keras.Model,
    generate: Generate,
    specs: list[keras.InputSpec],
    path: FilePath,
    format: str | None,
    **kwargs: object,
) -> None:
    """Writes `generate`, which uses the weights of `network` and takes inputs like `specs`.

    With no `format`, the ending of `path` chooses. Nothing appears there until all is written.
    """
    path = Path(path).expanduser().resolve()
    format = format or _format_for(path)
    halved = any(layer.compute_dtype.endswith("float16") for layer in all_layers(network))
    needs_rewrite = format == "litert" or (format == "onnx" and halved)
    _check_possible(format, path, halved)
    verbose = kwargs.pop("verbose", None)
    if needs_rewrite and keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        generate = _portable(generate, for_litert=format == "litert")
        if format == "litert":
            # Keras would also allow TensorFlow's own operations, which LiteRT's interpreter lacks.
            kwargs.setdefault("target_spec", {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]})
    inputs = [np.zeros((1, *spec.shape[1:]), spec.dtype) for spec in specs]
    generator = _Generator(network, generate)
    generator(inputs if len(specs) > 1 else inputs[0])
    kwargs.setdefault("input_signature", [specs] if len(specs) > 1 else specs)
    # A whole folder is staged, since some formats write a second file beside the first.
    home = path if path.is_dir() else path.parent
    with atomic_path(home) as staged, warnings.catch_warnings(action="ignore"):
        staged.mkdir()
        try:
            generator.export(str(staged / path.relative_to(home)), format, verbose=False, **kwargs)
        except (OSError, ImportError, MemoryError):
            raise
        except Exception as error:  # Each converter has exceptions of its own.
            advice = "" if format == "tf_saved_model" else " Try a SavedModel: give a folder."
            raise ValueError(f"Cannot export as {format}: {_gist(error)}.{advice}") from error
    if verbose is not False:
        print(f"Wrote {path}")


def _format_for(path: Path) -> str:
    if ending(path) not in _FORMATS:
        raise ValueError(
            f"Cannot export to {path.name}. End the name in .tflite for LiteRT or .onnx for ONNX, "
            "or give a folder's name for a SavedModel."
        )
    return _FORMATS[ending(path)]


def _check_possible(format: str, path: Path, halved: bool) -> None:
    backend = keras.backend.backend()
    converter = _CONVERTERS.get((format, backend))
    missing = converter is not None and importlib.util.find_spec(converter) is None
    if missing and converter in ("tf2onnx", "onnx"):
        raise ImportError(f'ONNX needs {converter}. Run `pip install "keras-calgan[onnx]"`.')
    stays_halved = halved and format in ("onnx", "litert") and backend != "tensorflow"
    if missing or stays_halved or (format, backend) == ("litert", "jax"):
        raise ValueError(
            f"This model cannot be written as {format} on {backend}. Call "
            '`model.save("gan.keras")`, then run `keras-calgan export gan.keras --out '
            f"{path.name}`, which converts it on TensorFlow."
        )
    if format.endswith("saved_model") and path.is_file():
        raise FileExistsError(f"{path} is a file, and a SavedModel is a folder. Choose another.")
    if not format.endswith("saved_model") and path.is_dir():
        raise FileExistsError(f"{path} is a folder, and {format} is a file. Choose another.")


def _gist(error: Exception) -> str:
    """One line of a converter's report, which can run to pages."""
    if operations := re.findall(r"'tf\.(\w+)' op is neither", str(error)):
        return f"LiteRT lacks {', '.join(sorted(set(operations)))}"
    return (str(error).strip() or repr(error)).splitlines()[0][:300].rstrip(".")


def _portable(generate: Generate, for_litert: bool) -> Generate:
    """Rewrites the TensorFlow graph of `generate` to do without what other runtimes lack.

    16-bit floats become float32. LiteRT also has neither float64 nor erf, and its converter loses
    track of the shapes that upsampling computes.
    """
    import tensorflow as tf

    lacking = [tf.float16, tf.bfloat16, *([tf.float64] if for_litert else [])]
    codes = {dtype.as_datatype_enum for dtype in lacking}
    erf = tf.function(_erf).get_concrete_function(tf.TensorSpec(None, "float32")).function_def

    def rewritten(inputs: Tensor | Sequence[Tensor]) -> Tensor:
        if tf.executing_eagerly():
            return generate(inputs)
        traced = tf.function(generate, autograph=False).get_concrete_function(inputs)
        graph = traced.graph.as_graph_def()
        for node in list(graph.node):
            for attribute in node.attr.values():
                if attribute.type in codes:
                    attribute.type = tf.float32.as_datatype_enum
                elif attribute.tensor.dtype in codes:
                    values = tf.make_ndarray(attribute.tensor).astype("float32")
                    attribute.tensor.CopyFrom(tf.make_tensor_proto(values))
            if for_litert and node.op == "Erf":
                if erf not in graph.library.function:
                    graph.library.function.append(erf)
                node.op = erf.signature.name
                node.ClearField("attr")
            elif for_litert and node.op == "Reshape":
                shape = traced.graph.get_tensor_by_name(f"{node.name}:0").shape
                if shape[1:].is_fully_defined():
                    known = tf.make_tensor_proto([-1 if n is None else n for n in shape], tf.int32)
                    sides = graph.node.add(name=f"{node.name}/known_shape", op="Const")
                    sides.attr["dtype"].type = node.attr["Tshape"].type = known.dtype
                    sides.attr["value"].tensor.CopyFrom(known)
                    node.input[1] = sides.name
        given = [*keras.tree.flatten(inputs), *traced.captured_inputs]
        feeds = {
            slot.name: tf.cast(x, "float32") if x.dtype in lacking else tf.identity(x)
            for slot, x in zip(traced.inputs, given, strict=True)
        }
        return tf.graph_util.import_graph_def(graph, feeds, [traced.outputs[0].name])[0]

    return rewritten


def _erf(x: Tensor) -> Tensor:
    """Abramowitz and Stegun's formula 7.1.26, whose error is near float32's own."""
    t = 1 / (1 + 0.3275911 * ops.abs(x))
    series = 0.0
    for coefficient in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = (series + coefficient) * t
    return ops.sign(x) * (1 - series * ops.exp(-x * x))
