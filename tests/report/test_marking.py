"""Marking in a real browser, from the first class to the new results, and the server behind it."""

import http.client
import json
import os
import queue
import tempfile
import threading
import time
from contextlib import closing, contextmanager

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from selenium.webdriver import ActionChains, Keys

import spatialmodel as sm
from spatialmodel.cli.view import view
from spatialmodel.display.colours import PALETTE, as_bytes
from spatialmodel.display.panels import panels_of
from spatialmodel.report import page, plan
from spatialmodel.report.marking import ledger
from spatialmodel.report.marking.learning import Learnt, stored_marks
from spatialmodel.report.results import Results
from spatialmodel.report.run_record import RunRecord
from spatialmodel.report.server import LARGEST_BODY, Marking, Viewer

ODD = '=<img src=x onerror=alert(1)>, "fat"'
COLOURS = as_bytes(PALETTE)[:, :3]


@pytest.fixture(scope="module")
def donors():
    """Four donors' sections, with two domains where there are three."""
    sections = {
        f"s{seed}": sm.datasets.tissue(100, 40, n_domains=3, n_modules=0, fold_change=5, rng=seed)
        for seed in range(4)
    }
    data = anndata.concat(sections, label="library_id", index_unique="-")
    data.obs["donor"] = data.obs["library_id"]
    data.obs["condition"] = np.where(data.obs["donor"].isin(["s0", "s1"]), "control", "treated")
    quick = sm.inference.Gibbs(chains=2, warmup=10, draws=20)
    sm.tl.domains(data, 2, sm.models.domains.Defaults(n_replicates=4), inference=quick)
    return data


@contextmanager
def running(viewer):
    threading.Thread(target=viewer.serve_forever, args=(0.01,)).start()
    with viewer:
        try:
            yield viewer
        finally:
            viewer.shutdown()


def served(data, path):
    return running(Viewer(data, RunRecord("served", []), marking=Marking(path)))


@contextmanager
def viewing(folder, reader, monkeypatch):
    """The address of `spatialmodel view`."""
    viewers = queue.Queue()
    serve = Viewer.serve_forever
    with monkeypatch.context() as patch:
        patch.setattr(Viewer, "serve_forever", lambda own: (viewers.put(own), serve(own, 0.01)))
        command = threading.Thread(target=view.callback, args=(folder, 0, None, False))
        command.start()
        viewer = viewers.get(timeout=120)
    try:
        yield viewer.url
    finally:
        reader.driver.get("about:blank")
        viewer.shutdown()
        command.join()


def post(viewer, name, request=None, headers=(), secret=None):
    body = request if isinstance(request, bytes) else json.dumps(request or {})
    with closing(http.client.HTTPConnection(*viewer.server_address)) as connection:
        path = f"/{secret or viewer.secret}/marking/{name}"
        connection.request("POST", path, body, {"Content-Type": "application/json", **dict(headers)})
        with connection.getresponse() as response:
            text = response.read().decode()
            return json.loads(text) if response.status == 200 else (response.status, text)


def mark(name, *places):
    return {"do": "mark", "name": name, "at": [{"sheet": 0, "places": places}]}


def marks_in(path, data):
    table = data.copy()
    sm.pp.marks(table, path)
    return table.obs["marks"].dropna().to_dict()


def press(reader, *keys):
    ActionChains(reader.driver).send_keys(*keys).perform()


def await_counts(reader, *counts):
    expected = [f"{count} mark{'s' * (count != 1)}" for count in counts]
    reader.wait(lambda: reader.texts(".class .small") == expected)
    return reader.settle()


def await_question(reader):
    script = "return import('report/state.js').then(({ state }) => state.question)"
    return reader.wait(lambda: reader.run(script))


def test_the_whole_loop(reader, donors, tmp_path, monkeypatch):
    out = tmp_path / "out"
    sm.write(donors, tmp_path / "cohort.h5ad")
    steps = ["markers", "abundance"]
    sm.run(tmp_path / "cohort.h5ad", out=out, steps=steps, condition="condition", donor="donor")
    panels = panels_of(sm.Tissue.of(donors))
    truth = donors.obs["true_domain"].cat.codes.to_numpy()
    names = ["Tumour", "Stroma", ODD]

    def saved():
        return marks_in(out / "marks.csv", donors)

    with viewing(out, reader, monkeypatch) as url:
        reader.open(url).choose("#sheet", panels[0].title).click("#start-marking")
        pixels = reader.pixels_of(panels[0])
        for code, name in enumerate(names):
            await_counts(reader.type("#new-class", name, Keys.ENTER), *[1] * code, 0)
            await_counts(reader.drag(pixels[truth[panels[0].rows] == code][3]), *[1] * (code + 1))
            assert reader.find("#finish").is_enabled() == (code > 0)
        clicked = [donors.obs_names[panels[0].rows][truth[panels[0].rows] == code][3] for code in range(3)]
        assert saved() == dict(zip(clicked, names, strict=True))

        # A stroke marks what it passes over, and neither it nor the eraser moves the map.
        press(reader, "2")
        row = np.flatnonzero(pixels[:, 1] == pixels[:, 1].max())
        ends = pixels[row[np.argsort(pixels[row, 0])[[0, -1]]]]
        reader.click("[data-tool=brush]").drag(*ends)
        stroked = dict.fromkeys(donors.obs_names[panels[0].rows[row]], "Stroma")
        reader.wait(lambda: saved() == dict(zip(clicked, names, strict=True)) | stroked)
        reader.click("[data-tool=erase]").drag(ends[0])
        reader.wait(lambda: len(set(stroked) - set(saved())) == 1)
        assert (reader.pixels_of(panels[0]) == pixels).all()
        await_counts(reader.click("#undo").click("#undo"), 1, 1, 1)

        reader.wait(reader.find("#ask").is_enabled)
        skipped = await_question(reader.click("#ask"))
        press(reader, Keys.SPACE)
        for _ in range(21):
            asked = await_question(reader)
            assert asked != skipped and reader.view()["sheets"][0]["number"] == asked["sheet"]
            panel = panels[asked["sheet"]]
            distances = np.linalg.norm(panel.points - panel.bounds[0] - [asked["x"], asked["y"]], axis=1)
            press(reader, str(1 + truth[panel.rows[distances.argmin()]]))
        await_question(reader)
        press(reader, Keys.ESCAPE)
        answers = saved()
        assert len(answers) == 24 and len({donors.obs["library_id"][id_] for id_ in answers}) > 1
        assert all(names[truth[donors.obs_names.get_loc(id_)]] == name for id_, name in answers.items())
        reader.wait(lambda: int(reader.find("#accuracy").text[:-1] or 0) > 70)

        # A second tab has the marks, and the first follows what is done there.
        first = reader.driver.current_window_handle
        reader.driver.switch_to.new_window("tab")
        reader.open(url).click("#start-marking").click("#classes [name=rename]")
        press(reader, "Cancer", Keys.ENTER)
        reader.wait(lambda: "Cancer" in saved().values())
        reader.driver.close()
        reader.driver.switch_to.window(first)
        names[0] = "Cancer"
        reader.wait(lambda: reader.texts(".class .name") == names)

    with viewing(out, reader, monkeypatch) as url:
        reader.open(url).choose("#sheet", panels[1].title).click("#start-marking").driver.refresh()
        reader.wait(lambda: reader.texts("#legend button") == names)
        beside = panels[1].points + 0.3 * panels[1].spacing.pitch
        drawn = (
            (reader.settle().colours_at(panels[1], beside)[:, None] == COLOURS[:3]).all(axis=2).argmax(axis=1)
        )
        reader.find("#finish").click()
        reader.wait(lambda: reader.texts(".domains .heading button") == names)
        assert not reader.settle().find("#marking").is_displayed()

    table = sm.read(out / "result.zarr")["table"]
    learnt = table.obs["domain"].cat.codes.to_numpy()
    assert (learnt == truth).mean() > 0.85 and (learnt[panels[1].rows] == drawn).mean() > 0.95
    assert table.obs["domain_before_marking"].equals(donors.obs["domain"])
    assert table.obs["marks"].dropna().to_dict() == saved()
    for name in ("markers.csv", "abundance.csv", "domains.csv"):
        (labels,) = pd.read_csv(out / name).filter(["domain", "group", "label"]).to_numpy().T
        assert set(labels) == {"Cancer", "Stroma", f"'{ODD}"}
    assert "Cancer" in (out / "report.html").read_text(encoding="utf-8")

    # The folder's settings repeat it, and the marks outlast that run.
    files = {
        name: (out / f"{name}.csv").read_bytes() for name in ("marks", "domains", "markers", "abundance")
    }
    monkeypatch.setattr(sm, "write", lambda *_: None)  # The store takes most of a small run's time.
    sm.run(out / "settings.toml", out=out)
    assert [name for name in files if (out / f"{name}.csv").read_bytes() != files[name]] == []


@pytest.mark.parametrize("most", [1_000, 120])
def test_a_mailed_report_keeps_marks_and_saves_their_file(reader, donors, tmp_path, monkeypatch, most):
    monkeypatch.setattr(page, "IN_A_FILE", plan.Budget(marks=most))
    sm.report.write(donors, tmp_path / "report.html")
    reader.open(tmp_path / "report.html").click("#start-marking").click("#from-domains")
    reader.type("#new-class", "unannotated", Keys.ENTER)
    reader.wait(lambda: "would not keep the name" in reader.find("#marking").text)
    await_counts(reader.type("#new-class", ODD, Keys.ENTER), 0, 0, 0)
    panels = panels_of(sm.Tissue.of(donors))
    await_counts(reader.drag(reader.pixels_of(panels[2], number=2)[44]), 0, 0, 1)
    press(reader, "1")
    for row, count in ((55, 1), (11, 2)):
        await_counts(reader.drag(reader.pixels_of(panels[0])[row]), count, 0, 1)
    await_counts(reader.click("#undo"), 1, 0, 1)
    await_counts(reader.open(tmp_path / "report.html").click("#start-marking"), 1, 0, 1)
    found = marks_in(reader.save("#save-marks", "marks.csv"), donors)
    assert list(found.values()) == ["Domain 1", ODD]
    rows = donors.obs_names.get_indexer(list(found))
    clicked = [panels[0].rows[55], panels[2].rows[44]]
    distances = np.linalg.norm(donors.obsm["spatial"][rows] - donors.obsm["spatial"][clicked], axis=1)
    assert rows.tolist() == clicked if most > len(donors) else distances.max() < 3 * panels[0].spacing.pitch


def test_the_page_says_when_its_server_has_gone(reader, donors, tmp_path):
    with served(donors, tmp_path / "marks.csv") as viewer:
        await_counts(reader.open(viewer.url).click("#start-marking").click("#from-domains"), 8, 8)
    assert "has stopped" in reader.wait(lambda: reader.find("#trouble").text)
    assert not reader.find("#new-class").is_enabled()
    reader.driver.get("about:blank")
    reader.driver.get_log("browser")
    seeds = pd.Series(marks_in(tmp_path / "marks.csv", donors))
    assert len(seeds) == 16 and (seeds == "Domain " + donors.obs["domain"][seeds.index].astype(str)).all()


def test_the_server_refuses_other_sites_and_faulty_requests(donors, tmp_path):
    with served(donors, tmp_path / "marks.csv") as viewer:
        add = {"do": "add", "name": "Tumour"}
        assert post(viewer, "edit", add, secret="guess")[0] == 404
        for status, header in (
            (403, ("Origin", "http://site.invalid")),
            (403, ("Origin", "null")),
            (403, ("Host", f"site.invalid:{viewer.server_port}")),
            (403, ("Sec-Fetch-Site", "same-site")),
            (415, ("Content-Type", "text/plain")),
            (413, ("Content-Length", str(LARGEST_BODY + 1))),
            (411, ("Content-Length", "-1")),
        ):
            assert post(viewer, "edit", add, [header])[0] == status
        for faulty in (
            b"{",
            b"[]",
            {"do": "add"},
            add | {"name": " "},
            add | {"name": "a" * 61},
            mark("Tumour", 0),
        ):
            assert post(viewer, "edit", faulty)[0] == 400
        assert not list(tmp_path.iterdir())

        tunnel = {
            "Host": "localhost:8765",
            "Origin": "http://localhost:8765",
            "Sec-Fetch-Site": "same-origin",
        }
        assert post(viewer, "edit", add, tunnel)["classes"] == [{"name": "Tumour", "count": 0}]
        for place in (100, -1, 0.5, True):
            assert "unknown location" in post(viewer, "edit", mark("Tumour", 0, place))[1]
        assert post(viewer, "state")["classes"] == [{"name": "Tumour", "count": 0}]


def test_no_mark_is_lost_to_a_failure(donors, tmp_path, monkeypatch):
    path = tmp_path / "marks.csv"

    def fail():
        raise sm.InputError("The disk is full.")

    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    with running(Viewer(donors, RunRecord("", []), marking=Marking(path, fail))) as viewer:
        for change in ({"do": "add", "name": "a"}, {"do": "add", "name": "b"}, mark("a", 0)):
            post(viewer, "edit", change)
        assert "All the marks are 'a'" in post(viewer, "finish")[1]

        with monkeypatch.context() as read_only:  # Permissions do not bind root.
            read_only.setattr(os, "access", lambda *_: False)
            read_only.setattr(os, "mkdir", refuse)
            assert "is read-only" in post(viewer, "state")["unsaved"]
            assert "Permission denied" in post(viewer, "edit", mark("b", 50))["unsaved"]
            assert "Cannot write" in post(viewer, "finish")[1]
        assert list(marks_in(path, donors).values()) == ["a"]

        post(viewer, "finish")
        while (state := post(viewer, "state"))["finishing"]:
            time.sleep(0.01)
        assert "The disk is full." in state["problem"] and sorted(marks_in(path, donors).values()) == [
            "a",
            "b",
        ]

        # A file that cannot be read is never written over, and one that was changed is taken in.
        text = path.read_text()
        path.write_text(text + f"{donors.obs['library_id'].iloc[0]},nowhere,c\n")
        assert "lacks: 'nowhere'" in post(viewer, "edit", mark("a", 1))[1] and "nowhere" in path.read_text()
        path.write_text(text.replace(",b\n", ",c\n"))
        counts = post(viewer, "edit", mark("a", 1))["classes"]
        assert counts == [{"name": "a", "count": 2}, {"name": "c", "count": 1}]


TYPED = st.text(st.sampled_from([*"aAé腫1.,;|\t \"'=-#<\\/"]), max_size=6)


@given(st.lists(TYPED, max_size=4))
@example(["NA", "=1+1", "a;b;c", "'=x", "#N/A", "007", "Tumör", "tumör."])
@example(["a", "nan", "-1", "unannotated"])
def test_the_file_gives_back_every_class_that_was_accepted(tmp_path_factory, typed):
    tissue = sm.Tissue.of(sm.datasets.tissue(16, 4, n_domains=1, n_modules=0))
    marks = ledger.Marks()
    for row, name in enumerate(typed):
        try:
            marks = marks.with_class(name).marked(np.arange(row, 2 * row), name)
        except sm.InputError:
            continue
    path = tmp_path_factory.mktemp("ledger") / "marks.csv"
    ledger.Ledger(tissue, path, ledger.Marks()).record(marks)
    again = ledger.Ledger(tissue, path, ledger.Marks(("stored",)))
    again.refresh()
    assert not again.unread and again.marks.equals(marks)


def test_marks_that_cannot_be_saved_are_rescued(donors, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "file").touch()
    kept = ledger.Ledger(sm.Tissue.of(donors), tmp_path / "file" / "marks.csv", ledger.Marks())
    assert kept.rescue() is None
    kept.record(kept.marks.with_class("a").marked(np.array([7]), "a"))
    assert marks_in(kept.rescue(), donors) == {donors.obs_names[7]: "a"}


def test_classes_are_joined_and_removed_with_their_marks():
    marks = ledger.Marks.of(pd.Categorical(["a", "b", None, "c", "b"]))
    joined = marks.renamed("a", "C")
    assert (joined.classes, joined.rows.tolist(), joined.codes.tolist()) == (
        ("b", "c"),
        [0, 1, 3, 4],
        [1, 0, 1, 0],
    )
    removed = marks.without_class("b")
    assert (removed.classes, removed.rows.tolist(), removed.codes.tolist()) == (("a", "c"), [0, 3], [0, 1])


def test_a_files_long_name_can_be_used_and_changed():
    long = "Invasive carcinoma of no special type, with a dense lymphocytic infiltrate"
    marks = ledger.Marks.of(pd.Categorical([long, None])).marked(np.array([1]), long).renamed(long, "NST")
    assert (marks.classes, marks.counts.tolist()) == (("NST",), [2])


def test_the_page_starts_from_the_marks_as_the_model_read_them(donors):
    data = donors[:100].copy()
    data.obs["marks"] = ["a", " a", "b", "unannotated", *["nan"] * 96]
    sm.tl.learn_domains(data)
    marks = stored_marks(Results.of(data, None))
    assert (marks.classes, marks.counts.tolist()) == (("a", "b"), [2, 1])


def test_a_crowded_view_is_drawn_from_a_few_of_its_locations():
    data = sm.datasets.tissue(2_500, 30, n_domains=3, n_modules=0, fold_change=5, layout="irregular")
    truth = pd.Categorical(data.obs["true_domain"].where(np.arange(len(data)) % 40 == 0))
    learner = sm.models.MarkClassifier().learner(sm.Tissue.of(data))
    learnt = Learnt(learner, ledger.Marks.of(truth))
    rows = np.arange(len(data))
    rough = learnt.labels_at(data.obsm["spatial"], rows, 600)
    assert 400 < (learnt._codes >= 0).sum() < 700
    assert 0.9 < (rough == learnt.lesson.predict().argmax(axis=1)).mean() < 1
