"""The experts' trading rules, the .bd that Research adds to, and the same from Python."""

import struct

import numpy as np
import pytest

import neuronet
from neuronet import InputError, Market, Terms, Trajectories, market_state, market_states, write_trajectories
from neuronet.broker import BUY, SELL
from neuronet.format.bars import BAR
from neuronet.market.states import States
from neuronet.market.synthetic import START, random_bars, random_trajectories
from neuronet.research import store
from neuronet.research.episode import Episode, trajectory_of, with_history
from neuronet.research.orders import Rules
from neuronet.research.passes import seed_of
from neuronet.training.replay import account_input

HISTORY = 2
TERMS = Terms("EURUSD", digits=5, spread=10)
SIZES = {"state": 18, "account": 8, "action": 6, "rewards": 3}
RESEARCH = Rules()


def episode_on(prices=(1.1,) * 9, rules=RESEARCH, terms=TERMS):
    """The played bars have one price each. Those before them have a range of 20 points."""
    bars = np.zeros(40 + len(prices), BAR)
    bars["time"], bars["tick_volume"] = START + 3600 * np.arange(len(bars)), 100
    for name in ("open", "high", "low", "close"):
        bars[name] = [1.1] * 40 + list(prices)
    bars["high"][:40] += 0.0002
    return Episode(Market(bars, terms, START + 40 * 3600), States(bars, HISTORY), rules)


def play(episode, *actions):
    steps = []
    for action in actions:
        episode.observe()
        steps.append(episode.act(action))
        episode.broker.advance()
    return steps


def positions(episode):
    return [(one.side, one.volume, one.sl, one.tp) for one in episode.broker.positions]


def test_an_action_is_netted_rounded_and_measured_from_the_opening_price():
    episode = episode_on()
    (step,) = play(episode, [0.5, 0.2, 0.1, 0.376, 0.9, 0.9])
    assert positions(episode) == [(BUY, 0.12, 1.0991, 1.1021)]
    assert step.action == pytest.approx([0.124, 0.2, 0.1, 0, 0.9, 0.9])
    play(episode, [0, 0, 0, 0.3, 0.2, 0.1])
    assert positions(episode) == [(SELL, 0.3, 1.101, 1.098)]


def test_the_stop_loss_only_tightens_and_the_oldest_position_is_reduced_first():
    episode = episode_on()
    play(episode, [0.1, 0.2, 0.1, 0, 0, 0], [0.3, 0.3, 0.2, 0, 0, 0])
    assert positions(episode) == [(BUY, 0.1, 1.0991, 1.1031), (BUY, 0.2, 1.0981, 1.1031)]
    play(episode, [0.15, 0.3, 0.05, 0, 0, 0])
    assert positions(episode) == [(BUY, 0.15, 1.0996, 1.1031)]
    assert [deal.volume for deal in episode.broker.deals[-2:]] == [0.1, 0.05]


def test_a_netting_account_closes_no_part_of_a_position():
    episode = episode_on(terms=Terms("EURUSD", digits=5, spread=10, netting=True))
    play(episode, [0.3, 0.2, 0.1, 0, 0, 0], [0.1, 0.2, 0.1, 0, 0, 0])
    assert positions(episode)[0][1] == 0.3


@pytest.mark.parametrize(
    ("rules", "take_profit", "opens"),
    [(Rules(), 0.005, True), (Rules(True), 0.005, False), (Rules(True), 0.015, True), (Rules(True, 2), 0.015, False)],
)
def test_how_near_a_take_profit_may_be(rules, take_profit, opens):
    episode = episode_on(rules=rules)
    play(episode, [0.1, take_profit, 0.1, 0, 0, 0])
    assert bool(positions(episode)) == opens
    assert opens or "take-profit was too near" in next(iter(episode.broker.finish().notes))


def test_the_stored_account_and_the_rewards():
    episode, idle, buy = episode_on([1.1, 1.1, 1.1, 1.1011, 1.1011, 1.1011]), [0] * 6, [1, 1, 1, 0, 0, 0]
    steps = play(episode, idle, idle, buy, idle, idle)
    assert steps[3].account == pytest.approx([10_000, 10_100, 1, 0, 100, 0, 90, START + 42 * 3600])
    assert steps[3].rewards == pytest.approx([0, -0.01, 0], abs=1e-7)
    assert steps[4].rewards[0] == pytest.approx(0.01)
    assert [step.rewards[2] for step in steps[:2]] == pytest.approx([-2e-8, -2e-8 * (1 + 13 / 14)], rel=1e-4)
    assert trajectory_of(steps)["rewards"][:, 0] == pytest.approx(0.01 * 0.99 ** np.arange(4, -1, -1))


def test_the_actor_gets_the_account_that_study_rebuilds():
    episode = episode_on([1.1, 1.1011, 1.1011])
    (before,) = play(episode, [1, 1, 1, 0, 0, 0])
    _, account = episode.observe()
    assert account == pytest.approx(account_input(before.account, episode.act([0] * 6).account), abs=5e-3)
    assert account[:8] == pytest.approx([0, 1.01, 0.01, 1, 0, 0.01, 0, 0.009])


def watched_backtest(bars):
    seen = []

    def policy(state, account):
        seen.append(np.concatenate([state.ravel(), account]))
        return np.random.default_rng(np.frombuffer(seen[-1].tobytes(), np.uint32)).random(6)

    return neuronet.backtest(policy, Market(bars, TERMS), HISTORY).deals, np.array(seen)


@pytest.mark.parametrize("cut", [50, 81, 118])
def test_changing_later_bars_never_changes_an_earlier_state_or_deal(cut):
    bars, other = random_bars(120), random_bars(120, seed=1)
    changed = np.concatenate([bars[:cut], other[cut:]])
    opening = changed["open"][cut] = bars["open"][cut]  # This is all that is known of a bar when the policy acts.
    changed["high"][cut], changed["low"][cut] = max(other["high"][cut], opening), min(other["low"][cut], opening)
    (deals, seen), (other_deals, other_seen) = watched_backtest(bars), watched_backtest(changed)
    known = cut + 1 - States(bars, HISTORY).first
    assert (seen[:known] == other_seen[:known]).all() and (seen[known] != other_seen[known]).any()
    earlier = [deal for deal in deals if deal.time <= bars["time"][cut]]
    assert len(earlier) > 10 and earlier == other_deals[: len(earlier)] and deals != other_deals


def test_all_the_states_in_one_call():
    bars = random_bars(60)
    states, first = market_states(bars, 5), States(bars, 5).first
    assert states.shape == (60, 5, 9) and np.isnan(states[:first]).all()
    for bar in range(first, 60):
        assert (states[bar] == market_state(bars, bar, 5)).all()
        assert (states[bar] == States(bars, 5).of_bar(bar)).all()


@pytest.mark.parametrize("action", [[1, 2], None, "buy", [np.nan] * 6])
def test_a_bad_action_is_explained(action):
    with pytest.raises(InputError, match="action"):
        neuronet.backtest(lambda *_: action, Market(random_bars(50), TERMS), HISTORY)


def test_a_start_without_history_moves_later():
    market = Market(random_bars(50), TERMS, end=START + 45 * 3600)
    assert (with_history(market, 34).first, with_history(market, 34).stop) == (34, 45)
    with pytest.raises(InputError, match="needs 45 earlier bars"):
        with_history(market, 45)


def test_two_seeds_share_no_pass():
    assert len({seed_of(seed, number) for seed in range(5) for number in range(20)}) == 100


def test_the_environment_passes_gymnasiums_checker_and_agrees_with_backtest():
    checker = pytest.importorskip("gymnasium.utils.env_checker")
    from neuronet.gym import TradingEnv

    market, action = Market(random_bars(80), TERMS), np.array([0.5, 0.1, 0.1, 0, 0, 0], np.float32)
    env = TradingEnv(market, HISTORY)
    checker.check_env(env, skip_render_check=True)
    env.reset()
    rewards, truncated = [], False
    while not truncated:
        _, reward, terminated, truncated, _ = env.step(action)
        rewards.append(reward)
        assert not terminated
    result = neuronet.backtest(lambda *_: action, market, HISTORY)
    assert env.broker.finish().deals == result.deals
    assert 10_000 * sum(rewards) == pytest.approx(result.net_profit) != 0
    with pytest.raises(InputError, match="call reset"):
        env.step(action)


def pass_ending_with(equity):
    (steps,) = random_trajectories(1, 5, HISTORY)
    steps["account"][-1, 1] = equity
    return steps


def add(path, *equities, force=False):
    with store.open_store(path, SIZES, pass_ending_with(0)["state"], force) as opened:
        for equity in equities:
            opened.offer({part: values for part, values in pass_ending_with(equity).items() if part != "state"})
    return final_equities(path)


def final_equities(path):
    with Trajectories(path) as trajectories:
        return [float(steps["account"][-1, 1]) for steps in trajectories]


def test_adding_gives_the_bytes_of_a_file_written_at_once(tmp_path):
    write_trajectories(tmp_path / "whole.bd", [pass_ending_with(equity) for equity in (1, 2, 3)])
    add(tmp_path / "t.bd", 1)
    add(tmp_path / "t.bd", 2, 3)
    assert (tmp_path / "t.bd").read_bytes() == (tmp_path / "whole.bd").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.bd", "whole.bd"]


def test_in_a_full_file_the_worst_gives_way_to_one_no_worse(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CAPACITY", 3)
    assert add(tmp_path / "t.bd", 5, 2, 7) == [5, 2, 7]
    assert add(tmp_path / "t.bd", 1, 6, 8) == [8, 6, 7]


def test_a_file_with_a_count_of_nothing_is_added_to(tmp_path):
    (tmp_path / "t.bd").write_bytes(struct.pack("<i", 0))
    assert add(tmp_path / "t.bd", 4) == [4]


def test_a_cut_or_foreign_file_is_left_alone(tmp_path):
    add(path := tmp_path / "t.bd", 1, 2)
    path.write_bytes(cut := path.read_bytes()[:-10])
    with pytest.raises(InputError, match="--force"):
        add(path, 3)
    assert path.read_bytes() == cut and add(path, 3, force=True) == [1, 3]
    write_trajectories(path, random_trajectories(1, 5, history=3))
    with pytest.raises(InputError, match="state has 27 values"):
        add(path, 3, force=True)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    add(path := tmp_path / "t.bd", 1)

    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store.Store, "_copy", fill_the_disk)
    with pytest.raises(OSError, match="nothing was overwritten"):
        add(path, 2)
    assert final_equities(path) == [1] and list(tmp_path.iterdir()) == [path]


def test_what_another_program_wrote_meanwhile_is_kept(tmp_path):
    add(path := tmp_path / "t.bd", 1)
    with store.open_store(path, SIZES, pass_ending_with(0)["state"]) as opened:
        opened.offer(pass_ending_with(2))
        write_trajectories(path, [pass_ending_with(8), pass_ending_with(9)])
    assert final_equities(path) == [8, 9, 2]
