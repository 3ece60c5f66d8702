"""Export to ONNX, with nothing but the onnx package."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.exceptions import NotFittedError

from ..._checks import import_extra
from .._export_model import ExportModel, build_export_model
from .._precision import LOGIT_TOLERANCE, find_float32_unsafe_columns

OPSET = 17
TEXT_OPSET = 20


def to_onnx(model: Any, *, dtype: DTypeLike | None = None, score_samples: bool = False) -> Any:
    """Convert a fitted network to a graph of standard ONNX operators.

    Parameters
    ----------
    model : estimator
        A fitted network, which may be :doc:`wrapped </deployment>` in a Pipeline, a threshold or a
        search.
    dtype : {numpy.float32, numpy.float64}, default=None
        Type of the input and of the numeric output. None is float32 if that can hold the
        model's numbers, and float64 if not, as with timestamps.
    score_samples : bool, default=False
        Whether to add a last output, ``score_samples``, of shape (n_rows, 1).

    Returns
    -------
    onnx.ModelProto
        A graph with the input ``X``, of shape (n_rows, n_features). A model with text columns
        has an input of shape (n_rows, 1) for each column instead, under that column's name,
        unless a selector drops it.
        Times are seconds, and a missing value is NaN or an empty string. A classifier outputs
        ``label`` (strings, or else int64) and ``probabilities``; a regressor outputs
        ``variable``, of shape (n_rows, n_targets).

    Raises
    ------
    ValueError
        If float32 is asked for and would change the predictions.
    """
    onnx = import_extra("onnx", "onnx")
    from . import _graph, _inputs, _nodes

    export_model = build_export_model(model, "to_onnx")
    if export_model.front_end is not None:
        raise ValueError(
            "Cannot export FilterBankFeatures to ONNX, which has no recursive filter. Use to_c, or "
            "export the steps after it."
        )
    if dtype is None:
        dtype = np.float64 if find_float32_unsafe_columns(export_model) else np.float32
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {dtype!r}.")
    if np.dtype(dtype) == np.float32:
        _check_float32(export_model)
    helper = onnx.helper
    network = export_model.network
    io_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    compute_type = (
        _nodes.select_precision(network, io_type)
        if export_model.classes is not None and not score_samples
        else _graph.DOUBLE
    )
    text_columns = {index for index, column in export_model.columns.items() if column.is_text}
    inputs: dict[int | None, _inputs.Input] = {None: _inputs.Input("X", io_type)}
    if text_columns:
        inputs = {
            index: _inputs.Input(
                name, onnx.TensorProto.STRING if index in text_columns else io_type
            )
            for index, name in enumerate(_make_input_names(export_model))
            if not export_model.is_dropped[index]
        }
    used_names = {part.name for part in inputs.values()}
    names = (name for name in map("v{}".format, count()) if name not in used_names)
    builder = _graph.Graph(TEXT_OPSET if text_columns else OPSET, compute_type, names.__next__)
    reader = _inputs.InputReader(builder, export_model, inputs)
    outputs = _nodes.add_outputs(builder, network, reader)
    width = 1 if text_columns else export_model.n_columns

    shape = [None, len(network.prior)]
    if export_model.classes is not None:
        _nodes.add_labels(builder, export_model, outputs, output_name="label")
        builder.add_node(
            "Softmax",
            builder.add_cast(outputs, compute_type, io_type),
            axis=1,
            output_name="probabilities",
        )
        is_text = export_model.classes.dtype.kind in "UO"
        label = onnx.TensorProto.STRING if is_text else onnx.TensorProto.INT64
        results = [("label", label, [None]), ("probabilities", io_type, shape)]
    else:
        builder.add_node("Cast", outputs, to=io_type, output_name="variable")
        results = [("variable", io_type, shape)]
    if score_samples:
        if (novelty_detector := export_model.novelty_detector) is None:
            raise NotFittedError(
                "score_samples needs a model that was saved after version 1. Refit it."
            )
        builder.add_node(
            "Cast",
            _nodes.add_score(builder, novelty_detector, reader),
            to=io_type,
            output_name="score_samples",
        )
        results.append(("score_samples", io_type, [None, 1]))
    graph = helper.make_graph(
        builder.nodes,
        "skgwo",
        [helper.make_tensor_value_info(*part, [None, width]) for part in inputs.values()],
        [helper.make_tensor_value_info(*result) for result in results],
        builder.constants,
    )
    # The newest IR version would exclude runtimes that are older than the onnx package.
    opsets = [helper.make_opsetid("", builder.opset)]
    return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="skgwo")


def _make_input_names(export_model: ExportModel) -> list[str]:
    """Return the columns' names, with underscores added to any that ONNX could not tell apart."""
    used_names = {"", "label", "probabilities", "variable", "score_samples"}
    names = []
    for name in export_model.names:
        while name in used_names:
            name += "_"
        used_names.add(name)
        names.append(name)
    return names


def _check_float32(export_model: ExportModel) -> None:
    """Reject a float32 graph whose errors would exceed ordinary rounding."""
    if unsafe_columns := find_float32_unsafe_columns(export_model, 10 * LOGIT_TOLERANCE):
        raise ValueError(
            f"float32 has too few digits for {unsafe_columns}, so the graph's predictions would "
            "differ. Export with float64."
        )
