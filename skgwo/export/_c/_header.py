"""Assembly of a C header: its introduction, its parts and platform support."""

import re
import zlib
from collections import Counter
from typing import Any, NamedTuple

from .._export_model import ExportModel, build_export_model
from .._precision import can_compute_in_float32, find_float32_unsafe_columns
from .._quantization import quantize_model, quantize_novelty
from . import _fixed_point, _float, _front_end
from ._constants import (
    add_input_constants,
    add_input_scales,
    add_output_constants,
    add_output_scales,
)
from ._coordinates import InputSchema
from ._footprint import Footprint, compute_footprint, count_mechanisms
from ._writer import COMMON_TEMPLATES, CodeWriter, format_comment, quote_for_comment

MAX_AVR_TABLE = 2**15 - 1  # in bytes


class PublicFunction(NamedTuple):
    result: str
    name: str
    output: str = ""  # the type of the elements of `out`, if it has that parameter


class GeneratedHeader(NamedTuple):
    writer: CodeWriter
    includes: list[str]
    mechanisms: Counter[str]
    footprint: Footprint
    functions: list[PublicFunction]
    remarks: list[str]


def to_c(model: Any, name: str = "model", *, dtype: Any = "float") -> str:
    """Convert a fitted network to one header of C99, which C++ and Arduino sketches also take.

    The code uses no heap and no mutable global, and keeps its constants in flash.

    Parameters
    ----------
    model : estimator
        A fitted network, which may be :doc:`wrapped </deployment>` in a Pipeline, a threshold or a
        search.
    name : str, default="model"
        A C identifier that begins every name in the header, so that models can share a program.
    dtype : {"float", "int16"}, default="float"
        The type of a row. "float" becomes ``double`` where single precision would change the
        predictions, and the header says why. "int16" needs no floating point at all;
        :func:`to_int16` gives its rows.

    Returns
    -------
    str
        The header, in ASCII. For a classifier it defines ``name_predict(x)``, the index into
        ``classes_``, and ``name_predict_proba(x, out)``. For a regressor it defines
        ``name_predict(x, out)``. In floating point, both have ``name_score_samples(x)``.
        Behind a :class:`~skgwo.preprocessing.FilterBankFeatures`, x is a window of samples, and
        ``name_update`` takes them as a :doc:`stream </signals>`.

    Raises
    ------
    ValueError
        If 16-bit integers would change the predictions.

    Examples
    --------
    >>> from skgwo import GWORBFClassifier
    >>> from skgwo.datasets import load_sonar
    >>> from skgwo.export import to_c
    >>> model = GWORBFClassifier(random_state=0).fit(*load_sonar(return_X_y=True))
    >>> "int sonar_predict(const int16_t *x)" in to_c(model, name="sonar", dtype="int16")
    True
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name):
        raise ValueError(
            "name must be ASCII letters, digits and inner underscores, and start with a letter; "
            f"got {name!r}."
        )
    export_model = build_export_model(model)
    header = _generate_header(export_model, name, dtype)
    checksum = f"{zlib.crc32(''.join(header.writer.blocks).encode()):08X}"
    n_indexed = max(export_model.n_columns, export_model.network.coordinates.n_dims)
    includes = "\n".join(map("#include <{}.h>".format, header.includes))
    body = "\n\n".join(
        (
            includes,
            *format_platform_blocks(header.writer, n_indexed, checksum),
            *header.writer.blocks,
        )
    )
    # With a checksum in the guard, another model of the same name is a compile error.
    guard = f"{name.upper()}_H_{checksum}"
    introduction = _format_introduction(export_model, header)
    return f"{introduction}\n\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n"


def c_footprint(model: Any, *, dtype: Any = "float") -> Footprint:
    """Return the memory that the header of :func:`to_c` needs to predict, without a compiler.

    Parameters
    ----------
    model : estimator
        The fitted model, as for :func:`to_c`.
    dtype : {"float", "int16"}, default="float"
        The type of a row.

    Returns
    -------
    Footprint
        A named tuple of ``constants``, the bytes of its tables, and ``ram``, those of a row, the
        results, the working arrays and the calls on an 8-bit chip. Its attribute ``flash`` is an
        upper bound of the constants plus the code of ``predict``, from ``avr-gcc -Os`` for an
        ATmega328P.

    Examples
    --------
    >>> from skgwo import GWORBFClassifier
    >>> from skgwo.datasets import load_sonar
    >>> from skgwo.export import c_footprint
    >>> model = GWORBFClassifier(random_state=0).fit(*load_sonar(return_X_y=True))
    >>> c_footprint(model, dtype="int16").flash < c_footprint(model).flash
    True
    """
    return _generate_header(build_export_model(model, "c_footprint"), "model", dtype).footprint


def _generate_header(export_model: ExportModel, name: str, dtype: Any) -> GeneratedHeader:
    generators = {"float": _generate_float_header, "int16": _generate_integer_header}
    if (kind := str(getattr(dtype, "__name__", dtype))) not in generators:
        raise ValueError(f"dtype must be 'float' or 'int16'; got {dtype!r}.")
    return generators[kind](export_model, name)


def _generate_float_header(export_model: ExportModel, name: str) -> GeneratedHeader:
    unsafe_columns = find_float32_unsafe_columns(export_model)
    schema = InputSchema(export_model.names, export_model.columns)
    input_type = "double" if unsafe_columns else "float"
    writer = CodeWriter(
        name,
        input_type,
        input_type if can_compute_in_float32(export_model) else "double",
        export_model.front_end is not None,
    )
    add_output_constants(writer, export_model)
    if export_model.front_end is None:
        add_input_constants(writer, export_model, schema)
        array_bytes = _float.BYTES[input_type] * export_model.n_columns
        usage = (
            "x holds ${NAME}_N_COLUMNS values in the units of the training data. Pass NAN for a "
            "missing value, a category's constant below for a category, and -1 for any other text."
        )
    else:
        array_bytes, cycles = _front_end.add_float_front_end(writer, export_model.front_end)
        usage = _front_end.describe_streaming(cycles)
    array_bytes += _float.add_prediction(writer, export_model, schema)
    functions = _list_functions(export_model, input_type, input_type)
    mechanisms = count_mechanisms(writer, "float", export_model.reduced_network)
    footprint = compute_footprint(writer, mechanisms, array_bytes)
    score = "For ${name}_score_samples, refit the model: its file was of version 1."
    if export_model.novelty_detector is not None:
        _float.add_score(writer, export_model.novelty_detector, schema)
        score_bytes = sum(writer.table_bytes.values()) - footprint.constants
        score = "$input ${name}_score_samples(const $input *x)"
        score += f" adds {score_bytes:,} bytes, if called."
        _add_window_functions(writer, [PublicFunction(input_type, "score_samples")])
    _add_window_functions(writer, functions)
    remarks = [writer.fill_template(score), writer.fill_template(usage)]
    if unsafe_columns:
        remarks.append(
            f"This model uses double, because float has too few digits for "
            f"{', '.join(map(quote_for_comment, unsafe_columns))}. To use float, subtract a "
            "constant from those values, and pass a time's cycles as separate columns."
        )
    elif writer.is_double:
        remarks.append(
            "This model computes in double, because its weights are large. A larger alpha "
            "shrinks them."
        )
    return GeneratedHeader(
        writer,
        ["math", "stdint", "string"],
        mechanisms,
        footprint,
        functions,
        remarks,
    )


def _generate_integer_header(export_model: ExportModel, name: str) -> GeneratedHeader:
    model = quantize_model(export_model)
    writer = CodeWriter(name, "int16_t", "int16_t", model.front_end is not None)
    schema = InputSchema(export_model.names, export_model.columns, model.encoding)
    add_output_constants(writer, export_model)
    if export_model.classes is None:
        add_output_scales(writer, model)
    if model.front_end is None:
        add_input_constants(writer, export_model, schema)
        add_input_scales(writer, export_model, model)
        array_bytes = 2 * export_model.n_columns
        usage = (
            "x holds ${NAME}_N_COLUMNS values. Pass a number as it is, unless its column has an "
            "offset and a scale below; keep the result within +-32767. Pass ${NAME}_MISSING for a "
            "missing value, and a category's constant for a category. skgwo.export.to_int16 does "
            "the same."
        )
    else:
        array_bytes, cycles = _front_end.add_integer_front_end(writer, model.front_end)
        usage = _front_end.describe_streaming(cycles)
        usage += " Pass a sample as it is, unless its channel has an offset and a scale below."
    array_bytes += _fixed_point.add_integer_prediction(writer, export_model, model, schema)
    functions = _list_functions(export_model, "uint8_t", "int32_t")
    input_bits, center_bits, weight_bits = model.bit_widths
    mechanisms = count_mechanisms(
        writer, f"int {input_bits}/{weight_bits}", export_model.reduced_network
    )
    footprint = compute_footprint(writer, mechanisms, array_bytes)
    units = (
        "Probabilities are in 255ths."
        if export_model.classes is not None
        else "Predictions are multiplied by the OUTPUT_SCALE below."
    )
    remarks = [
        writer.fill_template(f"{usage} {units}"),
        f"Coordinates have {input_bits} bits, centers {center_bits} and weights {weight_bits}.",
    ]
    if novelty := quantize_novelty(export_model, model.features):
        _fixed_point.add_integer_novelty(writer, novelty, model)
        score = "uint16_t ${name}_score_novelty(const int16_t *x) adds up to 400 bytes, if called."
        remarks.insert(0, writer.fill_template(score))
        _add_window_functions(writer, [PublicFunction("uint16_t", "score_novelty")])
    _add_window_functions(writer, functions)
    return GeneratedHeader(writer, ["stdint"], mechanisms, footprint, functions, remarks)


def _list_functions(
    export_model: ExportModel, probability: str, prediction: str
) -> list[PublicFunction]:
    if export_model.classes is None:
        return [PublicFunction("void", "predict", prediction)]
    return [PublicFunction("int", "predict"), PublicFunction("void", "predict_proba", probability)]


def _add_window_functions(writer: CodeWriter, functions: list[PublicFunction]) -> None:
    for function in functions if writer.has_front_end else ():
        _front_end.add_window_function(writer, *function)


def _format_introduction(export_model: ExportModel, header: GeneratedHeader) -> str:
    footprint = header.footprint
    functions = [
        f"  {result} ${{name}}_{name}(const $input *x{output and f', {output} *out'});"
        for result, name, output in header.functions
    ]
    included = "its state and one frame" if header.writer.has_front_end else "x"
    lines = [
        f"$name: a network of {len(export_model.network.centers)} neurons, exported by skgwo.",
        f"It has {footprint.constants:,} bytes of constants, and needs {footprint.ram:,} bytes "
        f"of RAM, {included} included.",
        f"With the code of predict, it takes at most {footprint.flash:,} bytes on an AVR.\n",
        *functions,
    ]
    return format_comment(
        "\n\n".join((header.writer.fill_template("\n".join(lines)), *header.remarks))
    )


def format_platform_blocks(writer: CodeWriter, n_indexed: int, checksum: str) -> list[str]:
    """Return the blocks that precede all tables. The index type must also hold `n_indexed`."""
    largest = max(writer.table_bytes.values(), default=0)
    n_indexed = max(n_indexed, writer.longest)
    index_type = f"uint{next(bits for bits in (8, 16, 32) if n_indexed < 2**bits - 1)}_t"
    renamed = (f"#define {symbol} {symbol}_{checksum}" for symbol in writer.shared)
    return [
        *[writer.fill_template(COMMON_TEMPLATES["needs_double"])] * writer.is_double,
        *[writer.fill_template(COMMON_TEMPLATES["too_large"], size=f"{largest:,}")]
        * (largest > MAX_AVR_TABLE),
        writer.fill_template(COMMON_TEMPLATES["platform"], index_type=index_type),
        writer.fill_template(COMMON_TEMPLATES["once"]),
        "\n".join(
            ("/* The checksum keeps the linker from merging two models of this name. */", *renamed)
        ),
    ]
