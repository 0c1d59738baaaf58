"""A sweep's tables and curves, and a long run's charts, from logs that the tests write."""

import statistics
from xml.etree import ElementTree

import pytest

from reid.pages import charts
from reid.pages.paper import latex
from reid.pages.report import write_report
from reid.support.files import write_json
from reid.support.runs import read_config, write_config
from reid.telemetry.journal import Journal
from tests.helpers import MARKUP, read_csv, read_json


@pytest.fixture
def job(run, tmp_path):
    """Writes the next job of a sweep in `tmp_path`, as a copy of a real run with another score."""
    settings, summary = read_config(run), read_json(run / "summary.json")

    def job(score, seed=0, changes=None, finished=True, **arguments):
        folder = tmp_path / str(len(list(tmp_path.glob("[0-9]*"))))
        changed = {key: settings[key] | part for key, part in (changes or {}).items()}
        write_config(folder, settings | changed | {"seed": seed})
        if arguments:
            write_json(folder / "job.json", {"arguments": arguments | {"seed": seed}})
        Journal(folder).record("step", 10, seed, {"loss": 2.0 + seed})
        outcome = {key: value for key, value in summary.items() if key != "final"}
        if score is not None:
            outcome["final"] = summary["final"] | {"mAP": score}
            Journal(folder).record("scores", 0, seed, {"mAP": 0.1})
            Journal(folder).record("scores", 10, seed, {"mAP": score})
        if finished:
            write_json(folder / "summary.json", outcome)
        return folder

    return job


def report(folder):
    return write_report(folder, folder)


def latex_rows(folder):
    body = (folder / "sweep.tex").read_text("utf-8").split("\\midrule\n")[1]
    return [line.removesuffix(r" \\").split(" & ") for line in body.splitlines()[:-2]]


def svg_texts(path):
    return [one.text for one in ElementTree.parse(path).iterfind(".//{*}text")]


def test_the_best_mean_is_marked_and_not_the_best_seed(job, tmp_path, visit):
    for name, scores in {"lucky": (0.2, 0.7), "steady": (0.5, 0.6)}.items():
        for seed, score in enumerate(scores):
            job(score, seed, experiment=name)
    job(0.9, seed=1, experiment="lucky")
    job(0.9, seed=2, experiment="lucky", finished=False)
    page = visit(report(tmp_path))
    assert "steady" in page.inner_text("tr:has(mark)") and page.locator("td mark").count() == 1
    text = page.inner_text("body")
    assert "leads the next by 10.0, which is within the spread" in text
    assert "Job 4: not counted" in text and "Job 5: unfinished" in text

    lucky, steady = read_csv(tmp_path / "sweep.csv")
    assert [lucky[key] for key in ("experiment", "seeds", "unfinished_jobs")] == ["lucky", "2", "5"]
    assert float(lucky["mAP_std"]) == statistics.stdev([0.2, 0.7])
    assert float(steady["mAP_mean"]) == pytest.approx(0.55)
    assert [row[:3] for row in latex_rows(tmp_path)] == [
        ["lucky", "2 of 3", r"45.0 $\pm$ 35.4"],
        ["steady", "2", r"\textbf{55.0 $\pm$ 7.1}"],
    ]
    curve = tmp_path / "sweep_mAP.svg"
    assert {"Step", "mAP (%)", "experiment=lucky", "experiment=steady"} <= set(svg_texts(curve))
    assert len(ElementTree.parse(curve).findall(".//{*}polygon")) == 2


def test_runs_are_told_apart_by_their_settings_and_ranked_on_one_test_set(job, tmp_path):
    job(0.3, method="same")  # Equal arguments do not make runs with other settings into seeds.
    job(0.4, seed=1, changes={"optim": {"lr": 0.5}}, method="same")
    job(0.9, changes={"dataset": {"root": "easy"}}, method="same")
    assert "only against those that were scored on the same" in report(tmp_path).read_text("utf-8")
    assert list(read_csv(tmp_path / "sweep.csv")[0])[:3] == ["dataset.root", "optim.lr", "seeds"]
    assert [row[3] for row in latex_rows(tmp_path)] == ["30.0", r"\textbf{40.0}", "90.0"]


def test_two_variants_of_a_dataset_are_not_ranked_against_each_other(job, tmp_path):
    for variant, score in (("detected", 0.3), ("labeled", 0.4)):
        job(score, changes={"dataset": {"name": "cuhk03", "variant": variant}})
    report(tmp_path)
    assert r"\textbf{40.0}" not in (tmp_path / "sweep.tex").read_text("utf-8")


def test_a_job_that_never_began_has_a_row_and_a_trackers_folder_has_none(job, tmp_path):
    (tmp_path / "multirun.yaml").touch()
    files = job(0.3) / "wandb" / "files"
    files.mkdir(parents=True)
    (files / "config.yaml").write_text("theirs: 1")
    write_json(tmp_path / "1" / "start.json", {"settings": {}})
    report(tmp_path)
    rows = read_csv(tmp_path / "sweep.csv")
    assert [(row["jobs"], row["seeds"], row["mAP_mean"], row["mAP_std"]) for row in rows] == [
        ("0", "1", "0.3", ""),
        ("1", "0", "", ""),
    ]


def test_a_sweep_without_identities_says_so(job, tmp_path):
    job(None, method="a"), job(None, method="b")
    (tmp_path / "sweep_mAP.svg").write_text("of an earlier report")
    page = report(tmp_path).read_text("utf-8")
    assert "Nothing was scored" in page and "<mark>" not in page and "mAP (%)" not in page
    assert [path.name for path in tmp_path.glob("*.svg")] == ["sweep_loss.svg"]
    assert "Groups" in (tmp_path / "sweep.tex").read_text("utf-8")


def test_users_text_stays_text(job, tmp_path, visit):
    for value in (MARKUP, "=1+1", -1, "a\x01\nb", [0, 4]):
        job(0.5, **{"@key_": value})
    assert MARKUP in visit(report(tmp_path)).inner_text("tbody")
    cells = [row["'@key_"] for row in read_csv(tmp_path / "sweep.csv")]
    assert cells == [MARKUP, "'=1+1", "-1", "a\x01\nb", "[0,4]"]
    assert [row[0] for row in latex_rows(tmp_path)] == [
        latex(MARKUP),
        "=1+1",
        "-1",
        "a  b",
        "{}[0,4]",
    ]
    assert r"@key\_ &" in (tmp_path / "sweep.tex").read_text("utf-8")
    assert {f"@key_={MARKUP}", "@key_=a  b"} <= set(svg_texts(tmp_path / "sweep_mAP.svg"))


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("5% & $1 #a_b", r"5\% \& \$1 \#a\_b"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("a---b<c", r"a-{}-{}-b\textless{}c"),
        ("*.png", "{}*.png"),
    ],
)
def test_latex_escapes(text, escaped):
    assert latex(text) == escaped


def test_a_large_sweep_draws_its_best_rows(job, tmp_path):
    for trial in range(charts.MOST_LINES + 1):
        job(trial / 20, trial=trial)
    assert "Only the 16 rows" in report(tmp_path).read_text("utf-8")
    names = [text for text in svg_texts(tmp_path / "sweep_mAP.svg") if "trial" in text]
    assert names == [f"trial={trial}" for trial in range(16, 0, -1)]
    assert len(read_csv(tmp_path / "sweep.csv")) == 17


def test_the_charts_of_a_full_length_run_on_a_gpu(job, visit):
    folder = job(None, finished=False)
    for step in range(20, 10_001, 10):
        Journal(folder).record("step", step, step / 2, {"loss": 1, "gpu_utilisation": 0.93})
    page = visit(report(folder))
    loss, gpu = page.locator(".charts > div").all()
    steps = ["0", "2,000", "4,000", "6,000", "8,000", "10,000"]
    assert loss.locator(".across span").all_inner_texts() == steps
    assert gpu.locator(".down span").all_inner_texts() == ["0", "20", "40", "60", "80", "100"]
    points = gpu.locator("polyline").get_attribute("points").split()
    assert len(points) <= charts.MAX_POINTS and points[-1] == "100.0,7.0"


@pytest.mark.parametrize("from_zero", [True, False])
@pytest.mark.parametrize("ys", [[0, 0], [7, 7], [-3, -3], [-0.2, 0.7], [1e-7, 3e-7], [93.1, 93.4]])
def test_a_line_stays_between_distinct_ticks(ys, from_zero):
    chart = charts.line_chart("", "", {"": list(enumerate(ys))}, from_zero=from_zero)
    assert all(0 <= y <= 100 for _, y in chart.lines[0].points)
    labels = [tick.label for tick in chart.y_ticks]
    assert 3 <= len(set(labels)) == len(labels) <= charts.MOST_INTERVALS + 2
