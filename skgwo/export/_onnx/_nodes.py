"""The ONNX nodes of a network, its labels and its novelty score."""

import numpy as np

from ..._checks import Array
from .._export_model import ExportModel
from .._folding import FoldedMap, FoldedNetwork, FoldedNoveltyDetector
from .._precision import FLOAT32_EPSILON
from ._graph import DOUBLE, FLOAT, Graph, add_interpolation
from ._inputs import InputReader


def select_precision(network: FoldedNetwork, input_precision: int) -> int:
    """Return float32, which is faster and smaller, if it keeps logits within about 1e-4."""
    coordinates = network.coordinates
    if input_precision == DOUBLE or not coordinates.is_compressed or coordinates.lookups:
        return DOUBLE
    if coordinates.projection or (abs(np.log10(coordinates.width)) > 30).any():
        return DOUBLE
    largest_exponent = 1 + abs(_compute_origin_exponents(network)).max()
    largest_offset = abs(coordinates.center / coordinates.width * coordinates.factor).max(initial=0)
    total_weight = (abs(network.weights).sum(axis=0) + abs(network.slopes).sum(axis=0)).max()
    amplification = total_weight * (largest_exponent + largest_offset)
    return (
        FLOAT if amplification * FLOAT32_EPSILON < 1e-4 and (network.reach or 1) > 1e-30 else DOUBLE
    )


def add_outputs(graph: Graph, network: FoldedNetwork, reader: InputReader) -> str:
    """Add the nodes of ``Network.outputs``, and of the inverse link."""
    rows, factor = _add_coordinates(graph, network.coordinates, reader)
    # The expanded square, with each coordinate's factor folded into its coefficients.
    linear_coefficients = 2 * (network.gamma * network.centers * factor).T
    linear = graph.add_node(
        "Gemm", rows, _pad_empty_matrix(linear_coefficients), _compute_origin_exponents(network)
    )
    squares = graph.add_node("Mul", rows, rows)
    if network.is_isotropic.all() and len(factor):
        squares = graph.add_node("MatMul", squares, factor[:, None] ** 2)
        curvature = network.gamma[:, :1]
    else:
        curvature = network.gamma * factor**2
    hidden = graph.add_node(
        "Exp", graph.add_node("Gemm", squares, _pad_empty_matrix(-curvature.T), linear)
    )

    centered_outputs = graph.add_node("Gemm", hidden, network.weights, network.bias)
    if network.slopes.any():
        centered_outputs = graph.add_node(
            "Gemm", rows, network.slopes * factor[:, None], centered_outputs
        )
    if network.reach is not None:
        shrinkage = graph.add_node(
            "Div", graph.add_node("Min", graph.add_row_maxima(hidden), network.reach), network.reach
        )
        centered_outputs = graph.add_node("Mul", shrinkage, centered_outputs)
    outputs = graph.add_node("Add", centered_outputs, network.prior)
    if network.limits is not None:
        outputs = graph.add_node(
            "Min", graph.add_node("Max", outputs, network.limits[0]), network.limits[1]
        )
    if network.link_width is not None:  # onnxruntime has no Sinh in double precision
        difference = graph.add_node(
            "Sub",
            graph.add_node("Exp", outputs),
            graph.add_node("Exp", graph.add_node("Neg", outputs)),
        )
        return graph.add_node("Mul", difference, network.link_width / 2)
    return graph.add_node("Exp", outputs) if network.link == "log" else outputs


def add_score(graph: Graph, novelty_detector: FoldedNoveltyDetector, reader: InputReader) -> str:
    """Add the nodes of ``NoveltyDetector.score_samples``."""
    rows, factor = _add_coordinates(graph, novelty_detector.coordinates, reader)
    offsets = graph.add_node("Sub", graph.add_node("Mul", rows, factor), novelty_detector.center)
    terms = [
        graph.add_node("Mul", graph.add_node("Gather", offsets, links, axis=1), weights)
        for links, weights in zip(novelty_detector.links.T, novelty_detector.weights.T, strict=True)
    ]
    residuals = graph.add_node("Sum", *terms)
    squares = graph.add_node("Mul", residuals, residuals)
    log_squared_sum = graph.add_node(
        "Log", graph.add_node("Gemm", squares, np.ones((len(factor), 1)), np.ones(1))
    )
    return graph.add_node(
        "Exp",
        add_interpolation(
            graph, log_squared_sum, novelty_detector.knots, novelty_detector.log_p_values
        ),
    )


def add_labels(graph: Graph, export_model: ExportModel, scores: str, output_name: str) -> None:
    """Add the label of each row, as a string or an int64."""
    classes = export_model.classes
    assert classes is not None
    labels = classes.astype(object if classes.dtype.kind in "UO" else np.int64)
    if (labels.astype(classes.dtype) != classes).any() or (
        classes.dtype.kind == "u" and labels.min() < 0
    ):
        raise ValueError(f"ONNX labels are strings or int64, which cannot hold {classes}.")
    if export_model.cutoff:
        scores = graph.add_node("Add", scores, np.array([export_model.cutoff, 0]))
    if labels.tolist() == list(range(len(labels))):
        graph.add_node("ArgMax", scores, axis=1, keepdims=0, output_name=output_name)
    else:
        graph.add_node(
            "Gather",
            labels,
            graph.add_node("ArgMax", scores, axis=1, keepdims=0),
            output_name=output_name,
        )


def _add_coordinates(
    graph: Graph, coordinates: FoldedMap, reader: InputReader
) -> tuple[str, Array]:
    """Add a matrix, and return it with the factors that turn its columns into the coordinates."""
    blocks = []
    components = None
    if len(coordinates.numeric_columns):
        if (projection := coordinates.projection) is None:
            rows = _add_imputation(graph, reader, coordinates.numeric_columns, coordinates.fill)
        else:
            rows = _add_imputation(graph, reader, projection.columns, projection.mean)
            centered = graph.add_node("Sub", rows, projection.mean)
            rows = components = graph.add_node("MatMul", centered, projection.loadings.T)
        rows = graph.add_node(
            "Div", graph.add_node("Sub", rows, coordinates.center), coordinates.width
        )
        rows = graph.add_node("Min", graph.add_node("Max", rows, coordinates.low), coordinates.high)
        blocks.append(_add_asinh(graph, rows) if coordinates.is_compressed else rows)
    if len(coordinates.indicator_columns):
        is_missing = graph.add_node(
            "IsNaN", reader.add_numeric_columns(coordinates.indicator_columns)
        )
        blocks.append(graph.add_node("Cast", is_missing, to=graph.precision))
    for lookup in coordinates.lookups:
        levels = reader.add_levels(lookup, components) if lookup.n_levels else reader.add_zeros()
        blocks.append(graph.add_node("Gather", lookup.table, levels))
    if not blocks:  # a constant model must still output one row per input row
        blocks.append(graph.add_node("Gather", np.zeros((1, 1)), reader.add_zeros()))
    factor = np.concatenate((coordinates.factor, coordinates.steps))
    factor = np.pad(factor, (0, coordinates.n_dims - len(factor)), constant_values=1)
    return blocks[0] if len(blocks) == 1 else graph.add_node("Concat", *blocks, axis=1), factor


def _add_imputation(graph: Graph, reader: InputReader, columns: Array, fill: Array) -> str:
    rows = reader.add_numeric_columns(columns)
    return graph.add_node("Where", graph.add_node("IsNaN", rows), fill, rows)


def _pad_empty_matrix(by_coordinate: Array) -> Array:
    """Give a constant model's empty matrix a row, for the one column of zeros that it reads."""
    return by_coordinate if len(by_coordinate) else np.zeros((1, by_coordinate.shape[1]))


def _add_asinh(graph: Graph, values: str) -> str:
    if graph.precision == FLOAT:  # the only precision in which onnxruntime has it
        return graph.add_node("Asinh", values)
    root = graph.add_node("Sqrt", graph.add_node("Add", graph.add_node("Mul", values, values), 1.0))
    return graph.add_node(
        "Mul",
        graph.add_node("Log", graph.add_node("Add", root, graph.add_node("Abs", values))),
        graph.add_node("Sign", values),
    )


def _compute_origin_exponents(network: FoldedNetwork) -> Array:
    return -network.offsets - (network.gamma * network.centers**2).sum(axis=1)
