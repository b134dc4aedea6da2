"""Files as loggers write them, from planted signals."""

import numpy as np
import pymseed
from nptdms import ChannelObject, GroupObject, TdmsWriter

START = np.datetime64("2024-03-05T10:00:00", "us")


def after(seconds):
    return START + np.timedelta64(round(seconds * 1e6), "us")


def codes(record):
    return {notice.code for notice in record.warnings}


def write_tdms(path, segments, **about_groups):
    """Each segment is (group, {channel: values}, properties)."""
    with TdmsWriter(path) as file:
        for group, channels, properties in segments:
            objects = [ChannelObject(group, *each, properties) for each in channels.items()]
            file.write_segment([GroupObject(group, about_groups), *objects])
    return path


def waveform(seconds=0.0, step=0.01, **others):
    return {"wf_start_time": after(seconds), "wf_increment": step, **others}


def write_mseed(path, records, version=2):
    """Each record is (channel, seconds after START, rate, counts)."""
    with path.open("wb") as file:
        for channel, seconds, rate, counts in records:
            record = pymseed.MS3Record(512, pymseed.DataEncoding.INT32)
            record.sourceid, record.samprate = f"FDSN:XX_A__{'_'.join(channel)}", rate
            record.formatversion = version
            record.starttime = int(after(seconds).astype(np.int64)) * 1000
            file.writelines(record.generate(np.int32(counts), "i"))
    return path


def uff_set(values, node, *, title="NONE", date="NONE", step=0.01, unit="s", axis=17, width=0):
    lines = ["    -1", "    58", title, "NONE", date, "NONE", "NONE"]
    lines.append(f"{1:5}{0:10}{0:5}{0:10} {'NONE':10}{node:10}{3:4} {'NONE':10}{0:10}{0:4}")
    lines.append(f"{2:10}{len(values):10}{1:10}{0:13.5E}{step:13.5E}{0:13.5E}")
    for kind, label in ((axis, unit), (12, "g"), (0, "NONE"), (0, "NONE")):
        lines.append(f"{kind:10}{0:5}{0:5}{0:5} {'NONE':20} {label:20}")
    lines += folded(values, "{:13.5E}", 6)
    return "".join(f"{line:{width or 1}}\n" for line in [*lines, "    -1"])


def folded(values, form, count):
    cells = [form.format(value) for value in values]
    return ["".join(cells[at : at + count]) for at in range(0, len(cells), count)]


def lvm(segments, x_column=False, axis="X_Dimension\tTime"):
    """Each segment is (seconds after START, Delta_X as written, {channel: values})."""
    lines = ["LabVIEW Measurement\t", "Multi_Headings\tYes", "***End_of_Header***\t"]
    for seconds, step, channels in segments:
        date, time = str(after(seconds)).replace("-", "/").split("T")
        rows = list(zip(*channels.values(), strict=True))
        tags = {"Samples": len(rows), "Date": date, "Time": time, "Y_Unit_Label": "g"}
        tags |= dict([axis.split("\t")]) | {"X0": 0, "Delta_X": step}
        lines += ["\t", f"Channels\t{len(channels)}\t"]
        lines += [key + f"\t{value}" * len(channels) + "\t" for key, value in tags.items()]
        lines += ["***End_of_Header***\t", "\t".join(["X_Value", *channels, "Comment"])]
        for index, row in enumerate(rows):
            x = f"{index * float(step):.6f}" if x_column else ""
            lines.append("\t".join([x, *(f"{value:.6f}" for value in row)]))
    return "\r\n".join([*lines, ""])


def csmip_channel(values, number, volume=2, start="1/28/15, 21:08 GMT (*LoQ*)"):
    lines = [f"Corrected accelerogram   00000-A   Chan {number:2}:  Up   from"] * (volume == 2)
    lines += ["Uncorrected Accelerogram Data", "A test", "", f"00000-A      Start time:  {start}"]
    lines += ["Station No. 00000", "A bridge", f"Chan {number:2}:  Up          Location: Deck"]
    lines += ["text"] * (17 if volume == 2 else 6)
    lines += folded([1] * 16 + [21, 8, 38, 5] + [-999] * 80, "{:5d}", 16)
    lines += folded([-999.0] * 50 * volume, "{:10.5f}", 8)
    if volume == 1:
        lines.append(f"{len(values):6} Accelerogram points at 200 pts/sec in units of g. (8f9.6)")
        lines += folded(values, "{:9.6f}", 8)
    for scale, kind in enumerate(("accel", "veloc", "displ") * (volume == 2), 1):
        lines.append(
            f"{len(values):6} points of {kind} data equally spaced at  .010 sec, in cm/sec2. "
            "(8f10.5)"
        )
        lines += folded(values / scale, "{:10.5f}", 8)
    return "\r\n".join([*lines, f"/&  ----  End of data for channel {number:2}  ----", ""])


def smc(values, component="up", rate=200.0, title="2 CORRECTED ACCELEROGRAM"):
    lines = [title, "*", "A", "1989 10 18", "*", f"station = A tower     component= {component}"]
    integers = [-32768] * 48
    integers[1:7], integers[15:17] = (1989, 291, 0, 4, 5, 250), (2, len(values))
    lines += ["*"] * 5 + folded(integers, "{:10d}", 8)
    lines += [*folded([1.7e38, rate, *[1.7e38] * 48], "{:15.7E}", 5), "| a", "| comment"]
    cells = [f"{value:11.4E}".replace("E-0", "E-").replace("E+0", "E+") for value in values]
    return "\n".join([*lines, *folded(cells, "{}", 8), ""])
