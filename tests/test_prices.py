"""Price files: every ordinary way of saving one reads the same, and what is unclear gets a message."""

import json
import re
import warnings
from datetime import UTC, datetime

import numpy as np
import pytest
from cases import FIXTURES

from neuronet import FormatError, read_bars

HEADER = "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>\n"
FIRST = "2024.01.02\t23:00:00\t1.10425\t1.1045\t1.104\t1.10436\t1250\t0\t2\n"
SECOND = "2024.01.13\t00:00:00\t1.10436\t1.105\t1.1031\t1.1032\t87\t0\t2\n"
CLEAN = HEADER + FIRST + SECOND
BARS = [(1704236400, 1.10425, 1.1045, 1.104, 1.10436, 1250), (1705104000, 1.10436, 1.105, 1.1031, 1.1032, 87)]
DATE = r"(\d{4})\.(\d\d)\.(\d\d)"
FORMS = {
    "export": CLEAN,
    "history centre": (FIRST + SECOND).replace("\t", ",").replace(":00,", ","),
    "one time column": (FIRST + SECOND).replace("\t23", " 23").replace("\t00", " 00").replace("\t", ","),
    "pandas": ",time,open,high,low,close,tick_volume,spread,real_volume\n"
    + "".join(f"{index},{','.join(map(str, bar))},2,0\n" for index, bar in enumerate(BARS)),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(";1.1", ";1,1"),
    "quoted decimal commas": re.sub(r"\b1\.(1\d+)", r'"1,\1"', CLEAN.replace("\t", ",")),
    "other letter case": HEADER.title().replace("<", "").replace(">", "") + FIRST + SECOND,
    "blank rows": "\n" + HEADER + "\t\t\t\n" + FIRST + "\n\n" + SECOND + "\n",
    "newest first": HEADER + SECOND + FIRST,
    "a title": "EURUSD, H1\n\n" + CLEAN,
    "two exports joined": CLEAN + HEADER + SECOND,
    "day first": re.sub(DATE, r"\3.\2.\1", CLEAN),
    "month first": re.sub(DATE, r"\2/\3/\1", CLEAN),
    "twelve hours": CLEAN.replace("23:00:00", "11:00:00 PM").replace("\t00:00:00", "\t12:00:00 AM"),
    "grouped volume": CLEAN.replace("1250", "1,250"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(form, encoding, tmp_path):
    (path := tmp_path / "bars.csv").write_bytes(FORMS[form].encode(encoding))
    bars = read_bars(path)
    assert bars.dtype.names == ("time", "open", "high", "low", "close", "tick_volume")
    assert bars.tolist() == BARS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: no table of bars"),
        (HEADER, "has no bars"),
        (HEADER + re.sub(DATE, r"\2/\3/\1", FIRST), "line 2: '01/02/2024' may be day/month or month/day"),
        (CLEAN.replace("1.105\t", "1.1O5\t"), "line 3: '1.1O5' is not a valid high"),
        (CLEAN.replace("1.105\t", "n/a\t"), "line 3: its high is blank"),
        (HEADER + FIRST[:-25] + "\n" + SECOND, "line 2: it has 4 cells"),
        (CLEAN.replace("\t0\t2\n", '\t0\t"2\n', 1), "line 2: .* quotation mark"),
        (CLEAN + HEADER.replace("OPEN", "X").replace("CLOSE", "OPEN") + SECOND, "line 4: a second header"),
        (CLEAN.replace("1250", "-5"), "line 2: the volume is negative"),
        (FIRST.replace("2024", "2O24") + SECOND, "line 1: it has prices, but no date"),
        (CLEAN.replace("<TICKVOL>\t<VOL>", "a\tb"), "no column for tick volume"),
        (CLEAN.replace("\t", ",").replace("1.1", "1,1"), "line 2: it has 13 cells"),
        (CLEAN + SECOND.replace("87", "88"), "line 4: it has the time of line 3"),
        (CLEAN.replace("1.1031", "1.2"), "line 3: open or close lies outside"),
    ],
)
def test_an_unclear_file_gets_a_message(text, message, tmp_path):
    (path := tmp_path / "bars.csv").write_text(text)
    with pytest.raises(FormatError, match=message):
        read_bars(path)


VENDORS = json.loads((FIXTURES / "prices" / "expected.json").read_text())


def read(path, **options):
    """The bars, and all that was said about them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        bars = read_bars(path, **options)
    return bars, " ".join(str(warning.message).removeprefix(str(path)) for warning in caught).lower()


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "bars.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "bars.csv"

    return save


@pytest.mark.parametrize("name", VENDORS)
def test_vendors_files(name):
    path, expected = FIXTURES / "prices" / name, dict(VENDORS[name])
    if "error" in expected:
        with pytest.raises(FormatError) as refusal:
            read_bars(path)
        assert any(word in str(refusal.value).removeprefix(str(path)).lower() for word in expected["error"])
        return
    bars, said = read(path, extra=True)
    words = expected.pop("warning", None)
    assert any(word in said for word in words) if words else not said
    assert {field: bars[field].tolist() for field in expected} == expected


# Six hours that cross a midnight, on days that cannot be months.
TIMES = [datetime(2024, 3, 13 + hour // 24, hour % 24, tzinfo=UTC) for hour in range(21, 27)]
ROWS = [
    (2150.5, 2161.25, 2149.0, 2160.75, 1250),
    (2160.75, 2163.0, 2151.5, 2152.25, 87),
    (2152.25, 2171.5, 2150.0, 2170.0, 12400),
    (2170.0, 2172.75, 2158.25, 2159.5, 930),
    (2159.5, 2160.0, 2140.5, 2143.25, 4410),
    (2143.25, 2155.5, 2142.0, 2154.0, 3790),
]
HOURS = [(int(time.timestamp()), *row) for time, row in zip(TIMES, ROWS, strict=True)]
NAMES = "Date,Open,High,Low,Close,Volume"
PLAIN = "{t:%Y-%m-%d %H:%M},{o},{h},{l},{c},{v}"


def table(header=NAMES, row=PLAIN):
    lines = [header] if header else []
    for index, (time, values) in enumerate(zip(TIMES, ROWS, strict=True)):
        seconds = int(time.timestamp())
        cells = dict(zip("ohlcv", values, strict=True), t=time, s=seconds, i=index, serial=seconds / 86400 + 25569)
        lines.append(row.format(**cells, hhmm=100 * time.hour, share=time.hour / 24, k=values[4] / 1000))
    return "\n".join(lines) + "\n"


STAMPS = [
    "{t:%Y-%m-%dT%H:%M:%SZ}",
    "{t:%Y-%m-%dT%H:%M:%S.000000000Z}",
    "{t:%Y-%m-%d %H:%M:%S}-05:00",
    "{t:%Y-%m-%d %H:%M:%S} +0530",
    "{t:%Y-%m-%d %H:%M:%S}+03",
    "{t:%Y-%m-%d %H:%M:%S} UTC",
    "{t:%Y-%m-%d %H:%M} EET",
    "{t:%Y-%m-%d %H:%M} UTC+2",
    "{t:%Y-%m-%d %H:%M:%S} +0000 UTC",
    "{t:%Y-%m-%dT%H:%M}+01:00[Europe/Paris]",
    "{t:%Y%m%d  %H:%M:%S} US/Eastern",
    "{t:%Y%m%d %H%M%S}",
    "{t:%Y%m%d %H%M}",
    "{t:%Y%m%dT%H%M%SZ}",
    "{t:%Y%m%d%H%M%S}",
    "{t:%Y%m%d%H%M}",
    "{t:%Y%m%d%H}",
    "{t:%Y-%m-%d %I-%p}",
    "{t:%Y/%m/%d %H:%M}",
    "{t:%Y. %m. %d. %H:%M}",
    "{t:%Y年%m月%d日 %H:%M}",
    "{t:%d.%m.%Y %H.%M.%S}",
    "{t:%d.%m.%y %H:%M}",
    "{t:%d-%m-%Y %H:%M}",
    "{t.month}/{t.day}/{t:%y} {t.hour}:00",
    "{t:%m/%d/%Y %I:%M:%S %p}",
    "{t:%d-%b-%Y %H:%M:%S}",
    "{t:%d-%b-%y %H:%M}",
    "{t:%d %B %Y %H:%M}",
    '"{t:%b %d, %Y %I:%M %p}"',
    '"{t:%a, %d %b %Y %H:%M:%S} GMT"',
    "{t:%a %b %d %Y %H:%M:%S} GMT+0100 (Central European Standard Time)",
    "{s}.0",
    "{s}000",
    "{s}000000",
    "{s}000000000",
    '="{t:%Y.%m.%d %H:%M}"',
    "{t:%Y%m%d},{t:%H%M%S}",
    "{t:%Y%m%d},{t:%H%M}",
    "{t:%Y%m%d},{hhmm}00",
    "{t:%m/%d/%Y},{hhmm}",
    "{t:%d/%m/%y},{t:%H:%M:%S}",
]


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("stamp", STAMPS)
def test_every_spelling_of_a_time_keeps_the_wall_clock(stamp, named, saved):
    header = NAMES.replace("Date", "Date,Time") if "},{" in stamp else NAMES
    bars, said = read(saved(table(header if named else "", stamp + ",{o},{h},{l},{c},{v}")))
    assert (bars.tolist(), said) == (HOURS, "")


DECIMAL_COMMA = str.maketrans(".,", ",.")
LAYOUTS = {
    "spreadsheet days": table(row="{serial:.6f},{o},{h},{l},{c},{v}"),
    "fraction of a day": table("Date,Time,Open,High,Low,Close,Vol", "{t:%Y-%m-%d},{share},{o},{h},{l},{c},{v}"),
    "finam": table(
        "<TICKER>;<PER>;<DATE>;<TIME>;<OPEN>;<HIGH>;<LOW>;<CLOSE>;<VOL>",
        "GC;60;{t:%Y%m%d;%H%M%S};{o};{h};{l};{c};{v}",
    ),
    "metastock without a header": table("", "GOLD,60,{t:%Y%m%d,%H%M%S},{o},{h},{l},{c},{v},0"),
    "a symbol after the time": table("", "{s},XAU/USD,{o},{h},{l},{c},{v}"),
    "yfinance": table(
        "Price,Close,High,Low,Open,Volume\nTicker,GC=F,GC=F,GC=F,GC=F,GC=F\nDatetime,,,,,",
        "{t:%Y-%m-%d %H:%M:%S}+00:00,{c},{h},{l},{o},{v}",
    ),
    "an unnamed index": table(",Open,High,Low,Close,Volume"),
    "an index without a header cell": table(NAMES, "{i}," + PLAIN),
    "R": table('"GC.Open" "GC.High" "GC.Low" "GC.Close" "GC.Volume"', '"{t:%Y-%m-%d %H:%M}" {o} {h} {l} {c} {v}'),
    "alpha vantage": table("date,1. open,2. high,3. low,4. close,5. volume"),
    "bloomberg": table("Dates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME"),
    "polygon": table("v,vw,o,c,h,l,t,n", "{v},{c},{o},{c},{h},{l},{s}000,5"),
    "binance": table("", "{s}000,{o},{h},{l},{c},{v}.00000000,{s}999,1.5,7,0.1,0.2,0"),
    "binance with a header": table(
        "Open time,Open,High,Low,Close,Volume,Close time,Quote asset volume", "{s}000,{o},{h},{l},{c},{v},{s}999,1.5"
    ),
    "two volumes": table(
        "https://example.org\nunix,date,symbol,open,high,low,close,Volume BTC,Volume USD",
        "{s},{t:%Y-%m-%d %H:%M},BTC/USD,{o},{h},{l},{c},{v},1.5",
    ),
    "tradingview": table("time,open,high,low,close,Volume MA,Volume", "{s},{o},{h},{l},{c},NaN,{v}"),
    "nasdaq": table("Date,Close/Last,Volume,Open,High,Low", "{t:%m/%d/%Y %H:%M}, ${c}, {v}, ${o}, ${h}, ${l}"),
    "investing": table(
        '"Date","Price","Open","High","Low","Vol.","Change %"',
        '"{t:%m/%d/%Y %H:%M}","{c:,}","{o:,}","{h:,}","{l:,}","{k}K","0.1%"',
    ),
    "a day beside a timestamp": table(
        "date,timestamp,open,high,low,close,volume", "{t:%Y-%m-%d},{s},{o},{h},{l},{c},{v}"
    ),
    "translated time columns": table(
        "Datum,Uhrzeit,Open,High,Low,Close,Volumen", "{t:%d.%m.%Y,%H:%M},{o},{h},{l},{c},{v}"
    ),
    "lagged columns": table("time,open_1,open,high,low,close,volume", "{s},1,{o},{h},{l},{c},{v}"),
    "german": table("sep=;\n" + NAMES.replace(",", ";"), "{t:%Y-%m-%d %H:%M};{o:,};{h:,};{l:,};{c:,};{v:,}").translate(
        DECIMAL_COMMA
    ),
    "french": table("", "{t:%d/%m/%Y %H:%M};{o:_};{h:_};{l:_};{c:_};{v:_}").replace("_", "\u202f").replace(".", ","),
    "swiss": table("", "{t:%d.%m.%Y %H:%M};{o:_};{h:_};{l:_};{c:_};{v:_}").replace("_", "'"),
    "numpy": table("# time open high low close volume", "{s:.18e} {o:.18e} {h:.18e} {l:.18e} {c:.18e} {v:.18e}"),
    "spaces": table("date time open high low close volume", "{t:%Y.%m.%d %H:%M}   {o} {h}  {l} {c} {v}"),
    "each line in one cell": "".join(f'"{line}"\n' for line in table().splitlines()),
    "a delimiter at the end": table(NAMES + ",", PLAIN + ","),
    "no last line break": table().rstrip(),
    "zeros after a crash": table() + "\0" * 100,
    "a title about prices": "Gold: open high low close volume\n" + table(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_programs_layouts_read_the_same(layout, saved):
    bars, said = read(saved(LAYOUTS[layout]))
    assert (bars.tolist(), said) == (HOURS, "")


LATER = "2024-03-14 03:00,"
REMARKED = {
    "bid is read": table(
        "date,bidopen,bidclose,bidhigh,bidlow,askopen,askclose,askhigh,asklow,tickqty",
        "{s},{o},{c},{h},{l},{o}1,{c}1,{h}1,{l}1,{v}",
    ),
    "not understood": table("Дата,Открытие,Максимум,Минимум,Закрытие,Объём"),
    "no bar": table() + "Downloaded on 03-14-2024 05:00pm CDT\n",
    "no bar is left out": table() + "Average,2150,2160,2140,2155,3000\n",
    "blank price": table() + LATER + "null,null,null,null,null\n",
    "blank price are left out": table() + LATER + ",,,,0\n",
    "zero or less": table() + LATER + "2154,2160,0,2155,10\n",
    "zero or less are left out": table() + LATER + "-1,-1,-1,-1,0\n",
}


@pytest.mark.parametrize("words", REMARKED)
def test_what_is_left_out_or_assumed_is_said(words, saved):
    bars, said = read(saved(REMARKED[words]))
    assert bars.tolist() == HOURS and words in said


@pytest.mark.parametrize("quoted", [False, True])
def test_a_cut_anywhere_in_the_last_line_never_gives_a_wrong_bar(quoted, saved):
    row = '"{s}","{o}","{h}","{l}","{c}","{v}"' if quoted else "{t:%Y.%m.%d,%H:%M},{o},{h},{l},{c},{v},0,7"
    text = table("", row).rstrip()
    for end in range(text.rindex("\n") + 3, len(text)):
        bars, said = read(saved(text[:end]))
        assert bars.tolist() == HOURS[:-1] and "left out" in said


def test_a_last_volume_that_may_be_cut_is_pointed_out(saved):
    bars, said = read(saved(table()[:-4]))
    assert bars["tick_volume"][-1] == 3 and "may be cut" in said


REFUSED = {
    "close seems to come before": table("", "{s},{c},{h},{l},{o},{v}"),
    "header .* is not understood": table("Datum;Schluss;Hoch;Tief;Eröffnung;Umsatz", "{s};{c};{h};{l};{o};{v}"),
    "is not understood.* adjusted": table(
        "Fecha,Abrir,Máx,Mín,Cierre,Ajustado,Volumen", "{s},{o},{h},{l},{c},{c}1,{v}"
    ),
    "ask beside the bid": table("", "{s},{o},{h},{l},{c},{o}1,{h}1,{l}1,{c}1"),
    "column misplaced": table(row="{s},{o},{c},{l},{h},{v}"),
    "several sets": table(
        "time,a_open,a_high,a_low,a_close,b_open,b_high,b_low,b_close,volume", "{s}" + ",{o},{h},{l},{c}" * 2 + ",{v}"
    ),
    "more than once": table("Price,Close,Close,High,High,Low,Low,Open,Open,Volume", "{s}" + ",{c}" * 9),
    "no column for tick volume": table("time,open,high,low,close,volatility"),
    "volume column is empty": table(row="{s},{o},{h},{l},{c},"),
    "are ticks": table("Gmt time,Ask,Bid,AskVolume,BidVolume", "{t:%d.%m.%Y %H:%M:%S}.120,{o},{c},1.5,2.25"),
    "are ticks, not": table("", "{t:%Y%m%d %H%M%S}123,{o},{c},0"),
    "if these are ticks": table("", "EUR/USD,{t:%Y%m%d %H:%M:%S}.000,{o},{c}"),
    "these are ticks": table("id,price,qty,quote_qty,time", "{i},{o},0.5,{c},{s}000"),
    "binary": b"PK\x03\x04\x14\x00\x06\x00" + bytes(range(256)),
    "byte-order mark": table().encode("utf-16-le"),
    "thousands mark": NAMES + '\n2024-01-02,"71,500","72,100","71,200","71,900",12\n',
    "day/month/year or year/month/day": NAMES + "\n24.03.13,1,2,1,2,5\n",
    "'#DIV/0!' is not a valid open": table("").replace("2150.5", "#DIV/0!"),
    "not a time": table(row="{i}x,{o},{h},{l},{c},{v}"),
    "is not a time such": table(row="{s:.2e},{o},{h},{l},{c},{v}"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_be_misread_is_refused(message, saved):
    with pytest.raises(FormatError, match=f"line .*{message}"):
        read_bars(saved(REFUSED[message]))


@pytest.mark.parametrize(
    ("row", "close", "volume"),
    [
        ("2024-01-02,1.1,1.3,1.1,1.25,366.385", 1.25, 366.385),
        ('2024-01-02,1.1,1.3,1.1,1.25,"366,385"', 1.25, 366_385),
        ("2024-01-02;1,1;1,3;1,1;1,25;366,385", 1.25, 366.385),
        ("2024-01-02;1,1;1,3;1,1;1,25;366.385", 1.25, 366_385),
        ("2024-01-02,138.031,138.103,137.917,138.071,366.385", 138.071, 366.385),
        ("2024-01-02;138,031;138,103;137,917;138,071;469", 138.071, 469),
        ('2024-01-02,"71,500","72,100","71,200","71,900",12.5M', 71_900, 12_500_000),
        ("2024-01-02;998;1.010;990;1.002;7", 1002, 7),
        ('2024-01-02,1.1,1.3,1.1,1.25,"12,34,567"', 1.25, 1_234_567),
        ("2020-04-20,17.73,17.85,-40.32,-37.63,247947", -37.63, 247_947),
    ],
)
def test_a_mark_before_three_digits_follows_the_rest_of_the_file(row, close, volume, saved):
    header = NAMES.replace(",", row[10])
    (bar,) = read_bars(saved(f"{header}\n{row}\n"), extra=True)
    assert (bar["close"], bar["volume"], bar["tick_volume"]) == (close, volume, round(volume))


def test_extra_adds_the_unrounded_volume_and_a_spread_if_there_is_one(saved):
    bars = read_bars(saved(CLEAN), extra=True)
    assert bars[["volume", "spread"]].tolist() == [(1250, 2), (87, 2)]
    assert read_bars(saved(table()), extra=True).dtype.names[5:] == ("tick_volume", "volume")
    assert read_bars(saved(CLEAN)).dtype["tick_volume"] == np.uint64


def test_an_hour_that_the_clocks_repeat_is_kept_once(saved):
    stamps = ["01:00+02:00", "02:00+02:00", "02:00+01:00", "03:00+01:00"]
    rows = [f"2024-10-27 {stamp},1,2,1,2,{volume}" for volume, stamp in enumerate(stamps, 1)]
    bars, said = read(saved("\n".join([NAMES, *rows, ""])))
    assert bars["tick_volume"].tolist() == [1, 2, 4] and "clocks go back" in said
