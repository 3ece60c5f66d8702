import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import make_fast_classifier, make_fast_regressor, sphere
from numpy.testing import assert_allclose
from scipy import sparse

from skgwo.comparison import compare_optimizers
from skgwo.functions import get_function
from skgwo.plotting import ConvergenceDisplay, NetworkDisplay, ScoreDisplay, SurfaceDisplay


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_convergence_is_the_median_against_evaluations():
    results = compare_optimizers(["gwo", "pso"], ["F1", "F9"], n_runs=3, max_iter=4)
    line = ConvergenceDisplay.from_results(results, "F9").lines_[1]
    runs = results.query("problem == 'F9' and method == 'PSO'")
    assert_allclose(line.get_xdata(), [12, 24, 36, 48, 60])
    assert_allclose(line.get_ydata(), np.median(list(runs["history"]), axis=0))
    with pytest.raises(ValueError, match="Choose a problem"):
        ConvergenceDisplay.from_results(results)


def test_convergence_of_a_network(iris):
    model = make_fast_classifier().fit(*iris)
    assert_allclose(
        ConvergenceDisplay.from_estimator(model).lines_[0].get_ydata(), model.loss_curve_
    )


def test_names_stay_text():
    results = compare_optimizers({r"_a $\oops{$": "gwo"}, ["F1"], n_runs=2, max_iter=2)
    scores = ScoreDisplay.from_results(results)
    curves = ConvergenceDisplay.from_results(results)
    for display in (scores, curves):
        display.figure_.canvas.draw()  # mathtext would raise here
    assert curves.ax_.get_legend().get_texts()[0].get_text().startswith("_a")
    assert_allclose(scores.ax_.collections[0].get_offsets()[:, 0], results["value"])


@pytest.mark.parametrize("projection", [None, "3d"])
def test_surface_is_cut_through_the_minimizer(projection):
    function = get_function("F1", shift=0)
    ax = plt.figure().add_subplot(projection=projection)
    display = SurfaceDisplay.from_function(function, optimizer="pso", max_iter=60, ax=ax)
    x1, x2, values = display.grid
    assert_allclose(values, (x1 - function.minimizer[0]) ** 2 + (x2 - function.minimizer[1]) ** 2)
    assert_allclose(display.path[-1, :2], function.minimizer[:2], atol=0.5)
    assert display.ax_ is ax


def test_surface_of_a_users_function():
    display = SurfaceDisplay.from_function(sphere, [(0, 1), (0, 2)], optimizer=None)
    assert display.grid[2].max() == 5


def test_outlines_are_where_activations_halve(iris):
    X = iris[0][:, :2]
    y = iris[1]
    model = make_fast_classifier(scale=False).fit(X, y)
    display = NetworkDisplay.from_estimator(model, X, y)
    low = model.network_.features.low
    high = model.network_.features.high
    to_data = np.linalg.lstsq(np.column_stack((display.points, np.ones(150))), X.clip(low, high))[0]
    n_checked = 0
    for neuron, line in enumerate(display.ax_.lines):
        outline = np.column_stack((line.get_xydata(), np.ones(100))) @ to_data
        inside = ((low < outline) & (outline < high)).all(axis=1)
        assert_allclose(model.transform(outline)[inside, neuron], 0.5)
        n_checked += inside.sum()
    assert neuron == 8 and n_checked > 200


def test_network_in_three_dimensions_and_from_sparse_rows(iris):
    X, y = iris
    model = make_fast_regressor().fit(X, y)
    dense, from_sparse = (
        NetworkDisplay.from_estimator(model, rows, y, n_components=3)
        for rows in (X, sparse.csr_array(X))
    )
    assert dense.ax_.name == "3d"
    assert_allclose(abs(dense.centers), abs(from_sparse.centers), atol=1e-6)


def test_missing_extras_say_what_to_install():
    script = """
import sys
sys.modules.update(matplotlib=None, onnx=None)
import skgwo
for use in (skgwo.plotting.ScoreDisplay({}).plot, lambda: skgwo.export.to_onnx(None)):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert ".[plot]" in output and ".[onnx]" in output
