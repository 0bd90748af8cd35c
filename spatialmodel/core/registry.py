"""Finds components by name. The built-in ones arrive through the same hook as any plugin's."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple, TypeVar

import pluggy

from ..results.notes import tell
from .component import Component, qualified_name
from .errors import InputError, listing

C = TypeVar("C", bound=Component)
ComponentClass = TypeVar("ComponentClass", bound=type[Component])

hookimpl = pluggy.HookimplMarker("spatialmodel")


class Hooks:
    @pluggy.HookspecMarker("spatialmodel")
    def spatialmodel_components(self) -> Iterable[type[Component]]:
        """List a distribution's component classes."""
        raise NotImplementedError


class Entry(NamedTuple):
    """One registered component."""

    kind: str
    name: str
    distribution: str
    cls: type[Component]


@dataclass
class Registry:
    """The known components, and the plugins that failed to load with the reason."""

    entries: dict[str, Entry] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)

    def add(self, classes: Iterable[type[Component]], distribution: str) -> None:
        checked = {qualified_name(cls): _entry(cls, distribution) for cls in classes}
        self.entries.update(checked)


def _entry(cls: type[Component], distribution: str) -> Entry:
    if not (isinstance(cls, type) and issubclass(cls, Component) and hasattr(cls, "kind")):
        raise InputError(f"{cls!r} is not a subclass of one of spatialmodel's interfaces, such as Kernel.")
    if not isinstance(vars(cls).get("name"), str):
        raise InputError(f"{cls.__name__} needs a class attribute `name` of its own to be registered.")
    if inspect.isabstract(cls):
        raise InputError(f"{cls.__name__} does not implement {listing(sorted(cls.__abstractmethods__))}.")
    return Entry(cls.kind, cls.name, distribution, cls)


# Apart from the installed ones, so that a plugin may call `register` while it is being imported.
_by_hand = Registry()


@cache
def installed() -> Registry:
    """Load the plugins one by one, so that a broken one breaks nothing else."""
    registry = Registry()
    for point in entry_points(group="spatialmodel"):
        distribution = point.dist.name if point.dist else point.name
        manager = pluggy.PluginManager("spatialmodel")
        manager.add_hookspecs(Hooks)
        try:
            manager.register(point.load())
            manager.check_pending()
            for classes in manager.hook.spatialmodel_components():
                registry.add(classes, distribution)
        except Exception as error:
            plugin = f"{distribution} ({point.value})"
            reason = f"{type(error).__name__}: {error}"
            registry.broken[plugin] = reason
            tell(f"The plugin {plugin} failed to load: {reason}")
    return registry


def register(cls: ComponentClass) -> ComponentClass:
    """Make a component class available under its `name`. Also a decorator.

    Examples
    --------
    >>> @sm.register
    ... class RationalQuadratic(sm.Kernel):
    ...     name = "rational_quadratic"
    ...
    ...     def __call__(self, distance, length_scale):
    ...         return 1 / (1 + (distance / length_scale) ** 2)
    >>> "rational_quadratic" in [entry.name for entry in sm.components()]
    True
    """
    _by_hand.add([cls], "sm.register")
    return cls


def components() -> list[Entry]:
    """List every registered component with its kind, name, distribution and class.

    Examples
    --------
    >>> "potts" in [entry.name for entry in sm.components()]
    True
    """
    entries = {**_by_hand.entries, **installed().entries}
    return sorted(entries.values(), key=lambda entry: entry[:3])


def resolve(value: Any, interface: type[C] | Any) -> C:
    """Return the component that `value` stands for.

    `value` is an instance, a registered name, or a mapping of `name` and settings, as recorded in a
    `Fit` or typed in a settings file. A registered class's qualified name serves as a name too.
    """
    if isinstance(value, interface):
        return value
    settings = dict(value) if isinstance(value, Mapping) else {"name": value}
    name = settings.pop("name", None)
    if not isinstance(name, str):
        raise InputError(
            f"A {interface.kind} is a name or an instance of {interface.__name__}, not {value!r}."
        )
    cls: Any = _find(interface.kind, name, settings.pop("class", None))
    try:
        inspect.signature(cls).bind(**settings)
    except TypeError as error:
        choices = listing(inspect.signature(cls).parameters, most=30)
        raise InputError(f"The {interface.kind} {name!r}: {error}. Its settings are {choices}.") from None
    return cls(**settings)


def _find(kind: str, name: str, recorded_class: str | None) -> type[Component]:
    of_kind = [entry for entry in components() if entry.kind == kind]
    matches = [entry.cls for entry in of_kind if name in (entry.name, qualified_name(entry.cls))]
    matches = [cls for cls in matches if qualified_name(cls) == recorded_class] or matches
    if len(matches) > 1:
        choices = listing(map(qualified_name, matches))
        raise InputError(f"More than one {kind} is called {name!r}. Name one of {choices}.")
    if not matches:
        choices = listing((entry.name for entry in of_kind), most=30)
        broken = installed().broken
        hint = f" These plugins failed to load: {listing(broken)}." if broken else ""
        raise InputError(f"No {kind} is called {name!r}. The choices are {choices}.{hint}")
    return matches[0]
