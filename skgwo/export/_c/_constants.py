"""A header's public constants: sizes, labels, columns, categories and scales."""

import numpy as np

from .._export_model import ExportModel
from .._quantization import MISSING, OTHER, IntegerModel
from ._coordinates import InputSchema
from ._writer import CodeWriter, quote_for_comment

UNITS = {"date": ", in seconds since 1970 (UTC)", "duration": ", in seconds"}


def add_output_constants(writer: CodeWriter, export_model: ExportModel) -> None:
    kind = "TARGETS" if export_model.classes is None else "CLASSES"
    constants = writer.make_identifiers("N", each=[kind])
    writer.add_defines("The size of out.", constants, [len(export_model.network.prior)])
    if export_model.classes is not None:
        constants = writer.make_identifiers("LABEL", each=export_model.classes)
        labels = map(quote_for_comment, export_model.classes)
        writer.add_enum("The labels that predict returns.", constants, labels)


def add_input_constants(writer: CodeWriter, export_model: ExportModel, schema: InputSchema) -> None:
    names = schema.names
    writer.add_defines(
        "The size of x.", writer.make_identifiers("N", each=["COLUMNS"]), [len(names)]
    )
    notes = dict.fromkeys(range(len(names)), ", not needed to predict")
    for column_index in export_model.network.coordinates.columns:
        notes[column_index] = (
            UNITS.get(schema.columns[column_index].kind, "")
            if column_index in schema.columns
            else ""
        )
    for lookup in export_model.network.coordinates.lookups:
        if schema.encoding is not None and lookup.utc_offsets.any():
            notes[lookup.column] = ", in seconds since 1970 on the LOCAL clock: UTC plus its offset"
    constants = writer.make_identifiers("COLUMN", each=names)
    writer.add_enum(
        "The indices into x.",
        constants,
        (quote_for_comment(names[index]) + notes[index] for index in notes),
    )
    for column_index, column in schema.columns.items():
        categories = [category for category in column.categories if category is not None]
        constants = writer.make_identifiers(names[column_index], "IS", each=categories)
        purpose = f"The categories of {quote_for_comment(names[column_index])}"
        if categories and schema.is_coded(column_index):
            writer.add_enum(f"{purpose}.", constants, map(quote_for_comment, categories))
        else:
            values = (f"({writer.format_literal(float(category))})" for category in categories)
            writer.add_defines(f"{purpose}, which are passed as they are.", constants, values)


def add_input_scales(writer: CodeWriter, export_model: ExportModel, model: IntegerModel) -> None:
    constants = writer.make_identifiers(each=["MISSING", "OTHER"])
    values = (f"({MISSING + 1} - 1)", OTHER)
    writer.add_defines("A missing value, and any category without a constant.", constants, values)
    encoding = model.encoding
    names = export_model.names
    offsets, scales = (
        writer.make_identifiers(suffix, each=names) for suffix in ("OFFSET", "SCALE")
    )
    for column_index in np.flatnonzero((encoding.offset != 0) | (encoding.scale != 1)):
        tick = encoding.tick[column_index]
        numbers = (encoding.offset[column_index], encoding.scale[column_index])
        rounded = f"down, to count steps of {tick} seconds" if tick else "to the nearest"
        name = quote_for_comment(names[column_index])
        purpose = f"Pass {name} minus the offset, times the scale, rounded {rounded}."
        offset, scale = (f"({float(number)!r})" for number in numbers)
        writer.add_defines(
            purpose,
            (offsets[column_index], scales[column_index]),
            (offset, f"(1.0 / {tick})" if tick else scale),
        )


def add_output_scales(writer: CodeWriter, model: IntegerModel) -> None:
    factors = [
        f"{scale:.0f}" if 1 <= scale <= 1e9 else f"{scale:.0e}"
        for scale in model.output_layer.scale
    ]
    suffixes = (
        ["OUTPUT_SCALE"]
        if len(factors) == 1
        else map("OUTPUT_SCALE_{}".format, range(len(factors)))
    )
    purpose = "Divide what predict writes by this."
    writer.add_defines(purpose, writer.make_identifiers(each=suffixes), factors)
