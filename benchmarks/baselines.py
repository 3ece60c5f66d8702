"""The models that the benchmarks compare with."""

import numpy as np
from sklearn import ensemble
from sklearn.base import BaseEstimator
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR


def add_scaler(estimator):
    return make_pipeline(StandardScaler(), estimator)


def make_small_mlp():
    return add_scaler(MLPClassifier((9,), solver="lbfgs", alpha=1, random_state=0))


def make_tuned_svc():
    grid = {"svc__C": [1, 10, 100], "svc__gamma": ["scale", 0.01, 0.1, 1]}
    return GridSearchCV(
        add_scaler(SVC()), grid, cv=StratifiedKFold(3, shuffle=True, random_state=0)
    )


def make_tuned_svr():
    grid = {"svr__C": [1, 10, 100], "svr__gamma": ["scale", 0.01, 0.1, 1]}
    search = GridSearchCV(add_scaler(SVR()), grid, cv=KFold(3, shuffle=True, random_state=0))
    return TransformedTargetRegressor(search, transformer=StandardScaler())


def add_encoder(*steps):
    """Impute numbers, and one-hot encode all else."""
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=5, sparse_output=False
    )
    columns = make_column_transformer(
        (
            SimpleImputer(strategy="median", add_indicator=True),
            make_column_selector(dtype_include="number"),
        ),
        (one_hot, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(columns, *steps)


# Each of these returns a (classifier, regressor) pair.
def boosting():
    settings = {"learning_rate": 0.04, "max_iter": 300, "max_depth": 5, "min_samples_leaf": 10}
    settings |= {"max_features": 0.3, "l2_regularization": 3, "random_state": 0}
    kinds = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
    return [add_encoder(kind(**settings)) for kind in kinds]


def forest():
    classifier = ensemble.RandomForestClassifier(random_state=0)
    return add_encoder(classifier), add_encoder(
        ensemble.RandomForestRegressor(max_features=0.33, random_state=0)
    )


def linear():
    settings = {"cv": 3, "scoring": "neg_log_loss", "max_iter": 300}
    models = (
        LogisticRegressionCV(alphas=np.logspace(-2, 2, 5), **settings),
        RidgeCV(np.logspace(-4, 4, 17)),
    )
    return [add_encoder(StandardScaler(), model) for model in models]


def convert_text_to_categories(X):
    text = X.select_dtypes(exclude="number").columns
    return X.fillna(dict.fromkeys(text, "missing")).astype(dict.fromkeys(text, "category"))


# These two libraries get the raw columns, and are imported only if they are asked for.
def lightgbm():
    from lightgbm import LGBMClassifier, LGBMRegressor

    settings = {"n_jobs": 1, "verbose": -1, "random_state": 0}
    return [
        make_pipeline(FunctionTransformer(convert_text_to_categories), kind(**settings))
        for kind in (LGBMClassifier, LGBMRegressor)
    ]


def catboost():
    from catboost import CatBoostClassifier, CatBoostRegressor

    settings = {"thread_count": 1, "silent": True, "allow_writing_files": False, "random_seed": 0}
    return [RawCatBoost(kind(**settings)) for kind in (CatBoostClassifier, CatBoostRegressor)]


class RawCatBoost(BaseEstimator):
    """CatBoost must be told which columns hold categories."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        X = convert_text_to_categories(X)
        self.model_ = self.model.copy().fit(X, y, list(X.select_dtypes("category")))
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(convert_text_to_categories(X)).ravel()

    def predict_proba(self, X):
        return self.model_.predict_proba(convert_text_to_categories(X))

    def score(self, X, y):
        return (r2_score if y.name == "target" else accuracy_score)(y, self.predict(X))


def count_numbers(model):
    """Count what prediction needs: two numbers per split and one per leaf, for trees."""
    if isinstance(model, Pipeline):
        return count_numbers(model[-1])
    if hasattr(model, "network_"):
        return model.network_.n_parameters
    for wrapped in ("best_estimator_", "regressor_"):
        if hasattr(model, wrapped):
            return count_numbers(getattr(model, wrapped))
    if isinstance(model, RawCatBoost):  # each level of its trees has one split
        depths = np.log2(model.model_.get_tree_leaf_counts())
        return model.model_.get_leaf_values().size + 2 * depths.sum()
    if hasattr(model, "booster_"):
        return sum(3 * tree["num_leaves"] - 2 for tree in model.booster_.dump_model()["tree_info"])
    if hasattr(model, "_predictors"):
        return sum(3 * tree.get_n_leaf_nodes() - 2 for trees in model._predictors for tree in trees)
    if hasattr(model, "estimators_"):
        return sum(3 * tree.get_n_leaves() - 2 for tree in model.estimators_)
    if hasattr(model, "support_vectors_"):
        return model.support_vectors_.size + model.dual_coef_.size
    return sum(array.size for array in getattr(model, "coefs_", None) or [model.coef_])
