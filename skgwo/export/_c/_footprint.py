"""An upper bound of a header's compiled size, without a compiler.

The code's size is a sum over its mechanisms, and over some pairs of them that share routines or
registers. benchmarks/calibrate_code_size.py fits their costs to the output of avr-gcc, and writes
them to code_size.json.
"""

import json
import math
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Self

from .._folding import FoldedNetwork
from ._writer import CodeWriter

PAIR_SEPARATOR = " & "
CALL_BYTES = 80  # of stack for calls and saved registers, on an AVR


class _Sizes(NamedTuple):
    constants: int
    ram: int


class Footprint(_Sizes):
    """The pair (constants, ram), with the total `flash` as a further attribute."""

    flash: int

    def __new__(cls, constants: int, ram: int, flash: int = 0) -> Self:
        footprint = super().__new__(cls, constants, ram)
        footprint.flash = flash
        return footprint

    def __repr__(self) -> str:
        return f"Footprint(flash={self.flash}, constants={self.constants}, ram={self.ram})"


def count_mechanisms(writer: CodeWriter, arithmetic: str, network: FoldedNetwork) -> Counter[str]:
    """Return the count of each mechanism, for each variant of the code that applies."""
    n_neurons, n_outputs = network.weights.shape
    writer.count_loop("columns", len(network.coordinates.numeric_columns))
    writer.count_loop("neurons", n_neurons)
    writer.count_loop("outputs", n_outputs)
    writer.count_loop("values", network.coordinates.n_dims + n_neurons)
    counts = writer.mechanisms + Counter({"program": 1, "wide index": int(writer.longest >= 255)})
    family = arithmetic.partition(" ")[0]
    prefixes = family, arithmetic, *[f"streaming {family}"] * writer.has_front_end
    return Counter(
        {f"{prefix}: {name}": int(n) for name, n in counts.items() for prefix in prefixes}
    )


def compute_footprint(writer: CodeWriter, mechanisms: Counter[str], array_bytes: int) -> Footprint:
    constants = sum(writer.table_bytes.values())
    code = sum(
        cost * (bool(mechanisms[first] and mechanisms[second]) if second else mechanisms[first])
        for first, second, cost in _load_costs()
    )
    return Footprint(constants, array_bytes + CALL_BYTES, constants + math.ceil(code))


@cache
def _load_costs() -> list[tuple[str, str, float]]:
    """Return each mechanism, the second one of a pair or else "", and the cost."""
    costs = json.loads((files(__package__) / "code_size.json").read_text(encoding="ascii"))
    return [(*name.partition(PAIR_SEPARATOR)[::2], cost) for name, cost in costs.items()]
