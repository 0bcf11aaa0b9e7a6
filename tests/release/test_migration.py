"""`migrate_pickle` rewrites what release 0.1.0 pickled, and leaves everything else unchanged."""

import dataclasses
import importlib
import io
import pickle
import sys
import types
from contextlib import contextmanager

import numpy as np
import pytest
from stored_attributes import STORED_DIRECTORY

from jaxreg import nonlinear
from jaxreg._cli.migrate import migrate_pickle
from jaxreg._cli.migration_table import MIGRATIONS
from jaxreg._results.feature_transformer import FeatureTransformer

PROTOCOLS = range(2, pickle.HIGHEST_PROTOCOL + 1)
RELEASED_MODULE = "jaxreg.sweep.model"
RELEASED_PICKLES = sorted(
    path for path in STORED_DIRECTORY.glob("*.pickle") if not path.name.startswith("sklearn")
)


@contextmanager
def define_class(module_name, class_name):
    """Yield an empty class that can be pickled under the given name only inside the block."""
    module = types.ModuleType(module_name)
    new_class = type(class_name, (), {"__module__": module_name})
    setattr(module, class_name, new_class)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module_name, module)
        yield new_class


@pytest.fixture
def make_released_features():
    """A factory of objects that pickle as the `FeatureTransformer` of the release did."""
    with define_class(RELEASED_MODULE, "Features") as released_class:

        def make_features(scale=(1.0, 2.0)):
            features = released_class()
            vars(features).update(given_names=("a", "b"), spread=np.array(scale))
            vars(features).update(names=["cached"], terms=None, schema=None)
            return features

        yield make_features


@pytest.fixture
def migrate_bytes(tmp_path):
    def migrate(data):
        old_path, new_path = tmp_path / "old.pickle", tmp_path / "new.pickle"
        old_path.write_bytes(data)
        migrate_pickle(old_path, new_path)
        assert old_path.read_bytes() == data
        return new_path.read_bytes()

    return migrate


def assert_migrated_features(features, scale=(1.0, 2.0)):
    assert type(features) is FeatureTransformer
    assert vars(features).keys() == {"given_names", "scale", "terms", "encoder"}
    assert features.names == ("a", "b")
    np.testing.assert_array_equal(features.scale, scale)


def get_field_names(target):
    if dataclasses.is_dataclass(target):
        return [field.name for field in dataclasses.fields(target)]
    return list(getattr(target, "_fields", ()))


@pytest.mark.parametrize("released_name", MIGRATIONS)
def test_migration_target_exists_with_exactly_the_listed_fields(released_name):
    """If this fails after a rename, update the entry in `MIGRATIONS`."""
    migration = MIGRATIONS[released_name]
    target = getattr(importlib.import_module(migration.module), migration.name)
    assert get_field_names(target) == list(migration.fields.values())
    assert f"{migration.module}.{migration.name}" not in MIGRATIONS


@pytest.mark.parametrize("name", nonlinear.__all__)
def test_public_nonlinear_name_has_migration_and_classes_have_public_module(name):
    targets = {(migration.module, migration.name) for migration in MIGRATIONS.values()}
    assert ("jaxreg.nonlinear", name) in targets
    if isinstance(public_object := getattr(nonlinear, name), type):
        assert public_object.__module__ == "jaxreg.nonlinear"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_migrate_nested_objects_keeps_user_data_that_shares_strings(
    protocol, make_released_features, migrate_bytes
):
    features = make_released_features()
    user_data = {"spread": "terms", "names": RELEASED_MODULE, "Features": {1, 2}}
    large_scale = np.arange(20_000.0)  # larger than a frame
    contents = {
        "before": types.SimpleNamespace(**user_data),
        "results": [features, (make_released_features(large_scale), features)],
        "after": user_data,
        "cached_value": features.names,
    }
    contents["cycle"] = ([], 1, 2, 3)
    contents["cycle"][0].append(contents["cycle"])

    loaded = pickle.loads(migrate_bytes(pickle.dumps(contents, protocol)))

    first, (second, first_again) = loaded["results"]
    assert_migrated_features(first)
    assert_migrated_features(second, large_scale)
    assert first_again is first
    assert vars(loaded["before"]) == loaded["after"] == user_data
    assert loaded["cached_value"] == ["cached"]
    assert loaded["cycle"][0][0] is loaded["cycle"]


def test_migrate_consecutive_pickles_of_mixed_protocols_rewrites_each(
    make_released_features, migrate_bytes
):
    pickles = [pickle.dumps(make_released_features([value]), value) for value in PROTOCOLS]
    stream = io.BytesIO(migrate_bytes(pickle.dumps("header") + b"".join(pickles)))
    assert pickle.load(stream) == "header"
    for protocol in PROTOCOLS:
        assert_migrated_features(pickle.load(stream), [protocol])
    assert stream.read() == b""


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_migrate_consecutive_pickles_with_shared_memo_rewrites_each(
    protocol, make_released_features, migrate_bytes
):
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, protocol)
    for scale in [1.0], [2.0]:
        pickler.dump([["unrelated"], make_released_features(scale)])
    unpickler = pickle.Unpickler(io.BytesIO(migrate_bytes(stream.getvalue())))
    for scale in [1.0], [2.0]:
        assert_migrated_features(unpickler.load()[1], scale)


@pytest.mark.parametrize("module_name", ["__main__", "missing_user_module"])
def test_migrate_with_unimportable_user_class_does_not_import_it(
    module_name, make_released_features, migrate_bytes
):
    with define_class(module_name, "UserModel") as user_class:
        model = user_class()
        model.spread = make_released_features()
        data = pickle.dumps(model)
    migrated = migrate_bytes(data)
    with define_class(module_name, "UserModel"):
        assert_migrated_features(pickle.loads(migrated).spread)


def test_migrate_does_not_call_functions_in_pickle(migrate_bytes, capsys):
    class PrintsWhenLoaded:
        def __reduce__(self):
            return print, ("loaded",)

    migrate_bytes(pickle.dumps(PrintsWhenLoaded()))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("path", RELEASED_PICKLES, ids=lambda path: path.stem)
def test_migrate_already_migrated_file_copies_it_unchanged(path, migrate_bytes):
    migrated = migrate_bytes(path.read_bytes())
    assert migrated != path.read_bytes()
    assert migrate_bytes(migrated) == migrated


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "the file is empty"),
        (b"x,y\n1,2\n", "no protocol header at byte 0"),
        (pickle.dumps([1], protocol=0), "no protocol header at byte 0"),
        (pickle.dumps(None) + b"text", "no protocol header at byte 4"),
        (pickle.dumps(np.arange(100))[:-20], "it is truncated or corrupt"),
        (pickle.PROTO + b"\x04" + pickle.REDUCE + pickle.STOP, "invalid operands for REDUCE"),
    ],
    ids=["empty", "csv", "protocol_0", "trailing_text", "truncated", "stack_underflow"],
)
def test_migrate_invalid_file_raises_and_keeps_existing_output(data, reason, tmp_path):
    old_path, new_path = tmp_path / "old.pickle", tmp_path / "new.pickle"
    old_path.write_bytes(data)
    new_path.write_bytes(b"existing")
    with pytest.raises(ValueError, match=f"old.pickle is not a pickle of .*: {reason}"):
        migrate_pickle(old_path, new_path)
    assert new_path.read_bytes() == b"existing"
    assert set(tmp_path.iterdir()) == {old_path, new_path}


def test_migrate_released_class_without_migration_raises_with_its_name(migrate_bytes):
    with define_class("jaxreg.sweep.engine", "Sweep") as released_class:
        data = pickle.dumps(released_class())
    with pytest.raises(ValueError, match=r"'jaxreg\.sweep\.engine\.Sweep', which cannot be"):
        migrate_bytes(data)


def test_migrate_onto_input_file_raises_and_keeps_it(tmp_path):
    data = RELEASED_PICKLES[0].read_bytes()
    old_path, link_path = tmp_path / "old.pickle", tmp_path / "link.pickle"
    old_path.write_bytes(data)
    link_path.hardlink_to(old_path)
    for new_path in old_path, link_path:
        with pytest.raises(ValueError, match="same file as the input"):
            migrate_pickle(old_path, new_path)
    assert old_path.read_bytes() == data


def test_migrate_missing_input_or_output_directory_raises_with_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing\.pickle"):
        migrate_pickle(tmp_path / "missing.pickle", tmp_path / "new.pickle")
    with pytest.raises(FileNotFoundError, match=r"new\.pickle"):
        migrate_pickle(RELEASED_PICKLES[0], tmp_path / "missing" / "new.pickle")
