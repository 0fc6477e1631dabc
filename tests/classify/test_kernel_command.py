import json
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

from qse_agents import storage
from qse_agents.cli import main

QUICK = ["--folds", "3", "--qubits", "2"]
LABELS = np.arange(36) % 2
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(36, 3)) + 2 * LABELS[:, None])
FRAME = FRAME.round(2).set_axis(["a", "b", "c"], axis=1).assign(kind=LABELS)


@pytest.fixture
def qse(capsys):
    def qse(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["kernel", *map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return qse


@pytest.fixture
def clean(tmp_path):
    FRAME.to_csv(tmp_path / "clean.csv", index=False)
    return tmp_path / "clean.csv"


def test_an_untidy_export_gives_the_scores_of_the_clean_file(qse, clean, tmp_path):
    named = FRAME.assign(kind=np.where(LABELS, "[bold]no\x1b[2J", "yes"))
    text = named.to_csv(sep=";", decimal=",", index_label="ID", lineterminator="\r\n\r\n")
    untidy = tmp_path / "untidy.csv"
    untidy.write_text(f"Trial 7\n{text}36;1;?;2;yes\n", "utf-8-sig")
    first, second = (json.loads(qse(path, "--json", *QUICK)[1]) for path in (clean, untidy))
    assert first["models"] == second["models"]
    assert first["models"]["qsvm"]["accuracy"] > 0.8

    status, out, _ = qse(untidy, "--paper", *QUICK)
    assert status == 0 and "\x1b" not in out
    for line in (
        "Label: kind",
        "[bold]no",
        "Dropped ID (an ID",
        "no value in b): 76",
        "mean ± std",
    ):
        assert line in out


def test_out_holds_the_record_and_the_plot_and_is_never_overwritten(qse, clean, tmp_path):
    arguments = (clean, "--paper", "--feature-map", "Y,ZZ", "--json", "--out", tmp_path / "out")
    printed = json.loads(qse(*arguments, *QUICK)[1])
    stored = storage.read_record(tmp_path / "out" / "results.json", "kernel", 1)
    assert stored["models"] == printed["models"]
    assert stored["settings"]["feature_map"] == ["Y", "ZZ"]
    assert (tmp_path / "out" / "folds.png").read_bytes().startswith(b"\x89PNG")
    status, _, error = qse(*arguments)
    assert status == 2 and "already exists" in error


def test_dataset_is_fetched_and_cleaned_like_a_file(qse, monkeypatch):
    def fetch_openml(name, *, version, **options):
        assert (name, version) == ("breast-w", 1)
        data = FRAME[["a", "b", "c"]].copy()
        data.loc[0, "a"] = np.nan
        return Bunch(data=data, target=FRAME.kind.map({0: "benign", 1: "ill"}).astype("category"))

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch_openml)
    result = json.loads(qse("--dataset", "breast-cancer", "--paper", "--json", *QUICK)[1])
    assert result["data"]["classes"] == {"ill": 18, "benign": 17}


def test_offline_fetch_points_to_the_example(qse, monkeypatch):
    def fetch_openml(*arguments, **options):
        raise URLError("no route")

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch_openml)
    status, _, error = qse("--dataset", "spambase")
    assert status == 2 and "--dataset example" in error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--folds", "20"], "only 18 row(s), too few for 20 folds"),
        (["--label", "knid"], "Did you mean 'kind'"),
        (["--positive", "2"], "Unknown class"),
        (["--feature-map", "rbf"], "not a Pauli string"),
        (["--variational", "adam"], "Unknown agent"),
        (["--dataset", "example"], "either a FILE or --dataset"),
    ],
)
def test_refusals_name_the_cause_and_leave_no_folder(qse, clean, tmp_path, arguments, cause):
    status, _, error = qse(clean, "--out", tmp_path / "out", *arguments)
    assert status == 2 and cause in error
    assert not (tmp_path / "out").exists()
