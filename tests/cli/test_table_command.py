import json
import re

import numpy as np
import pytest

from qse_agents.calibration.optical_table import OpticalTable, parse_counts
from qse_agents.cli import main
from qse_gym.physics import cloner, cloning

DEVICE = cloner.IDEAL + np.array([6, -4] + [0] * 12)


@pytest.fixture
def converse(monkeypatch, capsys, tmp_path):
    """Run `qse table`. Each answer is a line, or a function from the prompt to one."""
    monkeypatch.chdir(tmp_path)

    def run(answers, *arguments):
        answers = list(answers)

        def typed(prompt):
            if not answers:
                raise EOFError
            answer = answers.pop(0)
            return answer(prompt) if callable(answer) else answer

        monkeypatch.setattr("builtins.input", typed)
        with pytest.raises(SystemExit) as stop:
            main(["table", *arguments])
        return stop.value.code, *capsys.readouterr()

    return run


def angles_in(text):
    return [*map(float, re.search(r"phi=(\S+)  theta=(\S+)", text).groups()), 45]


def measured(prompt, order=slice(None)):
    counts = np.round(5000 * cloner.harmonics(angles_in(prompt), DEVICE)[0]).astype(int)
    return " ".join(map(str, counts[order]))


def test_typed_counts_lead_to_the_optimum(converse):
    code, out, err = converse([measured] * 13)
    assert (code, err) == (0, "") and "poorly" not in out
    assert cloner.mean_fidelities(angles_in(out), DEVICE).min() > cloning.BOUND - 0.003


def test_typos_are_asked_again_or_undone_and_a_log_resumes(converse, tmp_path):
    lines = [measured, "1 2 3", "", "9999 1 1 1", "UNDO", measured, "q"]
    code, _, err = converse(lines, "--log", "my log.json", "--asymmetry", "0.2")
    assert code == 0 and "four whole numbers" in err
    _, out, _ = converse([measured] * 9, "--log", "my log.json", "--evaluations", "6")
    assert "with 2 evaluations" in out and "poorly" not in out
    record = json.loads((tmp_path / "my log.json").read_text())
    assert len(record["entries"]) == 6 and record["experiment"]["asymmetry"] == 0.2
    code, _, err = converse([], "--log", "my log.json", "--angles", "3")
    assert code == 2 and "begun with n_angles=2" in err


def test_counts_that_the_model_cannot_explain_are_pointed_out(converse):
    _, out, _ = converse([lambda prompt: measured(prompt, [1, 0, 2, 3])] * 8)
    assert "fits poorly" in out


def test_other_files_and_earlier_logs_are_left_alone(converse, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    assert converse([measured], "--log", "notes.json")[0] == 2
    assert (tmp_path / "notes.json").read_text() == "{}"
    for rounds in (1, 2):
        converse([measured] * rounds)
    logs = sorted(tmp_path.glob("runs/*/log.json"))
    assert sorted(len(OpticalTable(log).evaluations) for log in logs) == [1, 2]


@pytest.mark.parametrize("line", ["73 12 13 2", "73,12,13,2", " 73; 12; 13; 2;", "73\t12\t13\t2\r"])
def test_any_one_separator_is_read(line):
    assert parse_counts(line) == [73, 12, 13, 2]


@pytest.mark.parametrize(
    "line", ["1,200 30 40", "1.200 30 40 5", "1 2 3 -4", "1 2 3 4 5", "1,,2,3"]
)
def test_ambiguous_lines_are_refused(line):
    with pytest.raises(ValueError, match="four whole numbers"):
        parse_counts(line)
