"""Training the twin: Adam on the mean squared error of mini-batches, keeping the weights that validate best."""

import copy
import math
import os
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuronet.errors import FormatError, InputError, NonFiniteError
from neuronet.format.files import AnyPath, open_to_read, replace_file
from neuronet.network.net import CNet
from neuronet.network.weights import is_frozen, learnt_by
from neuronet.torch.processes import Processes
from neuronet.torch.twin import to_module
from neuronet.training.loop import CHECKPOINT_EVERY, LOOK_EVERY, Monitor
from neuronet.training.samples import Samples

STATE_FORMAT = 1
WARM_UP = 50  # steps over which the rate rises
HALVE_AFTER = 2  # epochs without a new best
LONGEST_GRADIENT = 1.0


class Settings(NamedTuple):
    epochs: int
    batch: int
    lr: float
    patience: int
    seed: int | None


@dataclass
class Progress:
    """All that a run has come to, besides its tensors."""

    seed: int
    rows: int
    batch: int
    step: int = 0
    halvings: int = 0
    stale_epochs: int = 0
    first_error: float = math.inf
    best_error: float = math.inf
    best_step: int = 0


class Fitting:
    """The batches and all random draws follow from the seed and the step, so a run can be resumed exactly."""

    def __init__(
        self,
        net: CNet,
        samples: Samples,
        rows: np.ndarray,
        held_out: np.ndarray,
        settings: Settings,
        processes: Processes,
    ) -> None:
        self.samples, self.rows, self.held_out, self.settings, self.processes = (
            samples,
            rows,
            held_out,
            settings,
            processes,
        )
        if settings.batch % processes.size or len(rows) < processes.size:
            raise InputError(
                f"{processes.size} processes cannot share batches of {min(settings.batch, len(rows))} rows evenly"
            )
        batch = min(settings.batch, len(rows) - len(rows) % processes.size)
        seed = processes.from_leader(secrets.randbits(32) if settings.seed is None else settings.seed % 2**32)
        self.progress, self.steps_an_epoch = Progress(seed, len(rows), batch), len(rows) // batch
        self.module = to_module(net).to(processes.device)
        self._learners = self._unfrozen(net)
        self._optimiser = torch.optim.Adam(self._learners, fused=True)
        self._best = copy.deepcopy(self.module.state_dict())
        self._order: tuple[int, np.ndarray] = -1, rows

    @property
    def total(self) -> int:
        return self.settings.epochs * self.steps_an_epoch

    @property
    def has_stalled(self) -> bool:
        return self.progress.stale_epochs >= self.settings.patience

    def run(self, monitor: Monitor, checkpoint: Callable[[], object], seconds: float | None) -> None:
        """Until the last epoch, a stall, Ctrl-C or the time limit."""
        progress, losses, stops = self.progress, [], False
        if progress.step == 0 and len(self.held_out):
            self._judge(monitor, math.nan)
            progress.first_error = progress.best_error
        looked = saved = monitor.seconds
        while progress.step < self.total and not (self.has_stalled or stops):
            loss, stops = self._step(monitor.interrupted or (seconds is not None and monitor.seconds >= seconds))
            losses.append(loss)
            epoch_ends = progress.step % self.steps_an_epoch == 0
            if epoch_ends or stops or monitor.seconds - looked >= LOOK_EVERY:
                loss, losses, looked = float(np.mean(losses)), [], monitor.seconds
                monitor.report(progress.step, {"error": loss})
            improved = (epoch_ends or stops) and self._judge(monitor, loss)
            if epoch_ends:
                progress.stale_epochs = 0 if improved else progress.stale_epochs + 1
                progress.halvings += not improved and progress.stale_epochs % HALVE_AFTER == 0
            if monitor.seconds - saved >= CHECKPOINT_EVERY:
                checkpoint()
                saved = monitor.seconds

    def best_net(self) -> CNet:
        now = copy.deepcopy(self.module.state_dict())
        self.module.load_state_dict(self._best)
        net = self.module.to_net()
        self.module.load_state_dict(now)
        return net

    def save_state(self, path: AnyPath) -> None:
        state = {
            "format": STATE_FORMAT,
            "progress": asdict(self.progress),
            "module": self.module.state_dict(),
            "best": self._best,
            "optimiser": self._optimiser.state_dict()["state"],
        }
        replace_file(path, lambda stream: torch.save(state, stream))

    def resume(self, path: AnyPath) -> None:
        state = self.processes.from_leader(_read_state(path) if self.processes.leads else {})
        try:
            progress = Progress(**state["progress"])
            for weights in (state["best"], state["module"]):
                self.module.load_state_dict(weights)
            self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state["optimiser"]})
        except (KeyError, TypeError, ValueError, RuntimeError):
            raise InputError(f"{os.fspath(path)} is the state of another model's run") from None
        if (progress.rows, progress.batch) != (self.progress.rows, self.progress.batch):
            was = f"{progress.rows} rows in batches of {progress.batch}"
            raise InputError(f"{os.fspath(path)} is from a run on {was}; resume it with the same data and options")
        self.progress, self._best = progress, state["best"]

    def _unfrozen(self, net: CNet) -> list[Tensor]:
        for index in (index for index in range(len(net.layers)) if is_frozen(net, index)):
            inside = (name for name, _ in self.module.get_submodule(str(index)).named_parameters(str(index)))
            for name in ({*inside} - {f"{index}.Weights"}) | set(learnt_by(net, index)):
                self.module.get_parameter(name).requires_grad_(False)
        if not (learners := [parameter for parameter in self.module.parameters() if parameter.requires_grad]):
            raise InputError("the model has no weights that could learn")
        return [*learners]

    def _step(self, wants_to_stop: bool) -> tuple[float, bool]:
        """The batch's error, and whether any process wants to stop."""
        progress = self.progress
        epoch, number = divmod(progress.step, self.steps_an_epoch)
        if self._order[0] != epoch:
            self._order = epoch, np.random.default_rng([progress.seed, epoch]).permutation(self.rows)
        batch = self._order[1][number * progress.batch :][: progress.batch]
        torch.manual_seed(progress.seed + 7919 * progress.step)
        self.module.train()._distributed = self.processes.size > 1
        self._optimiser.zero_grad()
        loss, outputs = self._error(np.split(batch, self.processes.size)[self.processes.rank])
        loss.backward()

        gradients = [learner.grad for learner in self._learners if learner.grad is not None]
        shared = torch.stack([loss.detach(), loss.new_tensor(wants_to_stop)])
        self.processes.average([*gradients, shared])
        length = torch.nn.utils.clip_grad_norm_(self._learners, LONGEST_GRADIENT)
        error, stops, length = torch.cat([shared, length[None]]).tolist()
        if not math.isfinite(error + length):
            raise NonFiniteError(f"{self._culprit(outputs)} is not finite; scale the inputs, or lower --lr")
        progress.step += 1
        rate = self.settings.lr * min(progress.step / WARM_UP, 1) / 2**progress.halvings
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        return error, stops > 0

    def _error(self, indices: np.ndarray) -> tuple[Tensor, list[Tensor]]:
        """The mean squared error over these rows, and each layer's output."""
        x, y, second = self.samples.rows(indices)
        outputs = list(self.module._outputs(x, second, self.samples.window, self.samples.tem))
        return (outputs[-1] - torch.as_tensor(y).to(outputs[-1])).square().mean(), outputs

    def _culprit(self, outputs: list[Tensor]) -> str:
        for layer, output in zip(self.module._net.layers, outputs, strict=True):
            if not output.isfinite().all():
                return f"an output of {layer}"
        return f"the error of {self.module._net.layers[-1]}, or its gradient,"

    def _judge(self, monitor: Monitor, training_error: float) -> bool:
        """Keep the weights if they are the best so far. With no rows held out, the newest count as best."""
        progress, error = self.progress, training_error
        if len(self.held_out):
            error = self.processes.from_leader(self._validate())
            monitor.record({"held-out error": error})
            if not error < progress.best_error:
                return False
        progress.best_error, progress.best_step = error, progress.step
        self._best = copy.deepcopy(self.module.state_dict())
        return True

    @torch.no_grad()
    def _validate(self) -> float:
        """As an expert's Test would run the saved file: in order of time, and with the statistics moving on."""
        statistics = [buffer.clone() for buffer in self.module.buffers()]
        torch.manual_seed(0)
        self.module.eval()._distributed = False
        batches = np.array_split(self.held_out, -(-len(self.held_out) // max(self.progress.batch, 32)))
        total = sum(self._error(batch)[0].double() * len(batch) for batch in batches)
        for buffer, values in zip(self.module.buffers(), statistics, strict=True):
            buffer.copy_(values)
        return float(total) / len(self.held_out)


def _read_state(path: AnyPath) -> dict[str, Any]:
    with open_to_read(path) as stream:
        try:
            state = torch.load(stream, map_location="cpu", weights_only=True)
        except Exception:  # its unpickler lets through whatever a damaged file makes it raise
            state = None
    if not isinstance(state, dict) or state.get("format") != STATE_FORMAT:
        raise FormatError(f"{os.fspath(path)} is damaged, or was not written by `fit`; run without --resume")
    return state
