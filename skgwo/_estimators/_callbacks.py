"""Reporting a fit to scikit-learn's callbacks, and to the terminal."""

from collections.abc import Callable
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

HOOKS = ("on_fit_task_begin", "on_fit_task_end")


def route_to_callbacks(
    estimator: Any, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
) -> list[dict[str, Any]]:
    """Return the keyword arguments of each of the `HOOKS`."""
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    metadata = dict.fromkeys(HOOKS, weights)
    if get_config()["enable_metadata_routing"]:
        metadata = process_routing(estimator, "fit", **weights, **params)["callback"]
    elif params:
        raise TypeError(
            f"fit got the unexpected arguments {sorted(params)}. Metadata for callbacks needs "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return [{"estimator": estimator, "X": X, "y": y, "metadata": metadata[hook]} for hook in HOOKS]


class Progress:
    """The progress of a fit of `count` stages, until `end_fit`."""

    def __init__(
        self, estimator: Any, name: str, count: int, hook_arguments: list[dict[str, Any]]
    ) -> None:
        self._estimator = estimator
        self._name = name
        self._count = count
        self._n_done = 0
        self._begin_arguments, self._end_arguments = hook_arguments
        self._root = estimator._init_callback_context(max_subtasks=count)
        self._root.call_on_fit_task_begin(**self._begin_arguments)

    def begin_stage(self) -> None:
        self._stage = self._root.subcontext(task_name=self._name)
        self._stage.call_on_fit_task_begin(**self._begin_arguments)

    def end_stage(self, loss: float, attributes: Callable[[], dict[str, Any]]) -> bool:
        """Return whether training is over. `attributes` is called only if a callback needs it."""
        self._n_done += 1
        done = self._n_done
        count = self._count
        verbose = self._estimator.verbose
        if verbose > 1 or (verbose and done * 10 // count > (done - 1) * 10 // count):
            print(
                f"[{type(self._estimator).__name__}] {self._name} {done}/{count}: loss {loss:.6g}"
            )
        stop = self._stage.call_on_fit_task_end(
            reconstruction_attributes=attributes, **self._end_arguments
        )
        return stop or done == count

    def end_fit(self) -> None:
        self._root.call_on_fit_task_end(reconstruction_attributes={}, **self._end_arguments)
