import subprocess
import sys
import textwrap
from dataclasses import dataclass

import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.core import registry
from spatialmodel.core.component import describe


@pytest.fixture(autouse=True)
def empty_hand_registry(monkeypatch):
    monkeypatch.setattr(registry, "_by_hand", registry.Registry())


@dataclass(frozen=True)
class Cauchy(sm.Kernel):
    name = "cauchy"
    power: float = 1.0

    def __call__(self, distance, length_scale):
        return (1 + (distance / length_scale) ** 2) ** -self.power


class Plain(Cauchy):
    pass


def test_a_registered_class_is_found_by_name_with_settings():
    assert sm.register(Cauchy) is Cauchy
    assert registry.resolve("cauchy", sm.Kernel) == Cauchy()
    assert registry.resolve({"name": "cauchy", "power": 2}, sm.Kernel) == Cauchy(2)
    assert registry.resolve(describe(Cauchy(np.float32(3))), sm.Kernel) == Cauchy(3)


def test_an_unregistered_subclass_is_recorded_by_its_qualified_name():
    kernel = Plain()
    assert registry.resolve(kernel, sm.Kernel) is kernel
    assert describe(kernel)["name"].endswith("test_registry.Plain")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("cauchi", "No kernel is called 'cauchi'. The choices are .*'cauchy'"),
        ({"name": "cauchy", "powr": 2}, "'powr'. Its settings are 'power'"),
        (3, "a name or an instance of Kernel"),
    ],
)
def test_a_mistake_gives_the_choices(value, message):
    sm.register(Cauchy)
    with pytest.raises(sm.InputError, match=message):
        registry.resolve(value, sm.Kernel)


def test_a_duplicate_name_gives_the_qualified_names():
    sm.register(Cauchy)
    twin = sm.register(type("Twin", (Cauchy,), {"name": "cauchy", "__module__": "other"}))
    with pytest.raises(sm.InputError, match=r"More than one kernel .*'other\.Twin'"):
        registry.resolve("cauchy", sm.Kernel)
    assert type(registry.resolve("other.Twin", sm.Kernel)) is twin


@pytest.mark.parametrize(
    ("cls", "message"),
    [(dict, "not a subclass"), (Plain, "`name`"), (type("Idle", (sm.Kernel,), {"name": "idle"}), "__call__")],
)
def test_an_unusable_class_is_refused(cls, message):
    with pytest.raises(sm.InputError, match=message):
        sm.register(cls)


def test_the_built_in_parts_arrive_through_the_hook():
    assert registry.installed().broken == {}
    kinds = {entry.kind for entry in sm.components() if entry.distribution == "spatialmodel"}
    interfaces = (sm.DataProfile, sm.Model, sm.Inference, sm.LabelPrior, sm.LoadingPrior, sm.Kernel)
    others = (sm.NucleiClassifier, sm.Emission, sm.Encoder, sm.Reader, sm.ResultKind, sm.Criterion)
    assert kinds == {interface.kind for interface in (*interfaces, *others)}


def test_a_broken_plugin_is_named_and_breaks_nothing_else(tmp_path):
    good = """
        import spatialmodel as sm
        class Box(sm.Kernel):
            name = "box"
            def __call__(self, distance, length_scale): return 1.0 * (distance == 0)
        @sm.hookimpl
        def spatialmodel_components(): return [Box]
    """
    for name, source in {"a_faulty": "raise OSError('no licence')", "b_sound": good}.items():
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        info = tmp_path / f"{name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[spatialmodel]\n{name} = {name}\n")
    command = [sys.executable, "-m", "spatialmodel", "plugins"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ["kernel", "box", "b_sound"] in [line.split()[:3] for line in done.stdout.splitlines()]
    assert "a_faulty" in done.stderr
    assert "OSError: no licence" in done.stderr
