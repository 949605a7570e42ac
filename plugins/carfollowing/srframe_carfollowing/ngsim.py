"""Extracts leader-follower pairs from NGSIM's own trajectory CSV."""

from pathlib import Path

import numpy as np
import pandas as pd

from srframe.errors import InputError
from srframe.tables.readers import read_table

FOOT = 0.3048
FRAME_MILLISECONDS = 100
_COLUMNS = (
    "Vehicle_ID", "Frame_ID", "Global_Time", "Local_Y", "v_Length", "v_Vel", "Lane_ID", "Preceding",
)  # fmt: skip


def extract_pairs(
    path: str | Path, least_seconds: float = 30.0, location: str | None = None
) -> pd.DataFrame:
    """A pair table, in metres, of each spell in which a vehicle stays behind one leader."""
    table = read_table(path, missing=())
    rows = pd.DataFrame({name: table.column(name).values for name in _COLUMNS})
    sites = table.find("Location")
    rows["site"] = "" if sites is None else pd.Series(sites.labels()).str.lower()
    if location is not None and sites is not None:
        if location.lower() not in set(rows["site"]):
            known = ", ".join(sorted(set(rows["site"])))
            raise InputError(f"{path} has no location {location!r}. It has: {known}.")
        rows = rows[rows["site"] == location.lower()]
    rows = rows.dropna()
    rows["recording"] = _recordings(rows, path)
    rows = rows.drop_duplicates(["recording", "Vehicle_ID", "Frame_ID"])
    # On the two-way streets, positions fall for those who drive south.
    tracks = rows.sort_values("Frame_ID").groupby(["recording", "Vehicle_ID"])["Local_Y"]
    rows["heading"] = np.sign(tracks.transform("last") - tracks.transform("first"))
    place = ["recording", "Frame_ID", "Lane_ID"]
    both = rows.merge(
        rows[[*place, "Vehicle_ID", "Local_Y", "v_Length", "v_Vel", "heading"]],
        left_on=[*place, "Preceding"],
        right_on=[*place, "Vehicle_ID"],
        suffixes=("", "_leader"),
    )
    heading = np.where(both["heading"] + both["heading_leader"] < 0, -1, 1)
    both[["Local_Y", "Local_Y_leader"]] = both[["Local_Y", "Local_Y_leader"]].mul(heading, axis=0)
    if len(both) and (both["Local_Y_leader"] <= both["Local_Y"]).all():
        raise InputError(f"In {path} no vehicle's Preceding one is ahead of it along Local_Y.")
    both = both[both["Local_Y_leader"] - both["v_Length_leader"] > both["Local_Y"]]
    who = ["recording", "Vehicle_ID", "Preceding"]
    both = both.sort_values([*who, "Frame_ID"])
    spell = (both.groupby(who)["Frame_ID"].diff() != 1).cumsum()
    frames = both.groupby(spell)["Frame_ID"].transform("size")
    both = both[frames * FRAME_MILLISECONDS >= 1000 * least_seconds]
    if both.empty:
        raise InputError(f"In {path} no vehicle follows one leader for {least_seconds:g} s.")
    first, *others = (both[name].astype(np.int64).astype(str) for name in who)
    elapsed = both["Frame_ID"] - both.groupby(who)["Frame_ID"].transform("min")
    return pd.DataFrame(
        {
            "pair": first.str.cat(others, sep="-"),
            "time": elapsed * FRAME_MILLISECONDS / 1000,
            "leader_position": FOOT * both["Local_Y_leader"],
            "leader_speed": FOOT * both["v_Vel_leader"],
            "leader_length": FOOT * both["v_Length_leader"],
            "follower_position": FOOT * both["Local_Y"],
            "follower_speed": FOOT * both["v_Vel"],
        }
    )


def _recordings(rows: pd.DataFrame, path: str | Path) -> pd.Series:
    """Each recording numbers its vehicles and frames anew, and is known by the time of frame 0.

    A spreadsheet saves Global_Time as 1.11885E+12, and then only the site is left to go by.
    """
    sites = rows.groupby("site")
    is_rounded = sites["Global_Time"].transform("nunique") < sites["Frame_ID"].transform("nunique")
    origin = (rows["Global_Time"] - FRAME_MILLISECONDS * rows["Frame_ID"]).mask(is_rounded, 0)
    if rows[is_rounded].drop_duplicates().duplicated(["site", "Vehicle_ID", "Frame_ID"]).any():
        raise InputError(
            f"In {path} Global_Time is rounded, as a spreadsheet saves it, so its recordings "
            "cannot be told apart. Use NGSIM's own file, or give each recording a file."
        )
    return rows.groupby(["site", origin]).ngroup() + 1
