"""Bad input is one line. A bug in a user's code keeps its traceback."""

import pytest

from qse_agents.cli import main
from qse_gym.errors import InputError

AGENT = "class Agent:\n    def run(self, lab, rng):\n        {}\n"


@pytest.mark.parametrize(
    ("bug", "kind"),
    [
        ("int('x')", ValueError),
        ("len(3)", TypeError),
        ("lab.measure([1, 2, 3])", InputError),
        ("open('absent.txt')", FileNotFoundError),
    ],
)
def test_a_bug_in_an_agent_is_raised(tmp_path, monkeypatch, bug, kind):
    module = f"faulty_{kind.__name__}"
    (tmp_path / f"{module}.py").write_text(AGENT.format(bug))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(kind):
        main(["run", "QSE-Phase-v0", "--agent", f"{module}:Agent", "--seeds", "1"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "QSE-GHZ-v0", "--set", "qubits=3"],
        ["run", "QSE-GHZ-v0", "--set", "shots=-1"],
        ["study", "absent.toml", "--out", "results"],
        ["kernel", "absent.csv"],
        ["table", "--log", "."],
    ],
    ids=" ".join,
)
def test_bad_input_is_one_line(tmp_path, monkeypatch, capsys, arguments):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    error = capsys.readouterr().err
    assert stop.value.code == 2 and error.startswith("Error: ") and error.count("\n") == 1
