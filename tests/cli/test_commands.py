import json
import subprocess
import sys

import pytest

from qse_agents import evaluate
from qse_agents.catalog import OPTIMISERS, POLICIES
from qse_agents.cli import COMMANDS, main
from qse_agents.cli.console import parse_pairs
from qse_gym import Referee
from qse_gym.catalog import ENVIRONMENTS


@pytest.fixture
def qse(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return call


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from qse_agents.cli import make_app; make_app();"
        "print(*{'numba', 'torch', 'qiskit', 'pandas', 'sklearn', 'ray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(qse, name):
    status, out, _ = qse(f"{name} --help")
    assert status == 0
    assert f"qse {name}" in out


def test_list(qse):
    out = qse("list")[1]
    assert all(name in out for name in (*ENVIRONMENTS, *OPTIMISERS, *POLICIES))


def test_a_users_agent_prints_nothing_into_the_json(qse, tmp_path):
    (tmp_path / "chatty.py").write_text(
        "class Agent:\n"
        "    def run(self, lab, rng):\n"
        "        print('hello')\n"
        "        lab.sample([lab.brief.start] * 3, 10)\n"
    )
    status, out, err = qse("run QSE-GHZ-v0 --agent chatty:Agent --seeds 2 --set shots=1e3 --json")
    episodes = json.loads(out)["episodes"]
    assert (status, err.count("hello")) == (0, 2)
    assert [(e["shots_used"], e["queries"]) for e in episodes] == [(30, 3), (30, 3)]
    referee = Referee("QSE-GHZ-v0")
    for episode in episodes:
        referee.open(episode["seed"])
        assert episode["infidelity"] == referee.score().error


def test_a_comparison_saves_its_plot_once(qse, tmp_path):
    line = "run QSE-GHZ-v0 --agent random --agent spsa --seeds 2 --set shots=500 --plot a/b.png"
    status, out, _ = qse(line)
    assert status == 0
    for agent in ("random", "spsa"):
        assert f"{evaluate('QSE-GHZ-v0', agent, episodes=2, shots=500).median:.2e}" in out
    assert (tmp_path / "a/b.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in qse(line)[2]


def test_a_plot_that_cannot_be_written_is_refused_before_the_work(qse, tmp_path):
    (tmp_path / "loud.py").write_text("def agent(lab, rng):\n    print('working')\n")
    for command in ("run QSE-GHZ-v0", "bench"):
        status, out, err = qse(f"{command} --agent loud:agent --plot loud.py/a.png")
        assert (status, out) == (2, "") and "Cannot write" in err and "working" not in err


def test_train_then_evaluate(qse):
    line = "train a2c QSE-GHZ-v0 --steps 100 --option n_envs=8 --set shots=400 --set n_qubits=2"
    assert qse(line)[0] == 0
    result = json.loads(qse("evaluate runs/a2c-QSE-GHZ-v0 --seeds 2 --json")[1])
    assert (result["shots"], result["keywords"]["n_qubits"]) == (400, 2)
    assert "already holds" in qse(f"{line} --out runs/a2c-QSE-GHZ-v0")[2]
    assert "qse evaluate runs/a2c-QSE-GHZ-v0-2" in qse(line)[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run QSE-GZH-v0", "Did you mean 'QSE-GHZ-v0'"),
        ("run QSE-GHZ-v0 --agent snse", "Did you mean 'snes'"),
        ("run QSE-GHZ-v0 --set qubits=2", "Did you mean 'n_qubits'"),
        ("run QSE-Haar-v0 --set n_qubits=25", "limit of 24"),
        ("run QSE-GHZ-v0 --set shots", "KEY=VALUE"),
        ("run QSE-GHZ-v0 --set seed=1", "seed"),
        ("run QSE-GHZ-v0 --seeds 0", "at least 1"),
        ("run QSE-Custom-v0 --set target=[1,1]", "not normalised"),
        ("train es QSE-GHZ-v0", "needs no training"),
        ("evaluate nowhere", "holds no trained policy"),
    ],
)
def test_bad_input_is_one_clear_message(qse, line, message):
    status, out, err = qse(line)
    assert (status, out) == (2, "")
    assert message in err


def test_values_are_data():
    pairs = ["a=1e5", "b=None", "c=haar", "d.x=0.1", "d.y=true", "e=__import__('os')"]
    assert parse_pairs(pairs) == {
        "a": 1e5,
        "b": None,
        "c": "haar",
        "d": {"x": 0.1, "y": True},
        "e": "__import__('os')",
    }
