"""The reference is complete, every link has a target, and the code in the pages runs."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import jaxreg

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("experiments/*.md")])
PAGES_WITH_CODE = [page for page in PAGES if "```python" in page.read_text()]
TOP_LEVEL = [getattr(jaxreg, name) for name in [*jaxreg.__all__, "sklearn"]]
MODULES = [jaxreg, *filter(inspect.ismodule, TOP_LEVEL)]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
PUBLIC_CLASSES = {name: member for name, member in PUBLIC.items() if inspect.isclass(member)}


# The solver calls these on the built-in penalties. The reference leaves them out.
SOLVER_METHODS = {
    "compute_concavity",
    "compute_kkt_ratio",
    "get_factors",
    "project_gradient",
    "take_columns",
    "with_lambda",
}


def find_public_functions():
    """Return the public functions, and the public methods that jaxreg itself defines."""
    functions = {name: member for name, member in PUBLIC.items() if inspect.isfunction(member)}
    for class_name, public_class in PUBLIC_CLASSES.items():
        for name, method in inspect.getmembers(public_class, inspect.isfunction):
            if (
                name not in SOLVER_METHODS
                and not name.startswith("_")
                and str(getattr(method, "__module__", "")).startswith("jaxreg")
            ):
                functions[f"{class_name}.{name}"] = method
    return functions


def strip_code_blocks(page):
    return re.sub("```.*?```", "", page.read_text(), flags=re.DOTALL)


def find_anchors(page):
    text = strip_code_blocks(page)
    headings = re.findall("^#+ (.+)", text, re.MULTILINE)
    anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
    return anchors | set(re.findall("^::: (.+)", text, re.MULTILINE))


def test_reference_lists_every_public_name_once():
    listed = re.findall("^::: (.+)", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(PUBLIC)


@pytest.mark.parametrize(("name", "function"), find_public_functions().items())
def test_public_function_documents_arguments_result_and_example(name, function):
    docstring, signature = inspect.getdoc(function) or "", inspect.signature(function)
    for parameter in signature.parameters.values():
        if parameter.name != "self":
            assert re.search(rf"^ +\**{parameter.name}:", docstring, re.MULTILINE), parameter.name
            assert parameter.annotation is not parameter.empty, parameter.name
    assert signature.return_annotation is None or "Returns:" in docstring
    owner_name = name.rpartition(".")[0]
    if owner_name.startswith("jaxreg.sklearn."):  # an estimator's example calls its `fit`
        assert ".fit(" in PUBLIC[owner_name].__doc__
    else:
        assert ">>> " in docstring


@pytest.mark.parametrize(("name", "public_class"), PUBLIC_CLASSES.items())
def test_public_class_has_public_module_and_documents_its_fields(name, public_class):
    assert f"{public_class.__module__}.{public_class.__qualname__}" == name
    docstrings = "\n".join(base.__doc__ or "" for base in inspect.getmro(public_class))
    fields = {
        *getattr(public_class, "__dataclass_fields__", ()),
        *getattr(public_class, "_fields", ()),
    }
    for field in fields:
        assert field.startswith("_") or re.search(rf"\b{field}\b", docstrings), field


@pytest.mark.parametrize("name", PUBLIC_CLASSES)
def test_examples_of_public_class_run(name, tmp_path, monkeypatch):
    """pytest's own collection skips a class whose ``__module__`` is not its file's."""
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for test in doctest.DocTestFinder().find(PUBLIC_CLASSES[name], name, module=False, globs={}):
        assert runner.run(test).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_has_a_target(page):
    links = re.findall(r"\]\((?!https?:)([^#)]*)#?([^)]*)\)", strip_code_blocks(page))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.is_file(), file
        assert not anchor or anchor in find_anchors(target), f"{file}#{anchor}"


def test_readme_and_site_list_every_page():
    expected = {page.name for page in ROOT.glob("docs/*.md")}
    readme = strip_code_blocks(ROOT / "README.md")
    assert set(re.findall(r"^\| \[.+?\]\(docs/(.+?)\)", readme, re.MULTILINE)) == expected
    assert set(re.findall(r"- (\S+\.md)", (ROOT / "mkdocs.yml").read_text())) == expected


def test_architecture_page_names_only_code_that_exists():
    text = strip_code_blocks(ROOT / "docs/architecture.md")
    located_names = re.findall(r"`([\w.]+)` (?:in|from) `([\w/]+\.py)`", text)
    assert len(located_names) > 10
    for name, file in located_names:
        source = (ROOT / "jaxreg" / file).read_text()
        for part in name.split("."):
            assert re.search(
                rf"^ *(def {part}|class {part}|{part}(:.*)? =)", source, re.MULTILINE
            ), name


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_code_blocks_of_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    exec(compile("\n".join(blocks), page.name, "exec"), {"__name__": "docs"})
