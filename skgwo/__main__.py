"""The command line: ``python -m skgwo export model.json --to c``."""

import argparse
import re
import sys
from pathlib import Path

from ._persistence import load, write_file
from .export import to_c, to_onnx


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m skgwo")
    command = parser.add_subparsers(required=True, dest="command").add_parser(
        "export", help="convert a saved model", description="Convert a saved model."
    )
    command.add_argument("model", type=Path, help="a file written by skgwo.save")
    command.add_argument("--to", required=True, type=str.lower, choices=("c", "onnx"))
    command.add_argument("-o", "--output", type=Path, help="default: standard output")
    command.add_argument("--name", help="the prefix of the C names; default: from the model's file")
    command.add_argument(
        "--dtype",
        type=str.lower,
        choices=("float", "int16"),
        default="float",
        help="the type of the C function's input",
    )
    options = parser.parse_args(arguments)
    if options.output is None and options.to == "onnx" and sys.stdout.isatty():
        command.error("ONNX is binary: give --output, or redirect it to a file.")
    if options.to == "onnx" and options.dtype != "float":
        command.error("--dtype int16 needs --to c.")
    try:
        model = load(options.model)
        if options.to == "c":
            name = options.name or _derive_c_name(options.model)
            content = to_c(model, name, dtype=options.dtype).encode()
        else:
            content = to_onnx(model).SerializeToString()
        if options.output is None:
            sys.stdout.buffer.write(content)
        elif options.output.exists() and options.output.samefile(options.model):
            raise ValueError(f"The output would replace the model, {options.model}.")
        else:
            write_file(options.output, content)
    except (OSError, ValueError, ImportError) as error:
        parser.exit(1, f"skgwo: {error}\n")


def _derive_c_name(path: Path) -> str:
    name = "_".join(re.findall("[A-Za-z0-9]+", path.stem))
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


if __name__ == "__main__":
    main()
