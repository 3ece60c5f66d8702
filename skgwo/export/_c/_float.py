"""C code that predicts and scores novelty in floating point."""

import numpy as np

from ..._checks import Array
from .._export_model import ExportModel
from .._folding import FoldedMap, FoldedNetwork, FoldedNoveltyDetector
from ._coordinates import InputSchema, emit_encoded_coordinates, get_column_expression
from ._writer import FLOAT_TEMPLATES, CodeWriter

BYTES = {"float": 4, "double": 8}


def add_prediction(writer: CodeWriter, export_model: ExportModel, schema: InputSchema) -> int:
    """Add the public functions that predict, and return the bytes of their arrays."""
    network = export_model.network.to_log_odds() if export_model.is_binary else export_model.network
    _add_outputs(writer, network, schema)
    if export_model.classes is None:
        if network.link_width is not None:
            writer.add_table(
                "link_width", network.link_width, "The width of each target's asinh scale."
            )
        writer.add_code(
            FLOAT_TEMPLATES["regressor"],
            value=writer.fill_template(FLOAT_TEMPLATES[f"invert_{network.link}"]),
        )
    else:
        code = (
            FLOAT_TEMPLATES["two_classes"]
            if export_model.is_binary
            else FLOAT_TEMPLATES["classifier"]
        )
        writer.add_code(code, cutoff=writer.format_literal(export_model.cutoff))
    n_values = len(export_model.network.prior)
    n_reals = sum(network.weights.shape)
    return BYTES[writer.fields["input"]] * n_values + BYTES[writer.fields["real"]] * n_reals


def _add_outputs(writer: CodeWriter, network: FoldedNetwork, schema: InputSchema) -> None:
    """Add ``name_outputs``, which keeps no more than a number per neuron and output in memory."""
    n_neurons, n_outputs = network.weights.shape
    order = (~network.is_isotropic).argsort(kind="stable")
    if network.coordinates.n_dims:
        _add_accumulator(writer, network, order)
    statement_format = "${{name}}_add({}, {}, distance, out);"
    lines = add_float_coordinates(writer, network.coordinates, schema, "", statement_format)

    factors = np.where(network.is_isotropic, network.gamma.max(axis=1, initial=0), 1)
    writer.add_table("gamma", factors[order], "The factor for each neuron's squared distance.")
    writer.add_table(
        "offset", network.offsets[order], "The constant contribution of the inactive coordinates."
    )
    writer.add_table("weight", network.weights[order], "Each neuron's weight in each output.")
    writer.add_table("bias", network.bias, "The intercept minus the prior.")
    writer.add_table("prior", network.prior, "The best constant outputs.")
    finish = [FLOAT_TEMPLATES["prior"]]
    if network.reach is not None:
        finish.insert(0, FLOAT_TEMPLATES["shrink"])
    if network.limits is not None:
        writer.add_table("minimum", network.limits[0], "The minimum of each output.")
        writer.add_table("maximum", network.limits[1], "The maximum of each output.")
        finish.append(FLOAT_TEMPLATES["limit"])
    sizes = {"n_neurons": n_neurons, "n_outputs": n_outputs}
    reach = writer.format_literal(-np.log(network.reach or 1))
    finish_code = writer.indent_lines(finish, reach=reach, **sizes)
    writer.add_code(
        FLOAT_TEMPLATES["outputs"], body=writer.indent_lines(lines), finish=finish_code, **sizes
    )


def _add_accumulator(writer: CodeWriter, network: FoldedNetwork, order: Array) -> None:
    """Add ``name_add``, for an `order` that has the isotropic neurons first."""
    centers = network.centers[order]
    gamma = network.gamma[order]
    steps = []
    if n_isotropic := int(network.is_isotropic.sum()):
        purpose = "The isotropic neurons' centers, by coordinate."
        writer.add_table("center", centers[:n_isotropic].T, purpose)
        steps.append(FLOAT_TEMPLATES["add_isotropic"])
    coordinate, neuron = np.nonzero(gamma[n_isotropic:].T)
    if len(neuron := neuron + n_isotropic):
        purpose = "The diagonal neurons' center in each coordinate that they use."
        writer.add_table("term_center", centers[neuron, coordinate], purpose)
        writer.add_table(
            "term_root", gamma[neuron, coordinate] ** 0.5, "The square root of each term's gamma."
        )
        writer.add_table("term_neuron", neuron, "The neuron of each term.")
        term_starts = np.searchsorted(coordinate, np.arange(gamma.shape[1] + 1))
        writer.add_table("first_term", term_starts, "The index of each coordinate's first term.")
        steps.append(FLOAT_TEMPLATES["add_terms"])
    if network.slopes.any():
        writer.add_table("slope", network.slopes, "The linear term's weights for each coordinate.")
        steps.append(FLOAT_TEMPLATES["add_linear"])
    writer.add_code(
        FLOAT_TEMPLATES["add"],
        body=writer.indent_lines(steps, n_isotropic=n_isotropic, n_outputs=len(network.prior)),
    )


def add_score(
    writer: CodeWriter, novelty_detector: FoldedNoveltyDetector, schema: InputSchema
) -> None:
    """Add ``name_score_samples``."""
    # The linker keeps shared tables even if a program never reads them.
    writer.links_tables_once = False
    lines = add_float_coordinates(
        writer, novelty_detector.coordinates, schema, "novelty_", "z[{}] = {};"
    )
    knots = novelty_detector.knots
    links = novelty_detector.links
    weights = novelty_detector.weights
    writer.add_table("novelty_center", novelty_detector.center, "The mean of each coordinate.")
    writer.add_table(
        "novelty_link", links, "Each coordinate, and the two on which it is regressed."
    )
    writer.add_table("novelty_weight", weights, "The weights that give the standardized residual.")
    ramps = np.column_stack((knots[:-1], np.diff(knots), np.diff(novelty_detector.log_p_values)))
    writer.add_table(
        "novelty_ramp", ramps, "The calibration: each segment's start, length and change in log p."
    )
    writer.add_code(
        FLOAT_TEMPLATES["score"],
        body=writer.indent_lines(lines),
        n_dims=len(links),
        n_ramps=len(ramps),
    )


def add_float_coordinates(
    writer: CodeWriter,
    coordinates: FoldedMap,
    schema: InputSchema,
    prefix: str,
    statement_format: str,
) -> list[str]:
    """Return statements that apply `statement_format` to each coordinate's index and value."""
    is_wide = writer.fields["input"] == "double"
    symbol_prefix = f"{writer.fields['name']}_{prefix}"
    writer.add_code(
        FLOAT_TEMPLATES["is_missing"],
        width=64 if is_wide else 32,
        infinity="UINT64_C(0xFFE0000000000000)" if is_wide else "UINT32_C(0xFF000000)",
    )
    if (projection := coordinates.projection) is not None:
        writer.add_table(f"{prefix}mean", projection.mean, "The mean of each column.")
        writer.add_table(
            f"{prefix}loading", projection.loadings, "Each column's weight in each component."
        )
        column = get_column_expression(writer, prefix, projection.columns, "j")
        writer.add_code(
            FLOAT_TEMPLATES["project"],
            symbol_prefix=symbol_prefix,
            column=column,
            value=writer.format_input(column),
            n_columns=len(projection.columns),
        )
    lines = []
    if n_numeric := len(coordinates.numeric_columns):
        _add_column_scaling(writer, coordinates, prefix)
        value = f"{symbol_prefix}project(x, i)"
        if projection is None:
            value = writer.format_input(
                get_column_expression(writer, prefix, coordinates.numeric_columns, "i")
            )
        statement = statement_format.format("i", f"{symbol_prefix}scale_input(&input, i)")
        lines = [
            f"for (i = 0; i < {n_numeric}; i++) {{",
            f"    const $input input = {value};",
            f"    {statement}",
            "}",
        ]
    lines += emit_encoded_coordinates(writer, coordinates, schema, prefix, statement_format)
    return lines or ["(void)x;"]


def _add_column_scaling(writer: CodeWriter, coordinates: FoldedMap, prefix: str) -> None:
    center = coordinates.center
    width = coordinates.width
    symbol_prefix = f"{writer.fields['name']}_{prefix}"
    limit = 1e150 if writer.is_double else 1e18
    for suffix, values, purpose in (
        ("median", center, "The median of each numeric column."),
        ("inverse_width", 1 / width, "The reciprocal of its width."),
        ("low", coordinates.low.clip(-limit), "Its minimum, in widths from the median."),
        ("high", coordinates.high.clip(max=limit), "Its maximum."),
        ("fill", (coordinates.fill - center) / width, "Its imputed value."),
        ("factor", coordinates.factor, "Its factor."),
    ):
        writer.add_table(prefix + suffix, values, purpose)
    compressed = "value"
    if coordinates.is_compressed:
        writer.add_code(FLOAT_TEMPLATES["asinh"])
        compressed = f"{writer.fields['name']}_asinh(value)"
    writer.add_code(
        FLOAT_TEMPLATES["scale_input"],
        symbol_prefix=symbol_prefix,
        fill=f"{symbol_prefix}fill(i)",
        compressed=compressed,
    )
