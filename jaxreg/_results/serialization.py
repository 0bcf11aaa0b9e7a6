"""The versioned JSON format of a model. Floats round-trip exactly.

Every key is a string literal, so that renaming a field cannot change the format.
"""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._results.model_record import CenteredCoefficients, ModelRecord, unwrap_scalar
from jaxreg._tabular.encoder import TableEncoder

if TYPE_CHECKING:
    from jaxreg._core.polynomial_features import PolynomialFeatures

FORMAT_NAME = "jaxreg model"
FORMAT_VERSION = 1

type JsonObject = dict[str, Any]


def to_json(model: ModelRecord) -> str:
    """Return the text of the file for ``model``."""
    body = _encode_model(model)
    document = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "sha256": _compute_checksum(body),
        "model": body,
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def read_model[M: ModelRecord](file: str | PathLike[str], model_class: type[M]) -> M:
    """Read and validate ``file``, and return its content as an instance of ``model_class``."""
    try:
        document = json.loads(Path(file).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{file} is damaged, or is not a model: it is not JSON ({error})"
        ) from None
    _validate_document(document, file)
    try:
        return _decode_model(document["model"], model_class)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{file} is damaged: {error!r}") from None


def _validate_document(document: object, file: str | PathLike[str]) -> None:
    """Check the format name, the version and the checksum."""
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise ValueError(f'{file} is not a jaxreg model: it lacks "format": "{FORMAT_NAME}"')
    version = document.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{file} is in version {version} of the format, and this jaxreg reads up to "
            f"{FORMAT_VERSION}: upgrade jaxreg"
        )
    if version != FORMAT_VERSION:
        raise ValueError(f"{file} is damaged: its version is {version!r:.40}")
    if document.get("sha256") != _compute_checksum(document.get("model")):
        raise ValueError(f"{file} is damaged, or was edited: it does not match its checksum")


def _compute_checksum(body: object) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _encode_array(values: ArrayLike) -> Any:
    """Return a scalar or nested lists. JSON has no NaN or infinity, so those become strings."""
    array = np.asarray(values)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        array = np.where(np.isfinite(array), array.astype(object), array.astype(str))
    return array.tolist()


def _decode_array(values: ArrayLike, dtype: type = float) -> Any:
    """Invert `_encode_array`. NumPy parses the strings for NaN and infinity."""
    return unwrap_scalar(np.array(values, dtype))


def _encode_model(model: ModelRecord) -> JsonObject:
    features = model.features
    return {
        "intercept": _encode_array(model.intercept),
        "lam": _encode_array(model.lam),
        "gap": _encode_array(model.gap),
        "converged": _encode_array(model.converged),
        "steps": _encode_array(model.steps),
        "coef": _encode_array(model.coef),
        "blend": None if model.blend is None else _encode_array(model.blend),
        "certificate": model.certificate,
        "targets": model.targets,
        "log_target": model.log_target,
        "names": features.given_names,
        "spread": _encode_array(features.scale),
        "columns": None if features.encoder is None else _encode_columns(features.encoder),
        "centred": None if model.centred is None else _encode_centered(model.centred),
        "terms": None if features.terms is None else _encode_polynomial(features.terms),
    }


def _decode_model[M: ModelRecord](body: JsonObject, model_class: type[M]) -> M:
    features = FeatureTransformer(
        given_names=None if body["names"] is None else tuple(body["names"]),
        scale=_decode_array(body["spread"]),
        terms=None if body["terms"] is None else _decode_polynomial(body["terms"]),
        encoder=None if body["columns"] is None else _decode_columns(body["columns"]),
    )
    return model_class(
        coef=_decode_array(body["coef"]),
        intercept=_decode_array(body["intercept"]),
        lam=_decode_array(body["lam"]),
        gap=_decode_array(body["gap"]),
        certificate=body["certificate"],
        converged=_decode_array(body["converged"], bool),
        steps=_decode_array(body["steps"], int),
        features=features,
        centred=None if body["centred"] is None else _decode_centered(body["centred"]),
        blend=None if body["blend"] is None else _decode_array(body["blend"]),
        targets=None if body["targets"] is None else tuple(body["targets"]),
        log_target=body["log_target"],
    )


def _encode_centered(centered: CenteredCoefficients) -> JsonObject:
    return {"coef": _encode_array(centered.coef), "intercept": _encode_array(centered.intercept)}


def _decode_centered(entry: JsonObject) -> CenteredCoefficients:
    return CenteredCoefficients(_decode_array(entry["coef"]), _decode_array(entry["intercept"]))


def _encode_polynomial(polynomial: PolynomialFeatures) -> JsonObject:
    return {
        "degree": _encode_array(polynomial.degree),
        "centre": _encode_array(polynomial.centre),
        "used": _encode_array(polynomial.used),
    }


def _decode_polynomial(entry: JsonObject) -> PolynomialFeatures:
    from jaxreg._core.polynomial_features import PolynomialFeatures  # imports JAX

    return PolynomialFeatures(
        entry["degree"], _decode_array(entry["centre"]), _decode_array(entry["used"], bool)
    )


def _encode_columns(encoder: TableEncoder) -> list[JsonObject]:
    """Return one object for each input column of ``encoder``."""
    imputed_values = _encode_array(encoder.imputed_values)
    minimums = _encode_array(encoder.minimums)
    maximums = _encode_array(encoder.maximums)
    missing_counts = _encode_array(encoder.missing_counts)
    columns = []
    for index, (name, kind) in enumerate(zip(encoder.names, encoder.kinds, strict=True)):
        column: JsonObject = {"name": name, "kind": kind}
        if kind == "category":
            column["values"] = [[level, count] for level, count in encoder.levels[name].items()]
        else:
            column["fill"] = imputed_values[index]
            column["low"] = minimums[index]
            column["high"] = maximums[index]
            column["blanks"] = missing_counts[index]
        if encoder.original_names:
            column["own_name"] = encoder.original_names[index]
        columns.append(column)
    return columns


def _decode_columns(columns: list[JsonObject]) -> TableEncoder:
    """Invert `_encode_columns`. The statistics of a categorical column are 0."""
    original_names = tuple(column["own_name"] for column in columns if "own_name" in column)
    return TableEncoder(
        names=tuple(column["name"] for column in columns),
        kinds=tuple(column["kind"] for column in columns),
        imputed_values=_decode_array([column.get("fill", 0) for column in columns]),
        minimums=_decode_array([column.get("low", 0) for column in columns]),
        maximums=_decode_array([column.get("high", 0) for column in columns]),
        missing_counts=_decode_array([column.get("blanks", 0) for column in columns], int),
        levels={column["name"]: dict(column["values"]) for column in columns if "values" in column},
        original_names=original_names or None,
    )
