"""Time each public interface beside its peer, and print ratios and peak memory.

Everything runs on one thread unless it says otherwise. A time is the best of several calls, and
memory is the peak allocated during one more call, beyond the input. evorbf and mealpy need an
environment of their own, with a Python old enough for their NumPy:

    python3.11 -m venv peers && peers/bin/pip install evorbf==2.1.0 mealpy==3.0.3
    python benchmarks/speed.py --peer-python peers/bin/python
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from baselines import add_scaler, boosting, make_tuned_svc
from scipy import optimize, signal, sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import skgwo
from skgwo import GWORBFClassifier, GWORBFRegressor
from skgwo.comparison import compare_optimizers, make_training_problem
from skgwo.datasets import load_sonar, make_sonar_echoes
from skgwo.model_selection import FlashBudgetSearchCV
from skgwo.optimizers import GWO, PSO, minimize
from skgwo.preprocessing import FilterBankFeatures, SpectralEnvelope, make_windows

SONAR = load_sonar(return_X_y=True)
classifier = partial(GWORBFClassifier, random_state=0)


def make_large_dataset(n_rows, n_features=20, n_classes=2, seed=0):
    shape = {"n_informative": 8, "n_clusters_per_class": 3, "n_classes": n_classes}
    return make_classification(n_rows, n_features, **shape, random_state=seed)


def make_text_table(X, y):
    """Turn the first ten columns into text, with some dozens of values each."""
    table = pd.DataFrame(X).add_prefix("x")
    for name in table.columns[:10]:
        table[name] = "v" + (2 * table[name]).round().astype(int).astype(str)
    return table, y


def measure_seconds(work, budget=1.5):
    times = [timeit.timeit(work, number=1)]
    while sum(times) < budget:
        times.append(timeit.timeit(work, number=1))
    return min(times)


def measure_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report_timing(title, work, peer=None, peer_seconds=None):
    ours = measure_seconds(work)
    versus = f"{peer_seconds / ours:.2f}x the speed of {peer}" if peer_seconds else ""
    print(
        f"| {title} | {1000 * ours:.4g} ms | {measure_megabytes(work):.1f} MB | {versus} |",
        flush=True,
    )
    return ours


def measure_peer(name):
    if arguments.peer_python is None:
        return None
    with tempfile.TemporaryDirectory() as directory:
        np.savez(data := Path(directory, "sonar.npz"), X=scale(SONAR[0]), y=SONAR[1])
        command = [arguments.peer_python, Path(__file__).with_name("peers.py"), name, data]
        return float(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def measure_sonar():
    evorbf = measure_peer("evorbf")
    report_timing("Sonar fit, defaults", partial(classifier().fit, *SONAR), "evorbf", evorbf)
    gwo = report_timing(
        "Sonar fit, numeric alpha", partial(classifier(alpha=0.003).fit, *SONAR), "evorbf", evorbf
    )
    for name in ("PSO", "GSA", "PSOGSA"):
        report_timing(
            f"The same with {name}",
            partial(classifier(optimizer=name, alpha=0.003).fit, *SONAR),
            "GWO",
            gwo,
        )
    report_timing(
        "Sonar fit, joint", partial(classifier(strategy="joint").fit, *SONAR), "evorbf", evorbf
    )


def measure_sphere():
    for name, optimizer in {"gwo": GWO(30), "pso": PSO(30)}.items():
        mealpy = measure_peer(name)
        forms = {"vectorised": lambda x: np.sum(x**2, axis=1), "scalar": lambda x: np.sum(x**2)}
        for form, fun in forms.items():
            settings = {"max_iter": 500, "vectorized": form == "vectorised", "random_state": 0}
            work = partial(minimize, fun, [(-100, 100)] * 30, optimizer, **settings)
            report_timing(f"minimize, {name.upper()}, {form}", work, "mealpy", mealpy)
    bounds = [(-100, 100)] * 30
    fun = forms["scalar"]
    settings = {"popsize": 1, "maxiter": 499, "tol": 0, "polish": False, "rng": 0}
    peer = measure_seconds(partial(optimize.differential_evolution, fun, bounds, **settings))
    work = partial(minimize, fun, bounds, max_evals=15_000, random_state=0)
    report_timing(
        "minimize, JADE, scalar", partial(work, "jade"), "SciPy's differential evolution", peer
    )
    report_timing("The same with the polish", work, "SciPy's differential evolution", peer)


def measure_options():
    bounds = [(-5, 5)] * 30

    def compute_objective(x, *_):
        return np.sum(x**2)

    work = partial(minimize, compute_objective, bounds, "jade", max_evals=15_000, random_state=0)
    plain = measure_seconds(work)
    for name, value in {
        "args": (1,),
        "integrality": True,
        "constraints": optimize.NonlinearConstraint(lambda x: x[0] * x[1], 1, np.inf),
        "callback": lambda intermediate_result: None,
    }.items():
        report_timing(f"minimize with {name}", partial(work, **{name: value}), "none", plain)


def measure_tables():
    X, y = make_text_table(*make_large_dataset(105_000))
    model = classifier()
    train = (X[:5000], y[:5000])
    test = X[5000:]
    peer = measure_seconds(partial(boosting()[0].fit, *train))
    report_timing("Fit a table of 5,000 x 20", partial(model.fit, *train), "boosting", peer)
    # This spares the peer all encoding, and our model still gets the text.
    coded = X.astype(dict.fromkeys(X.columns[:10], "category"))
    trees = HistGradientBoostingClassifier(random_state=0).fit(coded[:5000], y[:5000])
    peer = measure_seconds(partial(trees.predict, coded[5000:]))
    report_timing(
        "Predict 100,000 rows of it", partial(model.predict, test), "default boosting", peer
    )
    report_timing("score_samples on them", partial(model.score_samples, test))
    report_timing("contributions on them", partial(skgwo.inspection.contributions, model, test))
    report_timing(
        "describe_neurons on them", partial(skgwo.inspection.describe_neurons, model, test)
    )
    for dtype in ("float", "int16"):
        report_timing(f"to_c, {dtype}", partial(skgwo.export.to_c, model, dtype=dtype))
    report_timing("to_int16 on those rows", partial(skgwo.export.to_int16, model, test))
    report_timing("to_onnx", partial(skgwo.export.to_onnx, model))


def make_orders(n_rows, n_shops):
    rng = np.random.default_rng(0)
    shop = rng.integers(n_shops, size=n_rows)
    day = rng.integers(730, size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6))).add_prefix("x")
    X["price"] = rng.lognormal(7, 0.5, n_rows).round(2)
    rate = rng.lognormal(1, 0.7, n_shops)[shop] * np.exp(np.sin(X["x0"]) + (day % 7 == 5))
    day = pd.Timestamp("2024") + pd.to_timedelta(day, "D")
    return X.assign(shop=shop, day=day), rng.poisson(rate)


def measure_counts():
    """Each loss, groups, text to be read and many levels, on a small and a large table."""
    for n_rows in (2000, 200_000):
        X, y = make_orders(n_rows, 50)
        model = GWORBFRegressor(random_state=0)
        coded = X.assign(day=X["day"].astype(int), shop=X["shop"].astype("category"))
        for loss in ({"loss": "poisson"}, {"loss": "quantile", "quantile": 0.9}, {}):
            peer = measure_seconds(partial(HistGradientBoostingRegressor(**loss).fit, coded, y))
            work = partial(clone(model).set_params(**loss).fit, X, y)
            plain = report_timing(f"Fit {n_rows:,} counts, {loss}", work, "default boosting", peer)
        text = {"day": X["day"].dt.strftime("%d-%b-%Y"), "price": X["price"].map("{:,} €".format)}
        for name, work in {
            "groups": partial(model.fit, X, y, groups=np.arange(n_rows) // 10),
            "dates and amounts as text": partial(model.fit, X.assign(**text), y),
            "ten rows for each id": partial(model.fit, *make_orders(n_rows, n_rows // 10)),
        }.items():
            report_timing(f"The same with {name}", work, "the plain fit", plain)
        report_timing("to_c of that model", partial(skgwo.export.to_c, model))


def measure_shapley():
    import shap  # here, since the other sections do without it

    X, y = make_large_dataset(2000)
    model = classifier().fit(X, y)
    rows = X[:100]
    explainer = shap.PermutationExplainer(model.decision_function, rows)
    explainer(rows[:1])
    work = partial(skgwo.inspection.contributions, model, rows, by="column")
    peer = measure_seconds(partial(explainer, rows, silent=True))
    report_timing("Shapley values, 100 x 20", work, "SHAP's permutation explainer", peer)


def measure_auto():
    sets = {
        "4,000 x 20": make_large_dataset(4000),
        "4,000 x 40, 6 classes": make_large_dataset(4000, 40, 6),
    }
    for name, data in sets.items():
        peer = measure_seconds(partial(make_tuned_svc().fit, *data))
        report_timing(
            f"Auto size, {name}", partial(classifier("auto").fit, *data), "the tuned SVC", peer
        )


def measure_predict():
    X, y = make_large_dataset(120_000)
    train = (X[:20_000], y[:20_000])
    test = X[20_000:]
    model = classifier().fit(*train)
    svc = add_scaler(SVC()).fit(*train)
    mlp = add_scaler(MLPClassifier((9,), random_state=0)).fit(*train)
    for name, peer in {"the SVC": svc, "the scaled MLP": mlp, "the bare MLP": mlp[-1]}.items():
        report_timing(
            "Predict 100,000 x 20",
            partial(model.predict, test),
            name,
            measure_seconds(partial(peer.predict, test)),
        )
    single = test.astype(np.float32)
    peer = measure_seconds(partial(mlp.predict, single))
    report_timing("The same in float32", partial(model.predict, single), "the scaled MLP", peer)
    X, y = SONAR
    peer = measure_seconds(partial(add_scaler(SVC()).fit(X, y).predict, X[:1]))
    report_timing(
        "Predict one sonar row", partial(classifier().fit(X, y).predict, X[:1]), "the SVC", peer
    )


def measure_million():
    X, y = make_large_dataset(1_000_000)
    title = f"Fit 1,000,000 x 20 ({X.nbytes / 1e6:.0f} MB)"
    numeric = report_timing(title, partial(classifier().fit, X, y))
    X, y = make_text_table(X, y)
    X["x0"] = np.char.add("id", np.random.default_rng(0).integers(10**5, size=len(y)).astype(str))
    title = f"The same with ten text columns ({X.memory_usage(deep=True).sum() / 1e6:.0f} MB)"
    report_timing(title, partial(classifier().fit, X, y), "the numeric fit", numeric)


def measure_many_rows():
    mlp = add_scaler(MLPClassifier((9,), random_state=0))
    models = {"Defaults": classifier(), "Auto size": classifier("auto"), "Scaled MLP": mlp}
    for seed in range(3):
        X, y = make_large_dataset(250_000, seed=seed)
        for name, model in models.items():
            took = measure_seconds(partial(model.fit, X[:200_000], y[:200_000]), budget=0)
            accuracy = model.score(X[200_000:], y[200_000:])
            title = f"{name}, 200,000 x 20, data seed {seed}"
            print(f"| {title} | {1000 * took:.0f} ms | | {accuracy:.2%} held out |", flush=True)


def measure_growth():
    def measure_cost(n_rows=2000, n_features=20, n_classes=2, n_centers=9, n_categories=10):
        X, y = make_large_dataset(n_rows, n_features, n_classes)
        X[:, 0] = pd.qcut(X[:, 0], n_categories, labels=False)
        work = partial(classifier(n_centers, categorical_features=[0]).fit, X, y)
        return np.array([measure_seconds(work), measure_megabytes(work)])

    base = measure_cost()
    tenfold = {"rows": 20_000, "features": 200, "categories": 100, "classes": 20, "centers": 90}
    for name, size in tenfold.items():
        time, memory = measure_cost(**{f"n_{name}": size}) / base
        print(f"| Fit, ten times the {name} | {time:.1f}x | {memory:.1f}x | |")


def measure_wide():
    X = sparse.random_array((50_000, 50_000), density=0.001, format="csr", rng=0)
    y = X @ np.random.default_rng(0).normal(size=50_000) > 0
    report_timing(
        "Fit and predict sparse 50,000 x 50,000", lambda: classifier().fit(X, y).predict(X)
    )


def measure_parallel():
    jobs = {
        "n_init=8": lambda n: classifier(n_init=8, alpha=0.003, n_jobs=n).fit(*data),
        "compare_optimizers": lambda n: compare_optimizers(["gwo", "pso"], ["F9"], n_jobs=n),
    }
    data = make_large_dataset(4000)
    for name, work in jobs.items():
        work(2)  # start the workers
        report_timing(
            f"{name}, two jobs", partial(work, 2), "one job", measure_seconds(partial(work, 1))
        )


def measure_deployment():
    X, y = SONAR
    model = classifier().fit(X, y)
    row = X[:1].astype(np.float32)
    graph = skgwo.export.to_onnx(model).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    run_graph = partial(onnxruntime.InferenceSession(graph, options).run, None, {"X": row})
    report_timing(
        "ONNX, one sonar row", run_graph, "predict", measure_seconds(partial(model.predict, row))
    )
    print(f"| ONNX file | | {len(graph) / 1e3:.1f} kB | |")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        report_timing("Save and load", lambda: (skgwo.save(model, path), skgwo.load(path)))
        consumers = {
            "save": partial(skgwo.save, path=path),
            "to_onnx": skgwo.export.to_onnx,
            "to_c": skgwo.export.to_c,
        }
        for steps in ((StandardScaler(), SelectKBest(k=40)), (StandardScaler(), PCA(20))):
            pipeline = FixedThresholdClassifier(make_pipeline(*steps, classifier()))
            search = GridSearchCV(pipeline, {"threshold": [0.3]}, cv=2).fit(X, y)
            for name, consume in consumers.items():
                peer = measure_seconds(partial(consume, model))
                title = f"{name}, with {steps[1]} in a threshold and a search"
                report_timing(title, partial(consume, search), "the bare model", peer)


def measure_budgets():
    for n_rows in (1000, 10_000):
        data = make_large_dataset(n_rows)
        peer = measure_seconds(partial(classifier().fit, *data))
        search = FlashBudgetSearchCV(classifier(), 2048)
        title = f"Budget search, {n_rows:,} x 20"
        report_timing(title, partial(search.fit, *data), "a default fit", peer)
    peer = measure_seconds(partial(classifier().fit(*data).predict, data[0]))
    report_timing("Its predict", partial(search.predict, data[0]), "floats", peer)


def measure_signals():
    def measure_cost(shape):
        y = np.arange(shape[0]) % 3
        X = np.random.default_rng(0).normal(size=shape)
        X[:, 0] += np.sin(np.outer(1 + y, range(shape[2])) / 4)
        bank = FilterBankFeatures(n_segments=4)  # "auto" would stop at another level for each shape
        works = partial(bank.fit, X, y), partial(bank.transform, X)
        return np.array([*map(measure_seconds, works), measure_megabytes(works[0])])

    base = measure_cost((300, 2, 200))
    print(f"| Filter bank, 300 x 2 x 200: fit, transform | {1000 * base[:2]} ms | {base[2]} MB | |")
    tenfold = {"windows": (3000, 2, 200), "channels": (300, 20, 200), "length": (300, 2, 2000)}
    for name, shape in tenfold.items():
        ratios = (measure_cost(shape) / base).round(1)
        print(f"| Ten times the {name} | {ratios[:2]}x | {ratios[2]}x | |")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(10**6, 3)))
    frame = frame.assign(recording=frame.index // 5000, label=frame.index // 1000 % 4)
    work = partial(make_windows, frame, "label", 128, step=64, recording_column="recording")
    report_timing("make_windows, 1,000,000 x 3", work)


def measure_training_problem():
    problem = make_training_problem(*SONAR, test_size=2)
    peer = measure_seconds(partial(classifier(strategy="joint").fit, *SONAR))
    work = partial(compare_optimizers, ["gwo"], [problem], n_runs=1, max_evals=3012)
    report_timing("One run on sonar's training problem", work, "a joint fit", peer)


def measure_others():
    def run(code):
        return measure_seconds(
            partial(subprocess.check_call, [sys.executable, "-c", code]), budget=5
        )

    ours = run("import skgwo")
    peer = run("import sklearn.neural_network")
    print(f"| Import | {1000 * ours:.0f} ms | | {peer / ours:.2f}x the speed of the MLP's |")
    X, _ = make_large_dataset(4000)
    report_timing(
        "Regressor fit, 4,000 x 20",
        partial(GWORBFRegressor(random_state=0).fit, X, np.sin(X[:, 0])),
    )
    echoes, _ = make_sonar_echoes(1000, random_state=0)
    peer = measure_seconds(partial(signal.spectrogram, echoes, nperseg=143, noverlap=108))
    work = partial(SpectralEnvelope().fit_transform, echoes)
    report_timing("Envelopes of 1,000 echoes", work, "SciPy's spectrogram", peer)


if __name__ == "__main__":
    sections = (
        measure_sonar,
        measure_sphere,
        measure_options,
        measure_tables,
        measure_counts,
        measure_shapley,
        measure_auto,
        measure_predict,
        measure_million,
        measure_many_rows,
        measure_growth,
        measure_wide,
        measure_parallel,
        measure_deployment,
        measure_budgets,
        measure_signals,
        measure_training_problem,
        measure_others,
    )
    by_name = {section.__name__.removeprefix("measure_"): section for section in sections}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer-python", help="without it, evorbf and mealpy are left out")
    parser.add_argument("--only", nargs="+", choices=by_name)
    arguments = parser.parse_args()
    print("| Work | Time | Peak memory | Compared |\n|---|---|---|---|")
    with threadpool_limits(1):
        for name in arguments.only or by_name:
            by_name[name]()
