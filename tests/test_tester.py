"""MQL5 experts on the broker: their calls, their events, what they may know, and the frames of an optimisation."""

import numpy as np
import pytest

from neuronet.broker import Broker, Market, Terms
from neuronet.errors import FormatError, InputError, NeuroNetWarning
from neuronet.market.indicators import indicator
from neuronet.market.synthetic import START, random_bars
from neuronet.mql5 import MQL5Error
from neuronet.programs.settings import Settings
from neuronet.programs.tester import Expert, backtest, research

TRADE = "#include <Trade/Trade.mqh>\n#include <Trade/AccountInfo.mqh>\nCTrade trade;\nint tick = 0;\n"
HOUR = 3600


def expert_of(folder, text, **settings):
    (folder / "Expert.mq5").write_text(text)
    return Expert(folder / "Expert.mq5", Settings(files=folder, common=folder, **settings))


def market_of(bars, first=0, **terms):
    return Market(bars, Terms("EURUSD", digits=5, spread=10, **terms), start=int(bars["time"][first]))


def rising(count=4):
    """Each bar opens 100 points above the last, and closes where the next opens."""
    bars = random_bars(count)
    bars["open"] = bars["low"] = (1.1 + 0.001 * np.arange(count)).round(5)
    bars["close"] = bars["high"] = (bars["open"] + 0.001).round(5)
    return bars


@pytest.fixture
def printed(tmp_path, capsys):
    def run(text, market=None):
        backtest(expert_of(tmp_path, text), market or market_of(rising()), seed=1)
        return capsys.readouterr().err.splitlines()

    return run


def test_an_expert_makes_the_deals_of_the_same_policy_in_python(tmp_path):
    text = """CSymbolInfo symbol; CPositionInfo position;
    int OnInit() { symbol.Name(_Symbol); trade.SetExpertMagicNumber(7); return INIT_SUCCEEDED; }
    void OnTick() {
      symbol.RefreshRates();
      if(tick % 5 == 0) trade.Buy(0.3, NULL, 0, symbol.Bid() - 0.002, symbol.Ask() + 0.003);
      if(tick % 7 == 0) trade.Sell(0.2, symbol.Name(), symbol.Bid(), symbol.Ask() + 0.002, 0, "short");
      if(tick % 3 == 0 && position.SelectByIndex(0)) trade.PositionClosePartial(position.Ticket(), 0.1);
      if(tick % 4 == 0 && position.Select(_Symbol)) trade.PositionModify(position.Ticket(), 0, position.TakeProfit());
      if(tick % 11 == 0) trade.PositionClose(_Symbol);
      tick++;
    }"""
    market = market_of(random_bars(200), swap_long=-5, commission=3)
    broker = Broker(market)
    for tick in broker:
        positions = broker.positions
        if tick % 5 == 0:
            broker.buy(0.3, broker.bid - 0.002, broker.ask + 0.003, magic=7)
        if tick % 7 == 0:
            broker.sell(0.2, broker.ask + 0.002, comment="short", magic=7)
        if tick % 3 == 0 and positions:
            broker.close(positions[0].ticket, 0.1)
        if tick % 4 == 0 and positions and positions[0].sl:
            broker.modify(positions[0].ticket, 0, positions[0].tp)
        if tick % 11 == 0 and positions:
            broker.close(positions[0].ticket)
    deals = backtest(expert_of(tmp_path, TRADE + text), market, seed=1).deals
    assert deals == broker.finish().deals
    assert {"sl", "tp"} <= {deal.comment[:2] for deal in deals}


def test_the_account_its_positions_and_its_history(printed):
    text = """void OnTick() {
      CAccountInfo account; double money; long kind;
      if(tick++ == 0) {
        trade.Buy(1, NULL, 0, 0, 1.1025, "sl in name only");
        OrderCalcMargin(ORDER_TYPE_BUY, _Symbol, 2, 1.1, money);
        Print(money, " ", account.OrderProfitCheck(_Symbol, ORDER_TYPE_SELL, 1, 1.2, 1.1), " ", account.Currency());
        Print(trade.ResultRetcode(), " ", trade.ResultPrice(), " ", SymbolInfoDouble(NULL, SYMBOL_TRADE_TICK_VALUE));
      }
      if(tick == 2 && PositionSelect(_Symbol) && PositionGetInteger(POSITION_TYPE, kind))
        Print(kind, " ", PositionGetDouble(POSITION_PROFIT), " ", account.Equity(), " ", TimeLocal());
      if(tick == 4) {
        ulong ticket = PositionGetTicket(0);
        Print(ticket, " ", PositionGetDouble(POSITION_SL, money), " ", GetLastError());
        HistorySelect(0, TimeCurrent());
        for(int i = 1; i < HistoryDealsTotal(); i++) {
          ulong deal = HistoryDealGetTicket(i);
          Print(EnumToString((ENUM_DEAL_REASON)HistoryDealGetInteger(deal, DEAL_REASON)), " ",
                HistoryDealGetDouble(deal, DEAL_PROFIT), " ", HistoryOrderGetInteger(deal, ORDER_POSITION_ID));
        }
      }
    }
    double OnTester() { Print(TesterStatistics(STAT_PROFIT), " ", TesterStatistics(STAT_TRADES)); return 5; }
    void OnDeinit(const int reason) { Print(TesterStatistics(STAT_CUSTOM_ONTESTER)); }"""
    assert printed(TRADE + text) == [
        "2200.0 10000.0 USD",
        "10009 1.1001 1.0",
        "0 90.0 10090.0 2023.01.02 01:00:00",
        "0 false 4753",
        "DEAL_REASON_EXPERT 0.0 2",
        "DEAL_REASON_TP 240.0 2",
        "240.0 1.0",
        "5.0",
    ]


def test_refused_requests_give_their_codes_and_a_check_changes_nothing(printed):
    text = """void OnTick() {
      if(!trade.Buy(0.001)) Print(trade.ResultRetcode());
      if(!trade.Buy(1, NULL, 0, 2)) Print(trade.ResultRetcode());
      if(!trade.Sell(400)) Print(trade.ResultRetcode());
      MqlTradeRequest request = {}; MqlTradeResult result; MqlTradeCheckResult check;
      if(!OrderSend(request, result)) Print(result.retcode);
      request.action = TRADE_ACTION_DEAL; request.symbol = _Symbol; request.volume = 1; request.type = ORDER_TYPE_SELL;
      if(OrderCheck(request, check)) Print(MathRound(check.margin), " ", PositionsTotal());
      if(OrderSend(request, result)) Print(result.deal, " ", trade.PositionClosePartial(_Symbol, 0.5));
      ExpertRemove();
    }"""
    with pytest.warns(NeuroNetWarning, match="removed itself at 2023.01.02 00:00"):
        lines = printed(TRADE + text, market_of(rising(), netting=True))
    assert lines == ["10014", "10016", "10019", "10013", "1100.0 0", "2 false"]


def test_trade_events_and_the_timer_follow_the_testers_clock(printed):
    text = """int OnInit() { EventSetTimer(7200); Sleep(100000); return 0; }
    void OnTick() { Print("tick ", tick); if(tick++ == 0) trade.Sell(1, NULL, 0, 1.1015); }
    void OnTimer() { Print("timer"); }
    void OnTrade() { Print("trade"); }
    void OnTradeTransaction(const MqlTradeTransaction &made, const MqlTradeRequest &asked, const MqlTradeResult &got)
      { Print(EnumToString(made.deal_type), " ", made.price); }"""
    sold, stopped = ["DEAL_TYPE_SELL 1.1", "trade"], ["DEAL_TYPE_BUY 1.1015", "trade"]
    assert printed(TRADE + text) == ["tick 0", *sold, "tick 1", *stopped, "timer", "tick 2", "tick 3"]


WATCHER = """#include <Indicators/Oscilators.mqh>
#include <Indicators/TimeSeries.mqh>
CiRSI rsi; CiCCI cci; CiATR atr; CiMACD macd; CiHigh high; int averages[4], volumes;
int OnInit() {
  rsi.Create(_Symbol, _Period, 14, PRICE_CLOSE); cci.Create(_Symbol, _Period, 14, PRICE_TYPICAL);
  atr.Create(_Symbol, _Period, 14); macd.Create(_Symbol, _Period, 12, 26, 9, PRICE_CLOSE);
  high.Create(_Symbol, _Period);
  for(int i = 0; i < 4; i++) averages[i] = iMA(_Symbol, _Period, 5, 0, (ENUM_MA_METHOD)i, PRICE_WEIGHTED);
  volumes = iVolumes(_Symbol, _Period, VOLUME_TICK);
  return 0;
}
double Newest(int handle) { double values[]; CopyBuffer(handle, 0, 0, 1, values); return values[0]; }
void OnTick() {
  rsi.Refresh(); cci.Refresh(); atr.Refresh(); macd.Refresh(); high.Refresh();
  MqlRates rates[];
  int last = CopyRates(_Symbol, _Period, (datetime)0, D'2099.01.01', rates) - 1;
  Print(rsi.Main(0), " ", cci.Main(0), " ", atr.Main(0), " ", macd.Main(0), " ", macd.Signal(0), " ",
        Newest(averages[0]), " ", Newest(averages[1]), " ", Newest(averages[2]), " ", Newest(averages[3]), " ",
        last, " ", rates[last].close, " ", high.GetData(0), " ", iLow(NULL, 0, 0), " ", Newest(volumes), " ",
        iClose(NULL, 0, 1), " ", rsi.Main(1), " ", iClose(NULL, 0, -1));
}"""


def test_each_tick_shows_the_closed_bars_and_one_price(printed):
    bars = random_bars(45)
    seen = np.array([line.split() for line in printed(WATCHER, market_of(bars, first=1))], float)
    for index, row in enumerate(seen, 1):
        known, price = bars[: index + 1].copy(), bars["open"][index]
        for name in ("high", "low", "close"):
            known[name][-1] = price
        rsi = indicator(known, "RSI", 14, "close")[0]
        lines = [rsi, *indicator(known, "CCI", 14, "typical"), *indicator(known, "ATR", 14)]
        lines += indicator(known, "MACD", 12, 26, 9, "close")
        lines += [indicator(known, name, 5, "weighted")[0] for name in ("SMA", "EMA", "SMMA", "LWMA")]
        rest = [index, price, price, price, 1, bars["close"][index - 1], rsi[-2], 0]
        np.testing.assert_allclose(row, [*(line[-1] for line in lines), *rest], rtol=1e-9, atol=1e-14)
    assert len(seen) == 44


@pytest.mark.parametrize("present", [3, 14, 35])
def test_later_prices_change_nothing_that_an_expert_has_seen(printed, present):
    bars, other = random_bars(40), random_bars(40, seed=1)
    changed = np.concatenate([bars[:present], other[present:]])
    changed["open"][present] = bars["open"][present]
    changed["high"][present], changed["low"][present] = 1.2, 1.0
    before, after = printed(WATCHER, market_of(bars)), printed(WATCHER, market_of(changed))
    assert before[: present + 1] == after[: present + 1]
    assert before[present + 1] != after[present + 1]


@pytest.mark.parametrize(
    ("name", "last"), [("SMA", 14 / 3), ("EMA", 5.375), ("SMMA", (7 / 3 * 2 + 8) / 3), ("LWMA", 34 / 6)]
)
def test_the_moving_averages(name, last):
    bars = random_bars(4)
    bars["close"] = 1, 2, 4, 8
    assert indicator(bars, name, 3, "close")[0][-1] == pytest.approx(last)


def test_the_start_moves_later_when_too_few_bars_precede_it(printed):
    text = "#define HistoryBars 5\nvoid OnTick() { Print((long)TimeCurrent()); }"
    with pytest.warns(NeuroNetWarning, match="needs 37 bars"):
        assert printed(text, market_of(random_bars(39))) == [str(START + HOUR * index) for index in (37, 38)]
    with pytest.raises(InputError, match="the prices have only 4"):
        printed(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void OnStart() {}", "has no OnTick"),
        ('int OnInit() { FileOpen("a.nnw", FILE_READ); return 1; } void OnTick() {}', r"returned 1.\n.*a\.nnw"),
        (TRADE + "void OnTick() { trade.BuyLimit(1, 1); }", "only market orders"),
        (TRADE + 'void OnTick() { trade.Buy(1, "GBPUSD"); }', "Expert.mq5:5: .* prices of GBPUSD"),
        ("void OnTick() { TesterStatistics(STAT_PROFIT); }", "Expert.mq5:1: .* only in OnTester"),
        ("void OnTick() { SymbolInfoDouble(NULL, SYMBOL_BIDHIGH); }", "does not have SYMBOL_BIDHIGH"),
    ],
)
def test_what_the_tester_cannot_do_is_named(printed, text, message):
    with pytest.raises((InputError, MQL5Error), match=message):
        printed(text)


COLLECTOR = """input double MinProfit = -1e9;
struct SPass { double profit; int draws[Draws]; };
SPass made[1], kept[];
void OnTick() {
  int draw = made[0].draws[tick++ % Draws] = MathRand();
  if(draw % 2 == 0) trade.Buy(0.1); else trade.PositionClose(_Symbol);
}
double OnTester() {
  made[0].profit = TesterStatistics(STAT_PROFIT);
  if(made[0].profit >= MinProfit) FrameAdd("pass", 1, made[0].profit, made);
  return 0;
}
void OnTesterInit() { FileLoad("passes.bd", kept); }
void OnTesterPass() {
  ulong pass; string name; long id; double value; SPass got[];
  while(FrameNext(pass, name, id, value, got)) ArrayCopy(kept, got, ArraySize(kept));
}
void OnTesterDeinit() {
  FileSave("passes.bd", kept);
  ulong pass; string name, inputs[]; long id; double value; uint count;
  FrameFilter("pass", 1);
  while(FrameNext(pass, name, id, value) && FrameInputs(pass, inputs, count)) Print(pass, " ", inputs[0]);
}"""


def collect(folder, seeds, draws=4, inputs=None, **options):
    folder.mkdir(exist_ok=True)
    expert = expert_of(folder, TRADE + COLLECTOR, defines={"Draws": draws}, inputs=inputs or {})
    return research(expert, market_of(random_bars(20)), seeds, **options)


def test_frames_reach_the_expert_in_order_however_many_jobs_run(tmp_path, capsys):
    alone = collect(tmp_path / "a", [1, 2, 3])
    assert capsys.readouterr().err.splitlines() == [f"{number} MinProfit=-1000000000.0" for number in range(3)]
    kept = np.fromfile(alone.saved[0], [("profit", "<f8"), ("draws", "<i4", 4)])
    assert kept["profit"].tolist() == [each.result.net_profit for each in alone.passes]
    assert len(set(kept["profit"])) == 3
    assert collect(tmp_path / "b", [1, 2, 3], jobs=2).saved[0].read_bytes() == kept.tobytes()


def test_research_adds_to_a_collection_and_never_loses_it(tmp_path):
    path = collect(tmp_path, [1]).saved[0]
    first = path.read_bytes()
    assert not collect(tmp_path, [2], inputs={"MinProfit": 1e9}).saved
    with pytest.raises(FormatError, match="unread, and would save over them"):
        collect(tmp_path, [2], draws=3)
    assert path.read_bytes() == first

    done = []
    collect(tmp_path, [2, 3, 4], on_pass=done.append, stopped=lambda: bool(done))
    assert path.read_bytes().startswith(first)
    assert path.stat().st_size == 2 * len(first)
