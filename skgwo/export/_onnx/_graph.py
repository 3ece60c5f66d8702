"""A builder of ONNX graphs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..._checks import Array

FLOAT = TensorProto.FLOAT
DOUBLE = TensorProto.DOUBLE


class Graph:
    """Collects nodes, turning arrays into constants of one precision."""

    def __init__(self, opset: int, precision: int, new_name: Callable[[], str]) -> None:
        self.opset = opset
        self.precision = precision
        self._new_name = new_name
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add_node(
        self, operator: str, *inputs: Any, output_name: str = "", **attributes: Any
    ) -> str:
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        output = output_name or self._new_name()
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_cast(self, value: str, source: int, target: int) -> str:
        return value if source == target else self.add_node("Cast", value, to=target)

    def add_row_maxima(self, rows: str) -> str:
        if self.opset < 18:  # where `axes` turned from attribute to input
            return self.add_node("ReduceMax", rows, axes=[1])
        return self.add_node("ReduceMax", rows, np.array([1]))

    def _add_constant(self, values: Any) -> str:
        array = np.asarray(values)
        if array.dtype.kind == "f":
            dtype = helper.tensor_dtype_to_np_dtype(self.precision)
            array = array.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
        self.constants.append(numpy_helper.from_array(array, self._new_name()))
        return self.constants[-1].name


def add_interpolation(graph: Graph, column: str, x: Array, y: Array) -> str:
    """Add ``np.interp`` as a sum of ramps, one for each pair of neighboring points."""
    ramps = graph.add_node("Div", graph.add_node("Sub", column, x), np.diff(x, append=x[-1] + 1))
    rises = np.diff(y, append=y[-1])[:, None]
    return graph.add_node(
        "Gemm", graph.add_node("Min", graph.add_node("Max", ramps, 0.0), 1.0), rises, y[:1]
    )
