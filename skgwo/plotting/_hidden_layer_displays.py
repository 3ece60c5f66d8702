"""Displays of the hidden layer: the neurons over the data, and their rules."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.utils import check_consistent_length

from .._checks import Array
from .._wrappers import unwrap_model
from ..inspection import describe_neurons
from ._base import Display, add_legend, escape_math


class NetworkDisplay(Display):
    """Centers and widths over a projection of the data, in the network's scaled space.

    Each outline is where a neuron's activation falls to half its peak, within the plane
    through its center that is parallel to the picture, but no larger than the picture.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_axes)
        The projected rows, on 2 or 3 axes.
    centers : ndarray of shape (n_centers, n_axes)
        The projected centers.
    precisions : ndarray of shape (n_centers, n_axes, n_axes)
        Each neuron is ``exp(-u @ precision @ u)`` at a step ``u`` from its center.
    labels : array-like of shape (n_rows,), default=None
        Classes, which get a color each.
    values : array-like of shape (n_rows,), default=None
        Numeric targets, which get a color scale.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self,
        points: Array,
        centers: Array,
        precisions: Array,
        labels: ArrayLike | None = None,
        values: ArrayLike | None = None,
    ) -> None:
        self.points = points
        self.centers = centers
        self.precisions = precisions
        self.labels = labels
        self.values = values

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        n_components: int = 2,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted network on the principal components of the scaled rows.

        Parameters
        ----------
        estimator : estimator
            A fitted network, which may be :doc:`wrapped </deployment>`.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to show.
        y : array-like of shape (n_samples,), default=None
            Labels or targets to color them by.
        n_components : {2, 3}, default=2
            Dimensions of the picture.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        NetworkDisplay
            The drawn display.
        """
        unwrapped = unwrap_model(estimator, "NetworkDisplay")
        estimator = unwrapped.estimator
        rows = unwrapped.parse_rows(X)
        check_consistent_length(X, y)
        network = estimator.network_
        if n_components not in (2, 3) or n_components > network.centers.shape[1]:
            raise ValueError(
                f"n_components must be 2 or 3, and at most the {network.centers.shape[1]} "
                f"coordinates; got {n_components!r}."
            )
        points = network.features.transform(rows, None if rows.shape[0] > n_components else False)
        rows = points.values
        centers = network.centers - points.origin
        pca = PCA(n_components, random_state=0).set_output(transform="default").fit(rows)
        axes = pca.components_
        precisions = (axes * network.gamma.reshape(len(centers), 1, -1)) @ axes.T
        colors = {"labels" if is_classifier(estimator) else "values": y}
        return cls(pca.transform(rows), pca.transform(centers), precisions, **colors).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the rows as dots, the centers as crosses and the widths as outlines.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        NetworkDisplay
            This display.
        """
        n_axes = self.points.shape[1]
        ax = self._use_axes(ax, "3d" if n_axes == 3 else None)
        handles = []
        names = []
        if self.labels is not None:
            codes, classes = pd.factorize(np.ravel(self.labels), sort=True)
            names = list(classes)
            handles = [ax.scatter(*self.points[codes == c].T, s=12) for c in range(len(names))]
        elif self.values is not None:
            first_target = np.reshape(self.values, (len(self.points), -1))[:, 0]
            dots = ax.scatter(*self.points.T, s=12, c=first_target)
            ax.figure.colorbar(dots, ax=ax, label="Target")
        else:
            ax.scatter(*self.points.T, s=12)
        handles.append(ax.scatter(*self.centers.T, marker="X", s=70, c="black", zorder=3))

        angles = np.linspace(0, 2 * np.pi, 100)
        span = np.ptp(np.vstack((self.points, self.centers)), axis=0).max() or 1.0
        circle = np.zeros((n_axes, len(angles)))
        circle[:2] = np.cos(angles), np.sin(angles)
        for center, precision in zip(self.centers, self.precisions, strict=True):
            eigenvalues, directions = np.linalg.eigh(precision)
            # A neuron that ignores a direction has no edge along it.
            half_height = directions * np.sqrt(np.log(2) / eigenvalues.clip(min=span**-2))
            for turn in range(1 if n_axes == 2 else 3):
                outline = center[:, None] + half_height @ np.roll(circle, turn, axis=0)
                ax.plot(*outline, color="black", linewidth=0.6, alpha=0.4)
        ax.set_aspect("equal")
        ax.set(**{f"{axis}label": f"Component {i}" for i, axis in enumerate("xyz"[:n_axes], 1)})
        add_legend(ax, handles, [*names, "Centers"])
        return self


class NeuronDisplay(Display):
    """A bar per neuron for its fraction of the rows, labelled with its rule.

    Parameters
    ----------
    table : DataFrame
        As :func:`~skgwo.inspection.describe_neurons` returns it.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes drawn on.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the neurons of a fitted network.

        Parameters
        ----------
        estimator : estimator
            A fitted network, which may be :doc:`wrapped </deployment>`.
        ax : matplotlib Axes, default=None
            Where to draw; a new figure by default.

        Returns
        -------
        NeuronDisplay
            The drawn display.
        """
        return cls(describe_neurons(estimator)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the bars, colored by what the neurons vote for.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure, tall enough for the labels.

        Returns
        -------
        NeuronDisplay
            This display.
        """
        table = self.table.reset_index()
        is_new_figure = ax is None
        ax = self._use_axes(ax)
        if is_new_figure:
            self.figure_.set_size_inches(9, 1 + 0.55 * len(table))
        votes = dict(iter(table.groupby("votes_for")))
        handles = [ax.barh(part.index, 100 * part["share"]) for part in votes.values()]
        for bars, part in zip(handles, votes.values(), strict=True):
            note = "Neuron {}, strength {:.3g}\nIts rows: {}".format
            notes = map(note, part["neuron"], part["strength"], part["its_rows"], strict=True)
            ax.bar_label(bars, list(map(escape_math, notes)), padding=4, fontsize="small")
        labels = [escape_math(text.replace("; ", "\n")) for text in table["where"]]
        ax.set_yticks(table.index, labels, fontsize="small")
        ax.set(
            xlabel="Training rows (%)",
            xlim=(0, 160 * table["share"].max()),
            ylim=(len(table) - 0.5, -0.5),
        )
        ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(100, ax.get_xlim()[1])])
        add_legend(ax, handles, [f"Votes for {vote}" for vote in votes])
        return self
