"""A Griffe extension for the reference: a built-in loss shows the docstring of its class."""

import griffe


class InstanceDocstrings(griffe.Extension):
    """Document ``name = _Class(...)`` by the docstring of ``_Class``."""

    def on_attribute_instance(self, *, attr, **_):
        if attr.docstring is None and isinstance(attr.value, griffe.ExprCall):
            private_class = attr.parent.members.get(str(attr.value.function))
            if private_class is not None and not private_class.is_alias:
                attr.docstring = private_class.docstring
