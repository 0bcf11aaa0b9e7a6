"""The classes and functions that pickles of release 0.1.0 name, and what they are called now.

A key is the qualified name in that release. ``fields`` maps every field of a class, in order, from
its name in that release to its current name. A named tuple is pickled by position, so its fields
must keep their order. Cached properties are dropped, and are computed again on first use.

The scikit-learn estimators have kept their names, so they need no entry.
"""

from jaxreg._cli.pickle_rewriter import Migration

_NONLINEAR = "jaxreg.nonlinear"
_CURVE_FIT = "jaxreg.nonlinear._curve_fit"
_GAUSSIAN_PROCESS = "jaxreg.nonlinear._gaussian_process"


def _keep_names(*field_names: str) -> dict[str, str]:
    return {name: name for name in field_names}


_CURVE_FIT_FIELDS = {
    **_keep_names("names", "labels"),
    "_named": "_has_named_params",
    "_series": "_series",
    "_f": "_curve",
    "_at": "_curve_params",
    "_root": "_covariance_root",
    "_values": "_estimates",
    **_keep_names("_covariance", "_rss", "_gap", "_steps"),
    "_problem": "_failure_reasons",
}
_KERNEL_FIELDS = _keep_names("length_scale", "amplitude", "fixed")
_FORMULA_FIELDS = _keep_names("formula", "size", "rmse", "expression", "features")

MIGRATIONS: dict[str, Migration] = {
    # Curves and growth
    "jaxreg.nonlinear.curves.fit_curve": Migration(_NONLINEAR, "fit_curve"),
    "jaxreg.nonlinear.curves._UserCurve": Migration(
        f"{_CURVE_FIT}.user_curve", "UserCurve", {"f": "function", "keys": "keys"}
    ),
    "jaxreg.nonlinear.curves._Pinned": Migration(
        f"{_CURVE_FIT}.user_curve",
        "VerifiedCurve",
        {"f": "curve", "params": "params", "x": "x", "values": "expected_values"},
    ),
    "jaxreg.nonlinear.curve_result.CurveFit": Migration(_NONLINEAR, "CurveFit", _CURVE_FIT_FIELDS),
    "jaxreg.nonlinear.inputs.Series": Migration(
        f"{_CURVE_FIT}.series",
        "SeriesBatch",
        _keep_names("x", "y", "weights", "features", "labels"),
    ),
    "jaxreg.nonlinear.growth.exponential_growth": Migration(_NONLINEAR, "exponential_growth"),
    "jaxreg.nonlinear.growth.logistic_growth": Migration(_NONLINEAR, "logistic_growth"),
    "jaxreg.nonlinear.growth._curve": Migration(f"{_CURVE_FIT}.growth", "evaluate_growth_curve"),
    "jaxreg.nonlinear.growth.ExponentialGrowth": Migration(
        _NONLINEAR, "ExponentialGrowth", _CURVE_FIT_FIELDS
    ),
    "jaxreg.nonlinear.growth.LogisticGrowth": Migration(
        _NONLINEAR, "LogisticGrowth", _CURVE_FIT_FIELDS
    ),
    # Gaussian processes
    "jaxreg.nonlinear.process.gaussian_process": Migration(_NONLINEAR, "gaussian_process"),
    "jaxreg.nonlinear.process.GaussianProcess": Migration(
        _NONLINEAR,
        "GaussianProcess",
        {
            **_keep_names("kernel", "noise", "mean", "log_likelihood"),
            **_keep_names("gap", "converged", "steps", "features"),
            "_evidence": "_likelihood",
            "_factor": "_factorization",
        },
    ),
    "jaxreg.nonlinear.covariance.Evidence": Migration(
        f"{_GAUSSIAN_PROCESS}.marginal_likelihood",
        "MarginalLikelihood",
        _keep_names("layout", "X", "y", "weights"),
        dropped_attributes=("tiles",),
    ),
    "jaxreg.nonlinear.covariance.Factor": Migration(
        f"{_GAUSSIAN_PROCESS}.marginal_likelihood",
        "Factorization",
        {
            "lower": "cholesky",
            **_keep_names("alpha", "log_likelihood"),
            "noise": "noise_variance",
            "signal": "signal_variance",
        },
    ),
    "jaxreg.nonlinear.covariance.Layout": Migration(
        f"{_GAUSSIAN_PROCESS}.kernel_matrix", "KernelLayout", _keep_names("kernel", "shapes")
    ),
    "jaxreg.nonlinear.covariance.Tile": Migration(
        f"{_GAUSSIAN_PROCESS}.kernel_matrix",
        "Tile",
        {"rows": "rows", "height": "row_count", "columns": "points"},
    ),
    "jaxreg.nonlinear.kernels.Kernel": Migration(_NONLINEAR, "Kernel"),
    "jaxreg.nonlinear.kernels.RBF": Migration(_NONLINEAR, "RBF", _KERNEL_FIELDS),
    "jaxreg.nonlinear.kernels.Matern": Migration(
        _NONLINEAR, "Matern", _KERNEL_FIELDS | _keep_names("nu")
    ),
    "jaxreg.nonlinear.kernels.Periodic": Migration(
        _NONLINEAR, "Periodic", _KERNEL_FIELDS | _keep_names("period")
    ),
    "jaxreg.nonlinear.kernels.Linear": Migration(
        _NONLINEAR, "Linear", _KERNEL_FIELDS | _keep_names("centre")
    ),
    "jaxreg.nonlinear.kernels.Sum": Migration(
        f"{_GAUSSIAN_PROCESS}.kernel_base", "SumKernel", _keep_names("left", "right")
    ),
    "jaxreg.nonlinear.kernels.Product": Migration(
        f"{_GAUSSIAN_PROCESS}.kernel_base", "ProductKernel", _keep_names("left", "right")
    ),
    # Symbolic regression
    "jaxreg.nonlinear.symbolic.symbolic_regression": Migration(_NONLINEAR, "symbolic_regression"),
    "jaxreg.nonlinear.symbolic.Formula": Migration(_NONLINEAR, "Formula", _FORMULA_FIELDS),
    "jaxreg.nonlinear.symbolic.SymbolicFit": Migration(
        _NONLINEAR,
        "SymbolicFit",
        {
            **_FORMULA_FIELDS,
            **_keep_names("front", "generations", "evaluations"),
            "_data": "_training_data",
        },
    ),
    # Cross-validation
    "jaxreg.nonlinear.validation.cross_validate": Migration(_NONLINEAR, "cross_validate"),
    "jaxreg.nonlinear.validation.HeldOut": Migration(
        _NONLINEAR, "HeldOut", _keep_names("metric", "scores", "converged", "mean", "se", "model")
    ),
    # The training columns, which every model holds
    "jaxreg.sweep.model.Features": Migration(
        "jaxreg._results.feature_transformer",
        "FeatureTransformer",
        {
            "given_names": "given_names",
            "spread": "scale",
            "terms": "terms",
            "schema": "encoder",
        },
        dropped_attributes=("names",),
    ),
    "jaxreg.tables.schema.Schema": Migration(
        "jaxreg._tabular.encoder",
        "TableEncoder",
        {
            **_keep_names("names", "kinds"),
            "fill": "imputed_values",
            "low": "minimums",
            "high": "maximums",
            "blanks": "missing_counts",
            "levels": "levels",
            "baseline": "drop_first",
            "own_names": "original_names",
        },
        dropped_attributes=("features", "starts"),
    ),
    "jaxreg.tables.schema.Feature": Migration(
        "jaxreg._tabular.encoder",
        "Feature",
        {"name": "name", "column": "column_index", "rows": "row_count"},
    ),
    "jaxreg.core.terms.Terms": Migration(
        "jaxreg._core.polynomial_features",
        "PolynomialFeatures",
        _keep_names("degree", "centre", "used"),
    ),
    # Linear models, which can be the `model` of a `HeldOut`
    "jaxreg.stream.api.fit": Migration("jaxreg", "fit"),
    "jaxreg.sweep.model.Model": Migration(
        "jaxreg",
        "Model",
        {
            **_keep_names("coef", "intercept", "lam", "gap", "certificate", "converged", "steps"),
            **_keep_names("features", "centred", "blend", "targets", "log_target"),
        },
    ),
    "jaxreg.sweep.model.Centred": Migration(
        "jaxreg._results.model_record", "CenteredCoefficients", _keep_names("coef", "intercept")
    ),
    "jaxreg.stats.ols.ols": Migration("jaxreg", "ols"),
    "jaxreg.stats.inference.Inference": Migration(
        "jaxreg",
        "Inference",
        {
            **_keep_names("estimable", "intercept", "errors", "fitted", "residuals", "leverage"),
            **_keep_names("weights", "rss", "ess", "f", "features", "_shift", "_coef"),
            "_root": "_covariance_factor",
            "_x": "_single_column",
        },
        dropped_attributes=("params", "stderr"),
    ),
}
