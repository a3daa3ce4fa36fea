"""Generate docs/api.md from the numpydoc docstrings: python docs/generate_api.py"""

import inspect
from pathlib import Path

from numpydoc.docscrape import NumpyDocString

import deltarule

OUTPUT_PATH = Path(__file__).with_name("api.md")
SECTIONS = {
    "Table models": ["TableClassifier", "TableRegressor", "read_table"],
    "Multilayer perceptrons": ["MLPClassifier", "MLPRegressor", "Network"],
    "Classic models": ["ThresholdUnit", "separability", "Perceptron", "LeastSquares", "LMS"],
    "Saving and exporting": ["save", "load", "export"],
    "Model inspection": ["importance", "effect"],
    "Plots": [f"plot.{name}" for name in deltarule.plot.__all__],
    "Datasets": [f"datasets.{name}" for name in deltarule.datasets.__all__],
    "Exceptions": ["InputError", "DivergenceError", "NotSeparableError"],
}
INTRODUCTION = """# API reference

Every name is imported from `deltarule`. `python3 dev.py docs` generates this page from the
docstrings. The estimators also inherit scikit-learn's `get_params` and `set_params`."""


def format_signature(name, function):
    """Return the call signature of `function`, without annotations or `self`."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def format_docstring(documented):
    """Yield the Markdown paragraphs of an object's docstring."""
    docstring = NumpyDocString(inspect.getdoc(documented))
    yield "\n".join(docstring["Summary"])
    yield "\n".join(docstring["Extended Summary"])
    for section in ("Parameters", "Attributes", "Returns", "Raises", "Warns"):
        if items := docstring[section]:
            yield f"**{section}**"
            yield "\n".join(map(format_item, items))
    yield "\n".join(docstring["Notes"])
    yield "\n".join(docstring["References"])
    if examples := docstring["Examples"]:
        yield "\n".join(["```pycon", *examples, "", "```"])


def format_item(item):
    title = f"`{item.name}` ({item.type})" if item.name and item.type else item.name or item.type
    return f"- {title}: " + "\n  ".join(item.desc) if item.desc else f"- {title}"


def iterate_public_methods(owner):
    """Yield the names and values of the public methods that deltarule defines for a class."""
    for name, method in inspect.getmembers(owner, inspect.isroutine):
        module = getattr(method, "__module__", None) or ""
        if not name.startswith("_") and module.startswith("deltarule"):
            yield name, method


def format_entry(path):
    """Yield the Markdown paragraphs for a public name, such as "plot.curves"."""
    module_name, _, name = path.rpartition(".")
    documented = getattr(getattr(deltarule, module_name) if module_name else deltarule, name)
    yield f"### {path}"
    is_class = inspect.isclass(documented)
    if not (is_class and issubclass(documented, Exception)):
        yield format_signature(path, documented)
    yield from format_docstring(documented)
    for method_name, method in iterate_public_methods(documented) if is_class else ():
        yield f"#### {path}.{method_name}"
        yield format_signature(method_name, method)
        yield from format_docstring(method)


def render_reference():
    contents = (
        f"- {title}: " + ", ".join(f"[{path}](#{path.replace('.', '').lower()})" for path in paths)
        for title, paths in SECTIONS.items()
    )
    paragraphs = [INTRODUCTION, "\n".join(contents)]
    for title, paths in SECTIONS.items():
        paragraphs.append(f"## {title}")
        paragraphs += (paragraph for path in paths for paragraph in format_entry(path))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), "utf-8")
