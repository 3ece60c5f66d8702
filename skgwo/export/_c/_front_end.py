"""C code that computes a filter bank's features sample by sample, before the network."""

from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ...preprocessing import FilterBankFeatures
from ...preprocessing._filters import Statistic
from .._quantization import FRACTION_UNIT, STATE_FRACTION_BITS, QuantizedFilterBank
from ._writer import FILTER_BANK_TEMPLATES as TEMPLATES
from ._writer import FIXED_POINT_TEMPLATES, CodeWriter, quote_for_comment

AVR_CLOCK = 16_000_000  # in Hz


class CycleCosts(NamedTuple):
    """Upper bounds of the AVR cycles of ``name_update``, measured with simavr."""

    call: int
    per_filter: int
    per_shifted_bit: int
    per_idle_feature: int
    per_active_feature: int


INTEGER_CYCLES = CycleCosts(150, 295, 8, 55, 72)
FLOAT_CYCLES = CycleCosts(150, 1040, 0, 46, 205)


class FrontEndCost(NamedTuple):
    array_bytes: int  # of the state and one frame
    cycles: int  # of the slowest frame


def add_integer_front_end(writer: CodeWriter, quantized: QuantizedFilterBank) -> FrontEndCost:
    bank = quantized.bank
    _add_constants(writer, bank)
    offsets, scales = (
        writer.make_identifiers(suffix, each=bank._get_channel_names())
        for suffix in ("OFFSET", "SCALE")
    )
    for channel, index in zip(*np.unique(bank.channels_, return_index=True), strict=True):
        numbers = quantized.sample_offset[index], quantized.sample_scale[index]
        if numbers != (0, 1):
            name = quote_for_comment(bank._get_channel_names()[channel])
            writer.add_defines(
                f"Pass {name} minus the offset, times the scale, rounded to the nearest.",
                (offsets[channel], scales[channel]),
                (f"({float(number)!r})" for number in numbers),
            )
    writer.add_table("feature_shift", quantized.feature_shift, "The excess bits of each feature.")
    writer.add_code(TEMPLATES["shift_integer"])
    writer.shared += [f"{writer.fields['name']}_{function}" for function in ("shift", "narrow")]
    _add_update(
        writer,
        bank,
        {
            "median": quantized.median,
            "output_shift": quantized.output_shift,
            "threshold": quantized.threshold,
        },
        centered=f"(value - {{median}}) * {2**STATE_FRACTION_BITS}",
        output="${{name}}_narrow(value, (int8_t){output_shift})",
        threshold="(int16_t){threshold}",
        fraction_unit=str(FRACTION_UNIT),
    )
    shifts = abs(bank.filters_[:, :2]).sum(axis=1) + quantized.output_shift
    return _estimate_cost(bank, INTEGER_CYCLES, shifts, 2, 4)


def add_float_front_end(writer: CodeWriter, bank: FilterBankFeatures) -> FrontEndCost:
    _add_constants(writer, bank)
    firsts = bank._find_filter_starts()
    kind = writer.fields["input"]
    for suffix, values, purpose in (
        ("channel_median", bank.medians_[firsts], "The median of each filter's channel."),
        ("threshold", bank.thresholds_[firsts], "Each filter's threshold."),
        ("feature_factor", 1 / bank._get_divisors(), "The factor that makes a sum a mean."),
        ("feature_origin", bank._get_origins(), "What each feature lost by centering."),
    ):
        writer.add_table(suffix, values, purpose, kind)
    writer.add_code(TEMPLATES["shift_float"], f="f" * (kind == "float"))
    _add_update(
        writer,
        bank,
        {},
        centered="value - ${{name}}_channel_median(i)",
        output="value",
        threshold="${{name}}_threshold(i)",
        fraction_unit="1",
    )
    size = 4 if kind == "float" else 8
    return _estimate_cost(bank, FLOAT_CYCLES, np.zeros(len(bank.medians_)), size, size)


def add_window_function(writer: CodeWriter, result: str, function: str, output: str) -> None:
    """Add the two public forms of one of the network's functions. `output` is the type of out."""
    writer.add_code(
        TEMPLATES["window_function"],
        result=result,
        function=function,
        parameters=output and f", {output} *out",
        arguments=output and ", out",
        **{"return": "return " * (result != "void")},
    )


def describe_streaming(cycles: int) -> str:
    return (
        "x is a window of ${NAME}_N_TIMESTEPS frames, one after the other. "
        "To stream, keep a ${name}_state, call ${name}_reset(&state) once, and then "
        "${name}_update(&state, frame) for each frame of ${NAME}_N_CHANNELS samples. When that "
        "returns 1, a window is complete: each function above has a form such as "
        "${name}_state_predict(&state). The next frame begins another window.\n\n"
        f"A frame takes at most {cycles:,} cycles, so a 16 MHz AVR sustains a sample rate of "
        f"{AVR_CLOCK // cycles:,} Hz, with a pause to predict after each window."
    )


def _add_constants(writer: CodeWriter, bank: FilterBankFeatures) -> None:
    sizes = {"CHANNELS": bank.n_channels_, "TIMESTEPS": bank.n_timesteps_}
    constants = writer.make_identifiers("N", each=sizes)
    writer.add_defines("The sizes of a frame and of a window.", constants, sizes.values())
    if bank.sample_rate is not None:
        constants = writer.make_identifiers(each=["SAMPLE_RATE"])
        writer.add_defines(
            "That of the training data, in Hz.", constants, [f"{bank.sample_rate:.9g}"]
        )
    names = bank._get_channel_names()
    writer.add_enum(
        "The indices into a frame.",
        writer.make_identifiers(
            "CHANNEL", each=range(len(names)) if bank.channel_names is None else names
        ),
        (
            quote_for_comment(name) + ", not needed" * (index not in bank.channels_)
            for index, name in enumerate(names)
        ),
    )


def _add_update(
    writer: CodeWriter, bank: FilterBankFeatures, scaling: dict[str, Array], **formats: str
) -> None:
    """Add ``name_update``. `formats` give its expressions in terms of the fields in `scaling`."""
    firsts = bank._find_filter_starts()
    counts = np.diff(firsts, append=len(bank.channels_))
    starts, stops = bank.intervals_.T
    arrays = {"channel": bank.channels_, "median": scaling.get("median")}
    arrays |= dict(zip(("band_shift", "low_shift", "is_band"), bank.filters_.T, strict=True))
    arrays |= scaling
    by_filter = {name: array[firsts] for name, array in arrays.items() if array is not None}
    by_filter["count"] = counts
    by_feature = {"start": starts, "last": stops - starts - 1, "statistic": bank.statistic_indices_}
    fields = {
        name: writer.make_field(f"filter {name}", array)
        for name, array in (by_filter | by_feature).items()
    }

    def pack_record(columns: dict[str, Array], index: int) -> bytes:
        return b"".join(fields[name].pack(array[index]) for name, array in columns.items())

    records = [
        pack_record(by_filter, position)
        + b"".join(pack_record(by_feature, index) for index in range(first, first + count))
        for position, (first, count) in enumerate(zip(firsts, counts, strict=True))
    ]
    stored = [
        ", ".join(name for name in columns if fields[name].dtype.itemsize) or "nothing"
        for columns in (by_filter, by_feature)
    ]
    writer.add_code(FIXED_POINT_TEMPLATES["cursor"])
    writer.add_records("filters", records, "Per filter: {}. Then per feature: {}.".format(*stored))
    expressions = {name: field.local_expression for name, field in fields.items()}
    expressions |= {
        name: writer.fill_template(text.format(**expressions)) for name, text in formats.items()
    }
    writer.mechanisms["long window"] += bank.n_timesteps_ > 256
    writer.count_loop("filters", len(firsts))
    writer.count_loop("features", len(starts))
    writer.shared.append(f"{writer.fields['name']}_update")
    writer.add_code(
        TEMPLATES["update"],
        n_filters=len(firsts),
        n_features=len(starts),
        time_type="uint16_t" if bank.n_timesteps_ > 256 else "uint8_t",
        magnitude=int(Statistic.MEAN_MAGNITUDE),
        fraction=int(Statistic.FRACTION_ABOVE),
        minimum=int(Statistic.MINIMUM),
        **expressions,
    )


def _estimate_cost(
    bank: FilterBankFeatures, costs: CycleCosts, shifts: Array, sample_size: int, state_size: int
) -> FrontEndCost:
    firsts = bank._find_filter_starts()
    starts, stops = bank.intervals_.T
    n_active = ((starts <= starts[:, None]) & (starts[:, None] < stops)).sum(axis=1).max()
    counts = 1, len(firsts), shifts[firsts].sum(), len(starts) - n_active, n_active
    array_bytes = state_size * (2 * len(firsts) + len(starts) + 1) + sample_size * bank.n_channels_
    return FrontEndCost(array_bytes, int(np.dot(costs, counts)))
