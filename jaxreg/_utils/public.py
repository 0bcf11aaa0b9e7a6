"""Give public classes a public module name."""

from collections.abc import Callable


def set_module[T: type](module_name: str) -> Callable[[T], T]:
    """Return a class decorator that sets ``__module__`` to ``module_name``.

    A pickle names each class by its module. The public name stays valid when the code moves.
    """

    def decorate(cls: T) -> T:
        cls.__module__ = module_name
        return cls

    return decorate
