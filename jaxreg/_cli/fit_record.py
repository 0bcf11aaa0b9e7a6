"""The result of ``jaxreg fit`` as plain values. Its keys are the public format of ``--json``."""

import json
import math
from typing import Any

import numpy as np

from jaxreg._cli.evaluation import compute_standardized_coefficients, get_encoder
from jaxreg._cli.fit import FitReport
from jaxreg._cli.output import format_escaped_csv
from jaxreg._results.model import Model
from jaxreg._tabular.encoder import TableEncoder
from jaxreg._tabular.table import format_value

type Record = dict[str, Any]  # a JSON object

COEFFICIENT_KEYS = ["feature", "coefficient", "standardised", "rows"]


def build_record(report: FitReport) -> Record:
    """Return everything that the command prints."""
    analysis = report.analysis
    cv = report.cv
    model = report.model
    return {
        "file": analysis.rows.table.source_name,
        "target": analysis.target,
        "log_target": analysis.log_target,
        "settings": _describe_settings(report),
        "rows": {
            "train": report.train_row_count,
            "test": report.test_row_count,
            "no_target": analysis.unlabeled_row_count,
            "zero_weight": report.zero_weight_row_count,
        },
        "columns": _describe_columns(report),
        "likely_ids": analysis.likely_ids,
        "notes": analysis.notes,
        "lambda": model.lam,
        "best_lambda": cv.best_lambda,
        "lambda_1se": cv.lambda_1se,
        "certificate": model.certificate,
        "gap": float(np.max([cv.gaps.max(), cv.path.gaps.max()])),
        "certified": bool(cv.converged.all() and cv.path.converged.all()),
        **_describe_scores(report),
        "intercept": model.intercept,
        "coefficients": _describe_coefficients(model),
        "worst_rows": _describe_worst_rows(report),
    }


def format_json(record: Record) -> str:
    """Format `record` as strict JSON, in which a non-finite number is null."""
    return json.dumps(_replace_nonfinite(record), indent=1)


def format_coefficients_csv(record: Record) -> str:
    """Return the contents of coefficients.csv."""
    intercept_row = ["(intercept)", record["intercept"], None, None]
    rows = [[row[key] for key in COEFFICIENT_KEYS] for row in record["coefficients"]]
    return format_escaped_csv([COEFFICIENT_KEYS, intercept_row, *rows])


def _replace_nonfinite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _replace_nonfinite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_nonfinite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _describe_settings(report: FitReport) -> Record:
    return {
        "penalty": report.objective.penalty,
        "loss": report.objective.loss,
        "degree": report.objective.degree,
        "l1_ratio": report.objective.l1_ratio,
        "quantile": report.objective.quantile,
        "folds": report.fold_count,
        "rule": report.settings.rule,
        "seed": report.settings.seed,
        "test": report.settings.test_fraction,
    }


def _describe_columns(report: FitReport) -> list[Record]:
    """Describe every column of the file, in the file's order."""
    encoder = get_encoder(report.model)
    index_by_name = {name: index for index, name in enumerate(encoder.names)}
    return [
        _describe_feature_column(encoder, index_by_name[name])
        if name in index_by_name
        else {"name": name, "read_as": report.analysis.excluded_columns[name]}
        for name in report.analysis.rows.table.names
    ]


def _describe_feature_column(encoder: TableEncoder, index: int) -> Record:
    name = encoder.names[index]
    column_type = encoder.kinds[index]
    description: Record = {"name": name, "read_as": column_type}
    if levels := encoder.levels.get(name):
        return description | {"blanks": levels.get("", 0), "values": dict(levels)}

    def convert_value(value: np.floating) -> float | str:
        return format_value(np.floor(value), "date") if column_type == "date" else float(value)

    return description | {
        "blanks": int(encoder.missing_counts[index]),
        "low": convert_value(encoder.minimums[index]),
        "high": convert_value(encoder.maximums[index]),
        "fill": convert_value(encoder.imputed_values[index]),
    }


def _describe_scores(report: FitReport) -> Record:
    accumulator_by_suffix = {"": report.evaluator.scores}
    if report.analysis.log_target:
        accumulator_by_suffix["_log"] = report.evaluator.fitted_scale_scores
    is_tested = report.test_row_count > 0
    scores = {}
    for suffix, accumulator in accumulator_by_suffix.items():
        scores[f"test{suffix}"] = accumulator.compute_model_scores() if is_tested else None
        scores[f"baseline{suffix}"] = accumulator.compute_baseline_scores() if is_tested else None
    return scores


def _describe_coefficients(model: Model) -> list[Record]:
    """Describe every feature, in decreasing order of absolute standardized coefficient."""
    encoder = get_encoder(model)
    standardized = compute_standardized_coefficients(model)
    descriptions = []
    for index in np.lexsort([model.coef == 0, -np.abs(standardized)]).tolist():
        name = model.features.names[index]
        row_count = None
        if index < len(encoder.features):  # the rest are products, from --degree
            feature = encoder.features[index]
            row_count = feature.row_count
            if row_count is None and encoder.kinds[feature.column_index] == "date":
                name = f"{feature.name} (per day)"
        descriptions.append(
            {
                "feature": name,
                "coefficient": model.coef[index].item(),
                "standardised": standardized[index].item(),
                "rows": row_count,
            }
        )
    return descriptions


def _describe_worst_rows(report: FitReport) -> list[Record]:
    row_unit = report.analysis.rows.table.row_unit
    return [
        {
            row_unit: row.row_number,
            "actual": row.actual,
            "predicted": row.predicted,
            "values": row.values,
            "flags": row.flags,
        }
        for row in report.evaluator.worst_rows
    ]
