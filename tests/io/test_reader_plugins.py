"""A new platform is one class, and its contract check finds the usual faults."""

from dataclasses import dataclass

import anndata
import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.core import registry


@dataclass(frozen=True)
class Npz(sm.Reader):
    name = "npz"
    fault: str = ""

    def find(self, path):
        files = sorted(path.glob("*")) if path.is_dir() else [path]
        if self.fault == "fails" and files[0].suffix != ".npz":
            raise OSError("not an archive")
        return {file.stem: file for file in files if file.suffix == ".npz" or self.fault == "greedy"}

    def read(self, path):
        with np.load(path) as stored:
            table = anndata.AnnData(stored["counts"], obsm={"spatial": stored["xy"]})
        if self.fault == "scaled":
            table.X = table.X / 3
        if self.fault == "random":
            table.obsm["spatial"] = np.random.default_rng().random((20, 2))
        if self.fault == "writes":
            path.with_suffix(".cache").touch()
        return table


@pytest.fixture
def folder(table, tmp_path):
    np.savez(tmp_path / "a.npz", counts=table.X.toarray(), xy=table.obsm["spatial"])
    return tmp_path


def test_a_registered_reader_is_asked_and_a_rival_must_be_chosen(table, folder, monkeypatch):
    monkeypatch.setattr(registry, "_by_hand", registry.Registry())
    sm.testing.check_reader(sm.register(Npz)(), folder)
    for path in (folder, folder / "a.npz"):
        np.testing.assert_array_equal(sm.read(path)["table"].X, table.X.toarray())
    sm.register(type("Rival", (Npz,), {"name": "rival"}))
    with pytest.raises(sm.InputError, match="'npz' and 'rival' both recognise"):
        sm.read(folder)
    assert sm.read(folder, reader="rival")["table"].shape == table.shape


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ("fails", "must not fail"),
        ("greedy", "must not claim"),
        ("scaled", "raw counts"),
        ("random", "same result"),
        ("writes", "must not change"),
    ],
)
def test_the_check_names_the_broken_rule(folder, fault, rule):
    with pytest.raises(AssertionError, match=rule):
        sm.testing.check_reader(Npz(fault), folder)


@pytest.mark.parametrize(
    ("reader", "name"),
    [
        ("CosMx", "vendors/cosmx"),
        ("Merscope", "vendors/merscope"),
        ("Xenium", "vendors/xenium"),
        ("SpaceRanger", "spaceranger/sfe_spaceranger_v2"),
    ],
)
def test_our_own_readers_keep_the_contract(shared, reader, name):
    sm.testing.check_reader(getattr(sm.io.readers, reader)(), shared / "data" / name)
