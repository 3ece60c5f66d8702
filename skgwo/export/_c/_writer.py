"""A writer of C code: templates, tables in flash, unique identifiers and escaped comments."""

import json
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from itertools import count
from string import Template
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._checks import Array

WIDTH = 100
READ_UNITS = {1: "byte", 2: "word", 4: "dword"}  # as pgmspace.h calls them
# Without these words, the constant for -1 would read as 1, and that for <=50K as >50K.
SYMBOLS = {
    r"(?<![A-Z0-9])-(?=[\d.]|$)": "MINUS",
    r"(?<=[A-Z])-$": "MINUS",
    r"\+": "PLUS",
    r"<=|\u2264": "LE",
    r">=|\u2265": "GE",
    "<": "LT",
    ">": "GT",
    r"\.(?=\d)": "POINT",
}


def load_templates(name: str) -> dict[str, str]:
    """Return the sections of a file in the templates directory, by name."""
    text = (files(__package__) / "templates" / f"{name}.h.in").read_text(encoding="ascii")
    parts = re.split(r"^/\* @section (\w+) \*/$", text, flags=re.MULTILINE)
    return {key: code.strip("\n") for key, code in zip(parts[1::2], parts[2::2], strict=True)}


COMMON_TEMPLATES = load_templates("common")
FLOAT_TEMPLATES = load_templates("float")
FIXED_POINT_TEMPLATES = load_templates("fixed_point")
FILTER_BANK_TEMPLATES = load_templates("filter_bank")
SECTION_NAMES = {
    code: name
    for templates in (
        COMMON_TEMPLATES,
        FLOAT_TEMPLATES,
        FIXED_POINT_TEMPLATES,
        FILTER_BANK_TEMPLATES,
    )
    for name, code in templates.items()
}


class Field(NamedTuple):
    """The C expression that reads a field at a `cursor`, and the dtype in which it is stored."""

    expression: str
    dtype: np.dtype

    @property
    def local_expression(self) -> str:
        """The same where `cursor` is a local variable, and not a pointer to one."""
        return self.expression.replace("(cursor)", "(&cursor)")

    def pack(self, values: ArrayLike) -> bytes:
        return np.asarray(values).astype(self.dtype).tobytes() if self.dtype.itemsize else b""


class CodeWriter:
    """Code in which ``$name``, ``$NAME``, ``$input``, ``$real`` and ``$f`` are filled in.

    The last is the suffix of math.h's functions for the type `real`. The network's functions are
    named ``$api_predict`` and so on, and take an array of ``$row``: the user's inputs, or else the
    accumulators of a front end.
    """

    def __init__(self, name: str, input_type: str, real_type: str, has_front_end: bool) -> None:
        self.has_front_end = has_front_end
        self.is_double = real_type == "double"
        self.fields = {
            "name": name,
            "NAME": name.upper(),
            "input": input_type,
            "real": real_type,
            "api": f"{name}_network" if has_front_end else name,
            "row": "int32_t" if has_front_end and input_type == "int16_t" else input_type,
            "f": "" if self.is_double else "f",
        }
        self.blocks: list[str] = []
        self.table_bytes: dict[str, int] = {}
        self.mechanisms: Counter[str] = Counter()  # from which the code's size is estimated
        self.longest = 0  # the longest axis of any table
        self.links_tables_once = True  # between source files
        self.shared = [f"{name}_outputs"]
        self._identifiers: set[str] = set()

    def fill_template(self, code: str, /, **fields: Any) -> str:
        if code in SECTION_NAMES:
            self.mechanisms[SECTION_NAMES[code]] += 1
        return Template(textwrap.dedent(code).strip("\n")).substitute(self.fields | fields)

    def add_code(self, code: str, /, **fields: Any) -> None:
        mechanisms = self.mechanisms.copy()
        if (block := self.fill_template(code, **fields)) in self.blocks:
            self.mechanisms = mechanisms
        self._add_once(block)

    def count_loop(self, name: str, length: int) -> None:
        """Record a loop's class of length: short ones vanish, and long ones need wider offsets."""
        for limit in (1, 2, 31, 63):
            self.mechanisms[f"over {limit} {name}"] += length > limit

    @contextmanager
    def exclude_from_footprint(self) -> Iterator[None]:
        """Do not count the code that is added, because `predict` does not call it."""
        mechanisms = self.mechanisms.copy()
        yield
        self.mechanisms = mechanisms

    def indent_lines(self, lines: Iterable[str], **fields: Any) -> str:
        lines = list(lines)
        self.mechanisms.update(SECTION_NAMES[line] for line in lines if line in SECTION_NAMES)
        code = "\n".join(line.strip("\n") for line in lines)
        return textwrap.indent(Template(code).substitute(self.fields | fields), "    ")

    def format_input(self, index: int | str) -> str:
        """Return the expression for one of the network's inputs."""
        return f"{self.fields['name']}_feature(x, {index})" if self.has_front_end else f"x[{index}]"

    def add_defines(self, purpose: str, constants: Iterable[str], values: Iterable[object]) -> None:
        if lines := list(map("#define {} {}".format, constants, values, strict=True)):
            self.blocks.append("\n".join((f"/* {purpose} */", *lines)))

    def add_enum(self, purpose: str, constants: list[str], notes: Iterable[str]) -> None:
        lines = "".join(map("    {} = {}, /* {} */\n".format, constants, count(), notes))
        self.blocks.append(f"/* {purpose} */\nenum {{\n{lines}}};")

    def format_literal(self, value: float) -> str:
        return _format_literal(value, self.fields["real"])

    def add_table(self, suffix: str, values: ArrayLike, purpose: str, real: str = "") -> None:
        """Add a constant array, which code reads as ``name_suffix(i)`` or ``name_suffix(i, j)``.

        Integers get the smallest type that holds them. An array of equal values becomes a macro.
        """
        array = np.asarray(values)
        name = f"{self.fields['name']}_{suffix}"
        if suffix in self.table_bytes:
            return
        self.longest = max(self.longest, *array.shape)
        kind, size = _select_c_type(array, real or self.fields["real"])
        reader = f"#define {name}({', '.join('ij'[: array.ndim])})"
        if (array == array.flat[0]).all():
            self._add_once(
                f"/* {purpose} */\n{reader} (({kind}){_format_literal(array.flat[0], kind)})"
            )
            return
        rows = [
            ", ".join(_format_literal(element, kind) for element in row)
            for row in np.atleast_2d(array).tolist()
        ]
        lines = [f"{{{row}}}," for row in rows] if array.ndim == 2 else rows
        indents = " " * 4, " " * (3 + array.ndim)
        wrapper = textwrap.TextWrapper(WIDTH, *indents, break_on_hyphens=False)
        shape = "".join(f"[{length}]" for length in array.shape)
        element = "[i][j]"[: 3 * array.ndim]
        read = f"{name}_table{element}"
        if kind != "double":  # no AVR has double, and an ESP8266 reads it from flash directly
            unit = "float" if kind == "float" else READ_UNITS[size]
            read = f"({kind}){self.fields['NAME']}_READ({unit}, {name}_table, {element})"
        self.table_bytes[suffix] = size * array.size
        self.mechanisms[f"table of {suffix.rstrip('_0123456789')}"] += 1
        self.mechanisms["bytes per element"] += size
        storage = self._declare_table(name, kind, shape)
        self._add_once(
            f"/* {purpose} */\n{storage} = {{\n"
            + "\n".join(map(wrapper.fill, lines))
            + f"\n}};\n{reader} ({read})"
        )

    def add_records(self, suffix: str, records: list[bytes], purpose: str) -> None:
        """Add the table ``name_suffix_table`` of bytes, with a line for each record."""
        size = max(sum(map(len, records)), 1)
        self.table_bytes[suffix] = size
        storage = self._declare_table(f"{self.fields['name']}_{suffix}", "uint8_t", f"[{size}]")
        wrapper = textwrap.TextWrapper(WIDTH, " " * 4, " " * 8)
        lines = [wrapper.fill(", ".join(map(str, record)) + ",") for record in records if record]
        body = "\n".join(lines) or "    0"
        self._add_once(f"/* {purpose} */\n{storage} = {{\n{body}\n}};")

    def make_field(self, name: str, values: Array, is_optional: bool = True) -> Field:
        """Return a field of a record. If it is optional, equal values become a literal."""
        kind, size = _select_c_type(values, "")
        if is_optional and (values == values.flat[0]).all():
            return Field(f"({kind}){values.flat[0]}", np.dtype("S0"))
        self.mechanisms[f"field {name}"] += 1
        self.mechanisms[f"field of {kind}"] += 1
        dtype = np.dtype(kind.removesuffix("_t")).newbyteorder("<")
        return Field(f"({kind}){self.fields['name']}_read_{8 * size}(cursor)", dtype)

    def _declare_table(self, name: str, kind: str, shape: str) -> str:
        if not self.links_tables_once:
            return f"static const {kind} {name}_table{shape} {self.fields['NAME']}_FLASH"
        self.shared.append(f"{name}_table")
        return f"{self.fields['NAME']}_TABLE({name}_table) const {kind} {name}_table{shape}"

    def make_identifiers(self, *parts: Any, each: Iterable[Any]) -> list[str]:
        """Return a unique upper-case identifier for each value, prefixed with `parts`.

        Values that would collide all get their index as a suffix.
        """
        base_names = [
            "_".join((self.fields["NAME"], *map(_to_identifier, (*parts, text)))) for text in each
        ]
        counts = Counter(base_names)
        names = []
        for index, name in enumerate(base_names):
            while counts[name] > 1 or name in self._identifiers:
                name += f"_AT_{index}"
            self._identifiers.add(name)
            names.append(name)
        return names

    def _add_once(self, block: str) -> None:
        if block not in self.blocks:
            self.blocks.append(block)


def _select_c_type(array: Array, real: str) -> tuple[str, int]:
    """Return the name and the size of the type in which to store some numbers."""
    if array.dtype.kind == "f":
        return real, 8 if real == "double" else 4
    extreme = min(array.min(), -1 - array.max()) if array.min() < 0 else array.max()
    dtype = np.min_scalar_type(int(extreme))
    dtype = np.dtype(np.int32) if dtype == np.uint32 else dtype  # which would make a sum unsigned
    return f"{dtype.name}_t", dtype.itemsize


def _format_literal(value: float, kind: str) -> str:
    if kind == "double":
        return repr(float(value))
    if kind != "float":
        return str(int(value))
    # Compilers warn of a constant that is too large or too small for its type.
    return f"{np.float32(min(max(value, -3e38), 3e38) if abs(value) > 1e-37 else 0)!s}f"


def _to_identifier(value: Any) -> str:
    text = unicodedata.normalize("NFKD", str(value)).replace("\N{MINUS SIGN}", "-").upper()
    for pattern, replacement in SYMBOLS.items():
        text = re.sub(pattern, f" {replacement} ", text)
    return (
        "_".join(re.findall("[A-Z0-9]+", text.encode("ascii", "ignore").decode()))[:24].strip("_")
        or "X"
    )


def quote_for_comment(value: Any) -> str:
    """Return a value as a JSON string that can neither end a comment nor form a trigraph."""
    text = json.dumps(str(value))
    return text.replace("*", r"\u002a").replace("??", r"\u003f\u003f")


def format_comment(text: str) -> str:
    lines = [line for part in text.split("\n") for line in textwrap.wrap(part, WIDTH - 3) or [""]]
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in lines) + " */"
