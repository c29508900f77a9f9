"""Checking a model, or all the models in a folder, before they go back to MetaTrader."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neuronet.errors import DeviceError, InputError, NeuroNetError, NonFiniteError
from neuronet.format.bd import Trajectories
from neuronet.format.file_set import is_half_replaced
from neuronet.format.files import beside
from neuronet.inspection import findings, trial
from neuronet.inspection.findings import Broker, Finding
from neuronet.market.states import BAR_FEATURES
from neuronet.model.nnw import Model, read_model
from neuronet.network.net import CNet
from neuronet.release import Release
from neuronet.training.architectures import Sizes
from neuronet.training.experts import EXPERTS, FILE_ENDINGS, STORED_ACCOUNT, Study, expert_of
from neuronet.training.samples import samples_for

ARTICLE = Sizes()
ARTICLE_SIZES = {
    "state": ARTICLE.history * BAR_FEATURES,
    "account": STORED_ACCOUNT,
    "action": ARTICLE.actions,
    "rewards": ARTICLE.rewards,
}
ROWS = 200


@dataclass
class Verdict:
    path: Path
    release: Release | None = None
    findings: list[Finding] = field(default_factory=list)
    actions: dict[str, Any] | None = None


@dataclass
class Checker:
    """`open` makes a network of a file's model. `data` replaces the expert's own .bd."""

    open: Callable[[Path, Model], CNet]
    data: Path | None = None
    forecast: int | None = None
    broker: Broker = Broker(0.01, 1)
    cross_attention_mended: bool = False

    def check(self, path: Path) -> list[Verdict]:
        if not path.is_dir():
            return [self._model(path)]
        models = sorted(file for file in path.iterdir() if file.suffix.lower() == ".nnw")
        if not models:
            raise InputError(f"{path.resolve()} holds no .nnw file")
        verdicts = [self._model(model) for model in models]
        for expert in EXPERTS:
            present = [role for owner, role in map(expert_of, models) if owner is expert]
            for role in (role for role in ("encoder", "actor") if present and role not in present):
                advice = "copy it here; without it Research starts a random one, and Test does not start"
                missing = Finding(
                    "warning", "missing", "the expert will look for this file, and it is not there", advice
                )
                verdicts.append(Verdict(path / expert.file_name(role), findings=[missing]))
        return verdicts

    def trial(self, path: Path, net: CNet) -> trial.Trial:
        """The best inputs at hand: the given data, the expert's own trajectories, or else noise."""
        source = self._source(path)
        if source is None:
            return trial.made_up(net, 32)
        if source.suffix.lower() != ".bd":
            return trial.from_samples(net, samples_for(net, source), ROWS)
        with Trajectories(source) as trajectories:
            return trial.from_trajectories(net, trajectories, self._encoder(path), ROWS)

    def _model(self, path: Path) -> Verdict:
        verdict, (expert, role) = Verdict(path), expert_of(path)
        if expert and is_half_replaced(path.parent, expert.prefix):
            advice = "run `neuronet study` on this folder, which completes the save"
            verdict.findings.append(
                Finding("error", "interrupted", "a save of this expert's files was cut off", advice)
            )
        try:
            model = read_model(path)
            net = self.open(path, model)
        except InputError as error:
            problem, advice = str(error).removeprefix(f"{path}: "), "name the --release that has all of its layers"
            verdict.findings.append(Finding("error", "release", problem, advice))
            return verdict
        except NeuroNetError as error:
            backup = beside(path, ".bak")
            advice = f"try {backup.name}" if backup.exists() else "if it is damaged, restore a copy"
            problem = str(error).removeprefix(f"{path}: ")
            verdict.findings.append(
                Finding("error", "unreadable", problem, f"{advice}; an expert overwrites what it cannot load")
            )
            return verdict
        verdict.release = net.release
        verdict.findings += findings.of_release(model, net, self.cross_attention_mended)
        verdict.findings += findings.of_values(net, is_critic=role == "critic")
        try:
            verdict.findings += self._sizes(path, net)
            if not {"non-finite", "sizes"} & {finding.code for finding in verdict.findings}:
                self._run(verdict, net)
        except NonFiniteError as error:
            problem, _, advice = str(error).partition("; ")
            verdict.findings.append(Finding("error", "non-finite", problem, advice))
        except (InputError, DeviceError) as error:
            verdict.findings.append(
                Finding("warning", "not-run", f"it could not be tried: {error}", "mend that, and check again")
            )
        except NeuroNetError as error:
            verdict.findings.append(Finding("error", "unreadable", str(error), "restore that file, or move it away"))
        return verdict

    def _sizes(self, path: Path, net: CNet) -> Iterator[Finding]:
        (expert, role), source = expert_of(path), self._source(path)
        if not (expert and role):
            return
        sizes = ARTICLE_SIZES
        if source and source.suffix.lower() == ".bd":
            with Trajectories(source) as trajectories:
                sizes = trajectories.sizes
        encoder = self._encoder(path)
        nets = ({"encoder": encoder} if encoder else {}) | {role: net}
        advice = "make the sizes in the expert's Trajectory.mqh and the model agree"
        for problem in expert.size_problems(nets, sizes, self.forecast):
            if problem.startswith(expert.file_name(role)) or not problem.startswith(expert.prefix):
                yield Finding(
                    "error",
                    "sizes",
                    problem,
                    advice + "; without a .bd, the article's are assumed" * (sizes is ARTICLE_SIZES),
                )

    def _run(self, verdict: Verdict, net: CNet) -> None:
        inputs = self.trial(verdict.path, net)
        outputs, found = findings.of_running(net, inputs)
        verdict.findings += found
        if tuple(inputs.shown) == trial.ACTIONS:
            drawn = trial.layer_outputs(net, inputs, mean_only=False, last_only=True)[-1]
            expert = expert_of(verdict.path)[0] or Study
            verdict.actions = findings.trading(outputs[-1], drawn, self.broker, expert.profit_stops)
            verdict.findings += findings.of_trading(verdict.actions, self.broker)

    def _source(self, path: Path) -> Path | None:
        expert, _ = expert_of(path)
        own = path.with_name(f"{expert.prefix}.bd") if expert else None
        return self.data or (own if own and own.exists() else None)

    def _encoder(self, path: Path) -> CNet | None:
        """The encoder beside an actor or a critic."""
        for ending in (FILE_ENDINGS["actor"], FILE_ENDINGS["critic"]):
            sibling = path.with_name(path.name.removesuffix(ending) + FILE_ENDINGS["encoder"])
            if path.name.endswith(ending) and sibling.exists():
                return self.open(sibling, read_model(sibling))
        return None
