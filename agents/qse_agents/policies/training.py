"""Train a policy into a folder, and resume where an interrupted run stopped."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger, make_output_format

from qse_agents.policies import checkpoint
from qse_agents.policies.curve import COLUMNS, save_curve
from qse_agents.policies.recipe import Recipe, describe, training_command
from qse_agents.policies.stored import (
    WEIGHTS,
    StoredPolicy,
    another_run,
    require_no_policy,
    save_policy,
)
from qse_agents.policies.training_env import TrainingEnv
from qse_agents.storage import PathLike, require_fresh
from qse_agents.threads import one_thread
from qse_gym import checks
from qse_gym.errors import InputError
from qse_gym.sampling.streams import episode_seeds

# By the option "method"; the rest are in actor_critic.
LEARNERS = {"ES": "es_policy", "MaskablePPO": "maskable"}
_CURVE_POINTS = 60
_CHECKPOINT_SECONDS = 20


class Teacher(Protocol):
    """What changes the task as training goes on."""

    @property
    def flags(self) -> tuple[str, ...]:
        """The words of the command that ask for it."""

    def attach(
        self, recipe: Recipe, envs: TrainingEnv, network: torch.nn.Module, out: Path
    ) -> BaseCallback: ...


def train(
    algorithm: str,
    env_id: str,
    *,
    out: PathLike,
    steps: int | None = None,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    tensorboard: bool = False,
    progress: Callable[[int], object] | None = None,
    callback: BaseCallback | None = None,
    teacher: Teacher | None = None,
    start: PathLike | None = None,
    **keywords: Any,
) -> StoredPolicy:
    """Train `algorithm` on `env_id` with its `keywords`, and store the policy in `out`.

    `options` replace values of the preset. An interrupted run keeps a checkpoint, from which the
    same call resumes. `progress` is called with the number of steps just made. `start` is the
    folder of a like policy whose weights training begins from.
    """
    recipe = Recipe.resolve(algorithm, env_id, keywords, steps, seed, options)
    teaching = list(teacher.flags if teacher else ())
    flags = ("--steps", str(recipe.steps), "--seed", str(recipe.seed), *teaching)
    command = training_command(algorithm, recipe.env_id, keywords, options, *flags)
    record = _starting_record(recipe, command, teaching, out := Path(out))
    # Training draws from a branch of the seed that no evaluation uses.
    branch = np.random.SeedSequence(recipe.seed, spawn_key=(2, record["steps_done"]))
    env_seed, torch_seed, numpy_seed = branch.generate_state(3, np.uint64).tolist()
    with _isolated(torch_seed, numpy_seed):
        run = _Run(recipe, record, out, progress)
        run.envs.seed(episode_seeds(env_seed, run.envs.num_envs))
        if start:
            run.network.load_state_dict(checkpoint.read_tensors(Path(start, WEIGHTS))[0])
        lessons = teacher.attach(recipe, run.envs, run.network, out) if teacher else None
        run.learn(tensorboard, callback, lessons)
    return StoredPolicy(out)


def _starting_record(
    recipe: Recipe, command: str, teaching: list[str], out: Path
) -> dict[str, Any]:
    """The record of the checkpoint in `out`, or that of a new run."""
    wanted = json.loads(json.dumps(vars(recipe), default=describe))
    require_no_policy(out)
    if not (out / checkpoint.CHECKPOINT).exists():
        spent = {"steps_done": 0, "shots": 0, "seconds": 0.0, "env_seconds": 0.0}
        return {"recipe": wanted, "command": command, "teacher": teaching, **spent, "curve": []}
    record = checkpoint.read(out)
    if record["recipe"] | {"steps": recipe.steps} != wanted or (
        record.get("teacher", []) != teaching
    ):
        raise another_run(out, record["command"])
    own = ("steps_done", "shots", "seconds", "env_seconds", "curve")
    given = {"recipe": wanted, "command": command, "teacher": teaching}
    return given | {key: record[key] for key in own}


@contextmanager
def _isolated(torch_seed: int, numpy_seed: int) -> Iterator[None]:
    """Seed the global generators that SB3 draws from, on one thread; then put all back."""
    legacy = np.random.mtrand.get_bit_generator()
    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(torch_seed)
        np.random.mtrand.set_bit_generator(np.random.PCG64(numpy_seed))
        try:
            yield
        finally:
            np.random.mtrand.set_bit_generator(legacy)


class _Run(BaseCallback):
    """A learner with its bookkeeping: progress, the learning curve and checkpoints."""

    def __init__(
        self,
        recipe: Recipe,
        record: dict[str, Any],
        out: Path,
        progress: Callable[[int], object] | None,
    ) -> None:
        super().__init__()
        self.recipe, self.before, self.out, self.progress = recipe, record, out, progress
        options = recipe.options
        self.envs = TrainingEnv(
            recipe.env_id, options["n_envs"], options["check_runs"], **recipe.keywords
        )
        frames = self.envs.num_envs * options.get("n_steps", 1) * options["history"]
        checks.require_memory(16 * frames * self.envs.core.observation.shape[1], "The rollout")
        module = import_module(f"{__package__}.{LEARNERS.get(options['method'], 'actor_critic')}")
        self.learner, self.network = module.make_model(recipe, self.envs.brief, self.envs)
        self.curve = list(record["curve"])
        self._started = self._saved = time.process_time()

    def learn(self, tensorboard: bool, *others: BaseCallback | None) -> None:
        learner, out = self.learner, self.out
        if tensorboard and not find_spec("tensorboard"):
            raise InputError(
                "TensorBoard logs need the package tensorboard: pip install tensorboard"
            )
        if (out / checkpoint.CHECKPOINT).exists():
            checkpoint.restore(out, self.network, learner.policy.optimizer)
        else:
            require_fresh(out)
            out.mkdir(parents=True, exist_ok=True)
        learner.num_timesteps = done = self.before["steps_done"]
        self._checkpoint()
        formats = (
            [make_output_format("tensorboard", str(out / "tensorboard"))] if tensorboard else []
        )
        learner.set_logger(Logger(None, formats))
        if self.progress:
            self.progress(done)
        try:
            callbacks = [self, *filter(None, others)]
            learner.learn(self.recipe.steps - done, callbacks, reset_num_timesteps=False)
        except KeyboardInterrupt:
            self._checkpoint()
            raise
        finally:
            learner.logger.close()
        self._add_point()
        title = f"{self.recipe.algorithm} on {self.recipe.env_id}"
        save_curve(self.curve, self.envs.core.task.metric, title, out)
        save_policy(out, self.network, self.envs.brief, self._record())
        (out / checkpoint.CHECKPOINT).unlink()

    def _record(self) -> dict[str, Any]:
        return self.before | {
            "steps_done": self.learner.num_timesteps,
            "shots": self.before["shots"] + self.envs.shots,
            "seconds": self.before["seconds"] + time.process_time() - self._started,
            "env_seconds": self.before["env_seconds"] + self.envs.seconds,
        }

    def _checkpoint(self) -> None:
        record = self._record() | {"curve": self.curve}
        checkpoint.save(self.out, self.network, self.learner.policy.optimizer, record)
        self._saved = time.process_time()

    def _add_point(self) -> None:
        envs, record = self.envs, self._record()
        if envs.final_errors:
            spent = record["steps_done"], record["shots"], round(record["seconds"], 2)
            scores = (
                len(envs.final_errors),
                float(np.mean(envs.returns)),
                float(np.median(envs.final_errors)),
            )
            self.curve.append(dict(zip(COLUMNS, spent + scores, strict=True)))
            self.learner.logger.record("rollout/median_error", scores[-1])
            envs.final_errors, envs.returns = [], []

    def _on_step(self) -> bool:
        if self.progress:
            self.progress(self.envs.num_envs)
        last = self.curve[-1]["steps"] if self.curve else 0
        if self.num_timesteps - last >= self.recipe.steps / _CURVE_POINTS:
            self._add_point()
        if time.process_time() - self._saved > _CHECKPOINT_SECONDS:
            self._checkpoint()
        return True
