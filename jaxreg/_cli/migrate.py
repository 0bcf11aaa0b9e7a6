"""``jaxreg migrate``: convert pickles that release 0.1.0 wrote."""

from os import PathLike
from pathlib import Path

from jaxreg._cli.migration_table import MIGRATIONS
from jaxreg._cli.pickle_rewriter import Migration, PickleFormatError, rewrite_pickles
from jaxreg._utils.atomic_write import write_atomically

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def _is_removed_module(module_name: str) -> bool:
    """Return whether ``module_name`` is in jaxreg but no longer exists. Nothing is imported."""
    package, *parts = module_name.split(".")
    if package != "jaxreg" or not parts:
        return False
    path = PACKAGE_DIRECTORY.joinpath(*parts)
    return not (Path(f"{path}.py").is_file() or (path / "__init__.py").is_file())


def _find_migration(module_name: str, name: str) -> Migration | None:
    """Return the migration of a pickled class or function, or None if it needs none."""
    qualified_name = f"{module_name}.{name}"
    if qualified_name not in MIGRATIONS and _is_removed_module(module_name):
        raise ValueError(
            f"the pickle contains {qualified_name!r}, which cannot be migrated: only models and "
            "the results of jaxreg.nonlinear can. Load it with jaxreg 0.1.0 and remove that object"
        )
    return MIGRATIONS.get(qualified_name)


def migrate_pickle(old_path: str | PathLike[str], new_path: str | PathLike[str]) -> None:
    """Write a copy of the pickle file ``old_path`` that this release can load to ``new_path``.

    The pickles are not loaded, so nothing that they name is imported or run. A file that needs no
    migration is copied unchanged. ``new_path`` is written atomically.

    Raises:
        ValueError: If both paths are the same file, ``old_path`` is not a sequence of pickles of
            protocol 2 or later, or it contains a jaxreg object that has no migration.
        OSError: If a file cannot be read or written.
    """
    old_path, new_path = Path(old_path), Path(new_path)
    old_data = old_path.read_bytes()
    if new_path.exists() and new_path.samefile(old_path):
        raise ValueError(f"the output {new_path} is the same file as the input: give another path")
    try:
        new_data = rewrite_pickles(old_data, _find_migration)
    except PickleFormatError as error:
        raise ValueError(f"{old_path} is not a pickle of protocol 2 or later: {error}") from error
    write_atomically({new_path: new_data})
