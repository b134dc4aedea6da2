"""Time zones as files write them: CEST, UTC+2 or Europe/Berlin."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

HOURS_EAST = {
    name: hours
    for hours, names in {
        -10: "HST",
        -9: "AKST",
        -8: "PST AKDT",
        -7: "MST PDT",
        -6: "MDT",
        -5: "EST CDT",
        -4: "EDT",
        -3.5: "NST",
        -3: "ADT ART BRT",
        -2.5: "NDT",
        0: "Z UT UTC GMT WET",
        1: "CET MET MEZ BST WAT WEST",
        2: "CEST MEST MESZ EET CAT SAST",
        3: "EEST MSK EAT IDT TRT",
        5: "PKT",
        7: "ICT WIB",
        8: "HKT SGT AWST WITA",
        9: "JST KST WIT",
        9.5: "ACST",
        10: "AEST",
        10.5: "ACDT",
        11: "AEDT",
        12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}
# CST is also China's, AST Arabia's and IST India's. The other season's name settles which.
BESIDE = {("CST", "CDT"): -6, ("AST", "ADT"): -4, ("IST", "GMT"): 1, ("IST", "IDT"): 2}
REGION = r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US|Etc)/[\w/+-]+"
# Any other abbreviation is matched too, so that it is reported and not taken for UTC.
ZONE = rf"(?-i:{REGION}|[A-Z]{{2,4}}T\b)|(?:{'|'.join(HOURS_EAST)})\b"
OFFSET = r"(?:UTC|GMT)? ?([+-])(\d\d?):?(\d\d)?"
_NAMES = "|".join({*HOURS_EAST, *(name for name, _ in BESIDE)} - {"Z", "UT"})


def zone_in(text: str) -> str | None:
    """The zone that a heading or a setting names."""
    signed = r"(?:UTC|GMT) ?[+-]\d\d?(?::?\d\d)?|(?<![\w:])[+-]\d\d:?\d\d"
    match = re.search(rf"{REGION}|{signed}|(?<![^\W_])(?:{_NAMES}|utc)(?![^\W_])", text)
    return match[0] if match else None


def to_utc(local: np.ndarray, zones: pl.Series) -> tuple[np.ndarray, list[str]]:
    """Each time less its zone's offset, and the zones that are unknown. Null is UTC."""
    names = zones.drop_nulls().unique().to_list()
    utc, unknown = local.copy(), []
    for name in names[: len(HOURS_EAST)]:
        rows = (zones == name).fill_null(False).to_numpy()
        if (hours := _hours_east(name.upper(), [each.upper() for each in names])) is not None:
            utc[rows] -= np.timedelta64(round(hours * 60), "m")
        elif (placed := _from_region(local[rows], name)) is not None:
            utc[rows] = placed
        else:
            unknown.append(name)
    return utc, unknown


def _hours_east(name: str, others: Collection[str]) -> float | None:
    if offset := re.fullmatch(OFFSET, name):
        return int(f"{offset[1]}1") * (int(offset[2]) + int(offset[3] or 0) / 60)
    settled = (hours for (own, other), hours in BESIDE.items() if own == name and other in others)
    return next(settled, HOURS_EAST.get(name))


def _from_region(local: np.ndarray, region: str) -> np.ndarray | None:
    if local.dtype.kind != "M" or not re.fullmatch(REGION, region):
        return None
    # An hour of autumn comes twice. It is the second time once the clock has gone back.
    again = np.r_[False, local[1:] <= np.fmax.accumulate(local)[:-1]]
    again &= np.cumsum(np.r_[False, np.diff(local) < -np.timedelta64(20, "m")]) > 0
    which = pl.Series(again).replace_strict({False: "earliest", True: "latest"})
    try:
        zoned = pl.Series(local).dt.replace_time_zone(region, ambiguous=which, non_existent="null")
    except pl.exceptions.ComputeError:
        return None
    return zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
