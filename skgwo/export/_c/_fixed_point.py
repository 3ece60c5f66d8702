"""C code that predicts and scores novelty in fixed-point arithmetic."""

import textwrap
from typing import Any

import numpy as np

from ..._checks import Array
from .._export_model import ExportModel
from .._quantization import (
    EXPONENT_BITS,
    POLYNOMIALS,
    PRODUCT_SHIFT,
    IntegerModel,
    IntegerNovelty,
    QuantizedFeatures,
    QuantizedNeurons,
    is_sparse_layout,
)
from ._coordinates import InputSchema, emit_encoded_coordinates, get_column_expression
from ._writer import FIXED_POINT_TEMPLATES as TEMPLATES
from ._writer import CodeWriter, Field


def add_integer_prediction(
    writer: CodeWriter, export_model: ExportModel, model: IntegerModel, schema: InputSchema
) -> int:
    """Add the public functions that predict, and return the bytes of their arrays."""
    layer = model.output_layer
    input_bits, _, weight_bits = model.bit_widths
    writer.add_code(
        TEMPLATES["types"],
        input_bits=input_bits,
        square_bits=2 * input_bits,
        weight_bits=weight_bits,
        product_bits=2 * weight_bits,
    )
    writer.add_code(TEMPLATES["cursor"])
    _add_outputs(writer, model, schema, export_model.classes is not None)
    n_values = _count_values(model)
    n_bytes = weight_bits // 8 * n_values
    if export_model.classes is not None:
        with writer.exclude_from_footprint():
            _add_decay(writer)
        fraction_bits = layer.fraction_bits[0]
        writer.add_code(
            TEMPLATES["classifier"],
            n_values=n_values,
            fraction_bits=fraction_bits,
            to_exponent=EXPONENT_BITS - fraction_bits,
        )
        return n_bytes + 5 * len(export_model.classes)
    writer.add_table("minimum", layer.limits[0], "The minimum of each sum.")
    writer.add_table("maximum", layer.limits[1], "The maximum of each sum.")
    writer.add_table("fraction_bits", layer.fraction_bits, "The fraction bits of each sum.")
    if (link := export_model.network.link) == "identity":
        origin = np.round(layer.origin * layer.scale).astype(int)
        writer.add_table("origin", origin, "The prediction where the sum is 0.")
    else:
        writer.add_code(TEMPLATES["mantissa"], **_get_coefficients(16))
        writer.add_code(TEMPLATES["power"])
    if link == "asinh":
        writer.add_table("mirror", layer.mirror, "The total of the sums for two opposite outputs.")
    finish = writer.fill_template(TEMPLATES[f"invert_{link}"])
    writer.add_code(TEMPLATES["regressor"], n_values=n_values, finish=finish)
    return n_bytes + 4 * len(layer.bias)


def add_integer_novelty(writer: CodeWriter, novelty: IntegerNovelty, model: IntegerModel) -> None:
    writer.links_tables_once = False  # the linker keeps shared tables even if they are never read
    offset = writer.make_field("offset", novelty.offsets)
    link = writer.make_field("link", novelty.links, is_optional=False)
    weight = writer.make_field("weight", novelty.weights, is_optional=False)
    low = writer.make_field("low", novelty.lows, is_optional=False)
    span = writer.make_field("span", novelty.spans, is_optional=False)
    records = [
        offset.pack(novelty.offsets[index])
        + _interleave_fields([link, weight], [novelty.links[index], novelty.weights[index]])
        + low.pack(novelty.lows[index])
        + span.pack(novelty.spans[index])
        for index in range(len(novelty.links))
    ]
    writer.add_records(
        "novelty",
        records,
        "Per residual: an offset, three codes with weights, and the last one's range.",
    )
    code_shift = model.features.bits - 8
    writer.add_code(
        TEMPLATES["novelty"],
        n_values=_count_values(model),
        n_terms=len(novelty.links),
        offset=offset.local_expression,
        link=link.local_expression,
        weight=weight.local_expression,
        low=low.local_expression,
        span=span.local_expression,
        is_in_range=int(not novelty.spans.any()),
        code_shift=code_shift,
        zero_point=model.features.zero_point >> code_shift,
        product_shift=PRODUCT_SHIFT,
    )


def _count_values(model: IntegerModel) -> int:
    return len(model.features.unit) + len(model.output_layer.weights)


def _fill_lines(writer: CodeWriter, section: str, depth: int, **fields: Any) -> str:
    """Return a section as indented lines that follow another line."""
    return "\n" + textwrap.indent(
        writer.fill_template(TEMPLATES[section], **fields), "    " * depth
    )


def _get_coefficients(bits: int) -> dict[str, int]:
    return {f"c{power}": value for power, value in enumerate(POLYNOMIALS[bits], 1)}


def _add_decay(writer: CodeWriter) -> None:
    writer.add_code(TEMPLATES["mantissa"], **_get_coefficients(16))
    writer.add_code(TEMPLATES["decay"])


def _interleave_fields(fields: list[Field], arrays: list[Array]) -> bytes:
    """Return the first value of each array, then the second, and so on."""
    parts = [
        np.frombuffer(field.pack(array), np.uint8).reshape(len(array), -1)
        for field, array in zip(fields, arrays, strict=True)
        if field.dtype.itemsize
    ]
    return np.hstack(parts).tobytes() if parts else b""


def _add_outputs(
    writer: CodeWriter, model: IntegerModel, schema: InputSchema, has_classes: bool
) -> None:
    hidden = model.hidden_layer
    n_dims = len(model.features.unit)
    writer.longest = max(writer.longest, _count_values(model), len(model.output_layer.bias) + 1)
    lines = _add_coordinates(writer, model.features, schema)
    if hidden.bits == 8:
        writer.add_code(TEMPLATES["activate_8"], **_get_coefficients(8))
        activation = "${name}_activate((uint16_t)(exponent >> 8))"
    else:
        _add_decay(writer)
        activation = "${name}_decay(exponent)"

    distance = "0"
    records: list[bytes] = []
    for group in hidden.groups:
        if not n_dims:
            records += [b""] * len(group.neurons)
            continue
        kind, group_records = _add_distance(writer, group, model.features)
        call = f"${{name}}_{kind}_distance(values, &cursor)"
        distance = f"i < {len(records)} ? {distance} : {call}" if records else call
        records += group_records
    multipliers = np.concatenate([group.multiplier for group in hidden.groups])
    gamma = writer.make_field("gamma", multipliers)
    records = [
        record + gamma.pack(value) for record, value in zip(records, multipliers, strict=True)
    ]
    writer.add_records(
        "neurons", records, "Per neuron: what its distance function reads, then gamma."
    )

    _add_sum(writer, model)
    writer.add_code(
        TEMPLATES["outputs"],
        coordinates=writer.indent_lines(lines or ["(void)x;"]),
        distance=writer.fill_template(distance),
        gamma=gamma.local_expression,
        activation=writer.fill_template(activation),
        n_dims=n_dims,
        n_neurons=len(records),
        argmax=_fill_lines(writer, "argmax", 1, cutoff=model.cutoff) if has_classes else "",
    )


def _add_sum(writer: CodeWriter, model: IntegerModel) -> None:
    layer = model.output_layer
    weights = layer.weights[model.hidden_layer.order]
    if layer.slopes.any():
        weights = np.vstack((layer.slopes, weights))
    writer.count_loop("weights", len(weights))
    writer.mechanisms["linear term"] += bool(layer.slopes.any())
    bias = writer.make_field("bias", layer.bias)
    weight = writer.make_field("weight", weights, is_optional=False)
    records = [
        bias.pack(value) + weight.pack(column)
        for value, column in zip(layer.bias, weights.T, strict=True)
    ]
    writer.add_records(
        "weights",
        records,
        "Per output: its bias, and its weights for any linear term and the neurons.",
    )
    writer.add_code(
        TEMPLATES["sum"],
        bias=bias.expression,
        weight=weight.expression,
        n_weights=len(weights),
        first=_count_values(model) - len(weights),
        product_shift=layer.product_shift,
    )


def _add_distance(
    writer: CodeWriter, group: QuantizedNeurons, features: QuantizedFeatures
) -> tuple[str, list[bytes]]:
    """Add the function for a group's distances. Return the name of its kind, and its records."""
    kind = "isotropic" if group.roots is None else "diagonal"
    if group.steps is None:
        fields, records = _lay_out_full_centers(writer, group)
    else:
        fields, records = _lay_out_packed_centers(writer, group, features.zero_point)
    if group.roots is not None:
        bits = group.root_bits
        fields["root"] = _fill_lines(
            writer, "root", 2, root=fields["root"], half=2**bits // 2, root_bits=bits
        )
    fields["on_carry"] = f"sum = UINT{2 * features.bits}_MAX"
    fields["narrow"] = "\n    return sum;"
    if features.bits == 16 or group.shift.any():
        total = "sum"
        if features.bits == 8:  # avr-gcc would widen the square too, if the sum had 32 bits
            total = "((uint32_t)carries << 16 | sum)"
            fields["on_carry"] = "carries++"
            fields["locals"] += f"\n    {writer.fields['name']}_index carries = 0;"
        shift = writer.make_field("distance shift", group.shift)
        records = [
            record + shift.pack(value) for record, value in zip(records, group.shift, strict=True)
        ]
        fields["narrow"] = _fill_lines(
            writer, "narrow_distance", 1, total=total, shift=shift.expression
        )
    writer.mechanisms[f"squares shifted by {min(group.product_shift % 8, 3)}"] += 1
    writer.count_loop(f"{kind} terms", group.centers.shape[1])
    writer.count_loop("neurons of a kind", len(group.neurons))
    writer.add_code(TEMPLATES["distance"], kind=kind, product_shift=group.product_shift, **fields)
    return kind, records


def _lay_out_full_centers(
    writer: CodeWriter, group: QuantizedNeurons
) -> tuple[dict[str, Any], list[bytes]]:
    """Return the template's fields and the records, for centers with as many bits as a code."""
    centers = group.centers
    is_stored: Any = np.ones(centers.shape, bool)
    arrays: dict[str, Any] = {"center": centers} | (
        {} if group.roots is None else {"root": group.roots}
    )
    if group.roots is not None and is_sparse_layout(group.roots):
        is_stored = group.roots > 0
        arrays = {"coordinate": np.indices(centers.shape)[1], **arrays}
    counts = is_stored.sum(axis=1)
    count = writer.make_field("count", counts)
    terms = {name: writer.make_field(name, array[is_stored]) for name, array in arrays.items()}
    records = [
        count.pack(counts[index])
        + _interleave_fields(
            list(terms.values()), [array[index, mask] for array in arrays.values()]
        )
        for index, mask in enumerate(is_stored)
    ]
    fields = {
        "n_terms": count.expression,
        "locals": "",
        "code": f"values[{terms['coordinate'].expression}]"
        if "coordinate" in terms
        else "*values++",
        "center": _fill_lines(writer, "full_center", 2, center=terms["center"].expression)[1:],
        "root": terms["root"].expression if "root" in terms else "",
    }
    return fields, records


def _lay_out_packed_centers(
    writer: CodeWriter, group: QuantizedNeurons, zero_point: int
) -> tuple[dict[str, Any], list[bytes]]:
    """Return the template's fields and the records, for centers of 4 bits."""
    assert group.steps is not None
    n_dims = group.centers.shape[1]
    nibbles = (group.centers - zero_point) // group.steps[:, None] + 8
    if group.roots is None:
        nibbles = np.pad(nibbles, ((0, 0), (0, n_dims % 2)))
        packed = nibbles[:, ::2] + 16 * nibbles[:, 1::2]
    else:
        packed = nibbles + 16 * group.roots
    step = writer.make_field("step", group.steps)
    records = [
        step.pack(value) + bytes(row)
        for value, row in zip(group.steps, packed.tolist(), strict=True)
    ]
    section = "paired_center" if group.roots is None else "packed_center"
    fields = {
        "n_terms": n_dims,
        "locals": f"\n    const uint8_t step = {step.expression};\n    uint8_t packed = 0;",
        "code": "*values++",
        "center": _fill_lines(writer, section, 2, zero_point=zero_point, parity=n_dims % 2)[1:],
        "root": "" if group.roots is None else "(uint8_t)(packed >> 4)",
    }
    return fields, records


def _add_coordinates(
    writer: CodeWriter, features: QuantizedFeatures, schema: InputSchema
) -> list[str]:
    """Return statements that write the codes."""
    coordinates = features.coordinates
    if not writer.has_front_end:
        writer.add_code(TEMPLATES["is_missing"])
    lines = []
    if n_numeric := len(features.origin):
        arrays = {}
        value = writer.format_input("i")
        if coordinates.projection is not None and features.components is not None:
            columns = coordinates.projection.columns
            mean, loadings, shift = features.components
            writer.add_table("mean", mean, "The mean of each column.")
            writer.add_table("loading", loadings, "Each column's weight in each component.")
            writer.add_table("loading_shift", shift, "The fraction bits of those weights.")
            column = get_column_expression(writer, "", columns, "j")
            writer.add_code(
                TEMPLATES["project"],
                column=column,
                value=writer.format_input(column),
                n_columns=len(columns),
            )
            value = f"{writer.fields['name']}_project(x, i)"
        elif coordinates.numeric_columns[-1] >= n_numeric:
            arrays["column"] = coordinates.numeric_columns
        fields = _add_column_scaling(writer, features, arrays)
        if "column" in fields:
            value = writer.format_input(fields["column"].local_expression)
        lines.append(
            writer.fill_template(TEMPLATES["numeric_inputs"], n_numeric=n_numeric, value=value)
        )
    statement_format = "values[{}] = (${{name}}_code)({});"
    return lines + emit_encoded_coordinates(
        writer, coordinates, schema, "", statement_format, features.zero_point
    )


def _add_column_scaling(
    writer: CodeWriter, features: QuantizedFeatures, arrays: dict[str, Array]
) -> dict[str, Field]:
    """Add the function that scales an input. Its records begin with `arrays`."""
    scale = {"multiplier": features.multiplier, "shift": features.shift}
    constants: dict[str, Any] = {"zero_point": f"{features.zero_point}u"}
    if (asinh := features.asinh) is None:
        section = "scale_linear"
        limits = {
            "span": features.below + features.above,
            "low": features.zero_point - features.below,
        }
        arrays = arrays | {"start": features.origin} | scale | limits
        is_wide = (0xFFFF * features.multiplier >> features.shift).max() > 0xFFFF
    else:
        section = "scale_asinh"
        limits = {"above": features.above, "below": features.below}
        arrays = arrays | {"median": features.origin} | scale | {"factor": asinh.factor} | limits
        is_wide = asinh.knots[-1] > 2**16
        purpose = "The compression at the ends of its segments, in 16 bits."
        writer.add_records("asinh", [asinh.values.astype("<u2").tobytes()], purpose)
        constants |= {
            "last": f"{asinh.knots[-1] - 1}u",
            "segment_type": "uint8_t" if len(asinh.values) < 256 else "uint16_t",
            "uniform_end": 2 * 256 * asinh.n_segments,
            "n_segments": asinh.n_segments,
            "factor_shift": asinh.factor_shift,
            "half": f"{2**asinh.factor_shift // 2}u",
        }
    fields = {name: writer.make_field(name, array) for name, array in arrays.items()}
    records = [
        b"".join(field.pack(value) for field, value in zip(fields.values(), row, strict=True))
        for row in zip(*arrays.values(), strict=True)
    ]
    stored = ", ".join(name for name, field in fields.items() if field.dtype.itemsize)
    writer.add_records("columns", records, f"Per numeric column: {stored or 'nothing'}.")
    writer.mechanisms[f"wide {section}"] += bool(is_wide)
    shift = features.shift.max()
    is_cheap = shift % 8 == 0 and shift == features.shift.min()
    writer.mechanisms[f"{section} shifted by {shift if is_cheap else 'bits'}"] += 1
    expressions = {name: field.expression for name, field in fields.items()}
    position_type = "uint32_t" if is_wide else "uint16_t"
    writer.add_code(TEMPLATES[section], position_type=position_type, **constants, **expressions)
    return fields
