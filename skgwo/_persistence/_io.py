"""Reading and writing model files."""

import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from ._schema import from_document, to_document


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a JSON file. If that fails, an existing file is unchanged.

    The file holds settings, labels, feature names, scaling and weights, and no training rows.
    A custom optimizer or loss is recorded by name only.

    Parameters
    ----------
    model : estimator
        A fitted network, which may be :doc:`wrapped </deployment>` in a Pipeline, a threshold or a
        search.
    path : str or path-like
        Where to write.

    See Also
    --------
    load : Read the file back.
    """
    entries = (
        f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
        for key, value in to_document(model).items()
    )
    write_file(path, ("{\n" + ",\n".join(entries) + "\n}\n").encode())


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file atomically."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no directory {target.parent}.")
    if Path(path).exists() and not Path(path).is_file():
        raise ValueError(f"Cannot save to {path}: it is a directory, pipe or device, not a file.")
    temporary_path = target.with_name(f".skgwo-{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, target)
    finally:
        temporary_path.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by :func:`save`. No code from the file is run or imported.

    Parameters
    ----------
    path : str or path-like
        The JSON file.

    Returns
    -------
    estimator
        A model that predicts exactly as the saved one did: the network, in a ``Pipeline`` if it
        had preprocessing steps, in a ``FixedThresholdClassifier`` if it had a threshold.

    Raises
    ------
    ValueError
        If the file is truncated, of another kind, inconsistent or from a newer release.
    """
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"Cannot load {path}: it is not valid JSON, so it is truncated, damaged or not a "
            f"skgwo model ({error})."
        ) from error
    try:
        return from_document(document)
    except KeyError as error:
        raise ValueError(f"Cannot load {path}: the entry {error} is missing.") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError(f"Cannot load {path}: {error}") from error
