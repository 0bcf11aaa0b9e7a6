"""The current API accepts every call, and has every attribute, that release 0.1.0 documented.

``released_api.json`` lists the names in that release's ``docs/reference.md``. Under
``signatures``, each parameter is ``[name, kind]`` or ``[name, kind, default]``, without ``self``.
"""

import inspect
import json
from inspect import Parameter
from operator import attrgetter
from pathlib import Path

import pytest

import jaxreg

RELEASED_API = json.loads(Path(__file__).with_name("released_api.json").read_text())
SIGNATURES, ATTRIBUTES = RELEASED_API["signatures"], RELEASED_API["attributes"]
POSITIONAL_KINDS = {"POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL"}


def get_public_object(dotted_name):
    return attrgetter(dotted_name)(jaxreg)


def get_parameters(dotted_name):
    parameters = inspect.signature(get_public_object(dotted_name)).parameters
    return {name: parameter for name, parameter in parameters.items() if name != "self"}


def is_variadic(parameter):
    return parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@pytest.mark.parametrize("dotted_name", RELEASED_API["names"])
def test_public_name_from_release_is_exported(dotted_name):
    module_name, _, name = dotted_name.rpartition(".")
    module = get_public_object(module_name) if module_name else jaxreg
    assert name in module.__all__ and callable(getattr(module, name))


@pytest.mark.parametrize("dotted_name", SIGNATURES)
def test_signature_from_release_keeps_order_kinds_and_defaults(dotted_name):
    current = get_parameters(dotted_name)
    released = [entry for entry in SIGNATURES[dotted_name] if entry[1] != "VAR_KEYWORD"]
    positional_names = [name for name, kind, *_ in released if kind in POSITIONAL_KINDS]
    assert list(current)[: len(positional_names)] == positional_names
    for name, kind, *default in released:
        assert name in current
        compatible_kinds = {kind} if kind == "VAR_POSITIONAL" else {kind, "POSITIONAL_OR_KEYWORD"}
        assert current[name].kind.name in compatible_kinds, name
        if default:
            actual = current[name].default
            assert [list(actual) if isinstance(actual, tuple) else actual] == default, name
    for name in current.keys() - {entry[0] for entry in released}:
        is_optional = is_variadic(current[name]) or current[name].default is not Parameter.empty
        assert is_optional, f"the new parameter {name} has no default"


@pytest.mark.parametrize(
    "dotted_name",
    [name for name, entries in SIGNATURES.items() if ["options", "VAR_KEYWORD"] in entries],
)
def test_signature_with_released_options_accepts_each_as_keyword(dotted_name):
    signature = inspect.signature(get_public_object(dotted_name))
    options = set(ATTRIBUTES["Options"])
    if dotted_name == "compare":  # the release raised a TypeError for these
        options -= {"optimizer", "learning_rate", "max_steps"}
    signature.bind_partial(**dict.fromkeys(options))
    if dotted_name == "nonlinear.cross_validate":  # it forwards arbitrary keywords to `fit`
        signature.bind_partial(kernel="rbf", start=[1.0])


@pytest.mark.parametrize("dotted_name", ATTRIBUTES)
def test_class_from_release_has_documented_attributes(dotted_name):
    public_class = get_public_object(dotted_name)
    annotated = {name for base in public_class.__mro__ for name in inspect.get_annotations(base)}
    assert set(ATTRIBUTES[dotted_name]) <= annotated | set(dir(public_class))
