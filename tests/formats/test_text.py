import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import read

START = datetime(2024, 3, 19, 10, 11, 12, tzinfo=UTC)
SEGMENT = (
    "\t\nChannels\t3\t\t\t\nSamples\t50\t50\t50\t\nDate\t2024/03/19\t2024/03/19\t2024/03/19\t\n"
    "Time\t10:11:12\t10:11:12\t10:11:12\t\nDelta_X\t0.01\t0.01\t0.01\t\n***End_of_Header***\t\n"
    "X_Value\ta\tb\tc\tComment\n"
)


def stamp(index, layout="%Y-%m-%d %H:%M:%S.%f"):
    return format(START + timedelta(seconds=index / 100), layout)


LOGGERS = {
    "TOA5": (
        '"TOA5","site","CR6","1","Std","CPU:a","7","fast"\n"TIMESTAMP","RECORD","a","b","c"\n'
        '"TS","RN","g","g","g"\n"","","Smp","Smp","Smp"\n',
        lambda n, v: f'"{stamp(n).rstrip("0").rstrip(".")}",{n + 900},{v}',
    ),
    "LVM in segments": (
        "LabVIEW Measurement\t\n***End_of_Header***\t\n",
        lambda n, v: SEGMENT * (n % 50 == 0) + "\t" + v.replace(",", "\t"),
    ),
    "commented settings": (
        ";Build date, 2012-04-04 13:16\n;Start_time, 2024-03-19, 10:11:12\n;Headers, time,a,b,c\n",
        "{t},{v}",
    ),
    "rate among settings": (
        "# Time: 2024-03-19 10:11:12\n# rate = 0.1 kHz, filter = 40 Hz\ncount,a,b,c\n",
        "{n},{v}",
    ),
    "settings that look like rows": (
        "Start,19.03.2024 10:11:12\nGain,10,10,10\n0,1,2,3\n,,,\nTIME,a,b,c\ns,V,V,V\n",
        "{t},{v}",
    ),
    "two clocks": (
        "time,seconds_elapsed,a,b,c\n",
        lambda n, v: f"{int(START.timestamp()) * 10**9 + n * 10**7},{0.5 + n / 100},{v}",
    ),
    "date and time apart": ("Date,Time,a,b,c\n", lambda n, v: stamp(n, "%d.%m.%Y,%T.%f,") + v),
    "calendar columns": (
        "yr,mo,dy,hr,mn,sc,a,b,c\n",
        lambda n, v: stamp(n, "%Y,%m,%d,%H,%M,%S.%f,") + v,
    ),
    "compact stamps": ("time,a,b,c\n", lambda n, v: stamp(n, "%Y%m%d%H%M%S.%f,") + v),
    "named months": ("when,a,b,c\n", lambda n, v: stamp(n, "%d-%b-%Y %T.%f,") + v),
    "another zone": ("time,a,b,c\n", lambda n, v: stamp(n, "%Y/%m/%d 12:%M:%S.%f+02:00,") + v),
    "a time for each": (
        "# start 2024-03-19T10:11:12Z\nX [s],a,X [s],b,X [s],c\n",
        lambda n, v: ",".join(f"{n / 100},{cell}" for cell in v.split(",")),
    ),
}


@pytest.mark.parametrize("logger", LOGGERS)
def test_logger_layouts(table, signals, logger):
    record = read(table(*LOGGERS[logger]))

    np.testing.assert_array_equal(record.signals, signals)
    assert (record.channels, record.sample_rate) == (("a", "b", "c"), 100)
    assert record.recorded_at == START


@pytest.mark.parametrize(
    ("head", "rate"),
    [
        ("SAMP_FREQ = 50", 50),
        ("Sampling interval,20ms", 50),
        ("Sample rate (kHz),2", 2000),
        ("Sample rate: 1,000 Hz", 1000),
        ("dt = 0.02 (approx)", 50),
        ("Sample rate (per channel): 600 samples per minute", 10),
        ("Sample interval: ０.００", None),
        ("Model,Increment\nDS1000,2e-3", 500),
        ("Excitation frequency: 5 Hz\nHeart rate: 60", None),
        ("Gyro sample rate: 50\nCompass sample rate: 10", None),
    ],
)
def test_rate_in_the_preamble(table, head, rate):
    assert read(table(f"{head}\n\na,b,c\n", "{v}")).sample_rate == rate


@pytest.mark.parametrize(
    ("head", "row"),
    [
        (",0,1,2\n", "{n},{v}"),
        ("0,1,2\n", "{v}"),
        ("a,b,c\n-,-,-\n-----\n", "{v}"),
        ("T,second,time_of_flight\n", "{v}"),
        ("a,b,c\n", lambda n, v: "a,b,c\n" * (n == 90) + v),
        ("a,b,c\n", lambda n, v: ",,\n" * (n == 90) + v),
        ("a,b,c\n", lambda n, v: v.replace("-", "−")),
        ("a,b,c\n", lambda n, v: f"{v} g"),
        ("", lambda n, v: "".join(f"{float(cell):11.4E}" for cell in v.split(","))),
    ],
)
def test_tables_without_a_clock(table, signals, head, row):
    record = read(table(head, row, tail="\nMean,1,2\n"))

    np.testing.assert_array_equal(record.signals, signals)
    assert record.sample_rate is None


def test_unreadable_cells_keep_their_rows(table, signals):
    broken = {50: "ERR,1,2", 70: "ERR,ERR,ERR", 90: "INF,1,2", 110: "1,2,3,4,5,6"}
    record = read(table("a,b,c\n", lambda n, v: broken.get(n, v)))

    assert np.flatnonzero(np.isnan(record.signals[0])).tolist() == list(broken)
    np.testing.assert_array_equal(record.signals[:, 111:], signals[:, 111:])
    assert "line 52" in record.warnings[0].message


def test_a_run_of_empty_rows_is_a_gap(table):
    record = read(table("a,b,c\n", lambda n, v: ",," if 50 <= n < 60 else v))
    assert np.flatnonzero(np.isnan(record.signals[0])).tolist() == list(range(50, 60))


@pytest.mark.parametrize("tail", ['"2.00",1.', '"2.'])
def test_a_row_cut_short_is_left_out(table, signals, tail):
    record = read(table("time,a,b,c\n", '"{t}",{v}', tail=tail))
    np.testing.assert_array_equal(record.signals, signals)


@pytest.mark.parametrize(("group", "mark"), [(",", "."), (".", ","), ("'", "."), (" ", ",")])
def test_grouped_digits(tmp_path, signals, group, mark):
    values = (signals[:2] * 2000).round(1)
    text = "\n".join(f"{a:,.1f};{b:,.1f}" for a, b in values.T)
    (tmp_path / "a.csv").write_text(text.translate(str.maketrans(",.", group + mark)))
    np.testing.assert_array_equal(read(tmp_path / "a.csv").signals, values)


def test_one_column_of_decimal_commas_is_not_two(table, signals, refusal):
    record = read(table("", lambda n, v: v.split(",")[0].replace(".", ",")))
    np.testing.assert_array_equal(record.signals, signals[:1])
    assert "decimal mark" in refusal(table("a,b,c\n", lambda n, v: v.replace(".", ",")))


def test_one_channel_on_each_line(tmp_path, signals):
    np.savetxt(tmp_path / "rows.txt", signals)
    np.testing.assert_array_equal(read(tmp_path / "rows.txt").signals, signals)


def test_one_channel_folded_into_rows(table, signals):
    record = read(
        table("ACCELERATION TIME SERIES\nNPTS= 600, DT= .0100 SEC\n", "{v}", separator=" ")
    )
    np.testing.assert_array_equal(record.signals, [signals.T.ravel()])
    assert record.sample_rate == 100


def test_an_ambiguous_date_gives_the_rate_but_no_date(table):
    record = read(table("time,a,b,c\n", lambda n, v: stamp(n, "01/02/2024 %T.%f,") + v))
    assert (record.sample_rate, record.recorded_at) == (100, None)
    assert record.warnings[0].code == "date_ambiguous"


@pytest.mark.parametrize(
    ("head", "row", "keep", "said"),
    [
        ("time,a,b,c\n", "{t},{v}", range(9), "'table.csv': The record has 9 samples"),
        ("a,b,c," * 20 + "\n", "{v}," * 20, range(9), "9 samples"),
        ("time,a,b,c\n", "", range(1), "0 samples"),
        ("time,a,b,c\n", "tick {n} of 200,{v}", range(200), "set sample_rate"),
        ("time,sensor,a,b,c\n", lambda n, v: f"{n // 2},{'AB'[n % 2]},{v}", range(200), "stacked"),
        ("a,b,c\n", lambda n, v: re.sub(r"-([\d.]+)", r"(\1)", v), range(200), "'(0.5357)'"),
        ("t,a,b,c\n", lambda n, v: f'"{n}",' + '"' * (n == 50) + v, range(200), "Line 52"),
        ("time\n", "{t}", range(200), "No column is left"),
    ],
)
def test_refusals(table, refusal, head, row, keep, said):
    assert said in refusal(table(head, row, keep=keep), InvalidRecord)


@pytest.mark.parametrize("head", ["time,a,b,c\n", "Bridge 12\ntime,a,b,c\ns,g,g,g\n", ""])
@pytest.mark.parametrize("damaged", ["0.0x,1.5,2,3", "0.00,ERR,ERR,ERR", "0.0x", "\0\0\0,1.5"])
@pytest.mark.parametrize("row", [0, 2])
def test_a_damaged_row_at_the_start_is_named(table, signals, head, damaged, row):
    record = read(table(head, lambda n, v: damaged if n == row else f"{n / 100},{v}"))
    np.testing.assert_array_equal(record.signals[:, -197:], signals[:, 3:])
    assert record.channels[0] == ("a" if head else "channel 0")
    assert record.warnings


def test_a_log_that_begins_in_mid_row(table):
    assert "line 1: '234,0.5'" in read(table("234,0.5\n")).warnings[0].message


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("head", ["# t | Mod8/ai0 | b | c 2 |\n", "# | t|Mod8/ai0|b|c 2|\n#----\n"])
def test_names_between_bars(table, separator, head):
    record = read(table(head, f"{{t}}{separator}{{v}}", separator=separator))
    assert (record.channels, record.sample_rate) == (("Mod8/ai0", "b", "c 2"), 100)
