"""From units as scientists type them to text that Pint reads as they mean it.

Pint alone takes Nm for a yarn count, ms-1 for one per millisecond, pH for a picohenry and
J/mol K for J·K/mol.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

DEFINITIONS = (
    "@alias astronomical_unit = AU",
    "@alias ohm = Ohm",
    "@alias torr = Torr",
    "@alias hertz = hz",
    "@alias revolution = rev",
    "@alias percent = pct",
    "@alias revolutions_per_minute = RPM",
    "@alias pound_force_per_square_inch = PSI",
    "@alias degree_Celsius = Celsius = oC",
    "@alias degree_Fahrenheit = Fahrenheit",
    "@alias kelvin = Kelvin",
    "arbitrary_unit = 1 = a.u.",
    "acidity = 1 = pH",
    "optical_density = 1 = OD",
    "magnitude = 1 = mag",
    "international_unit = 1 = IU",
    "practical_salinity = 1 = PSU = psu",
    "parts_per_billion = 1e-9 = ppb",
    "parts_per_trillion = 1e-12 = ppt",
    "cell = count",
    "colony_forming_unit = count = CFU = cfu",
    "base_pair = count = bp",
    "counts_per_minute = count / minute = cpm",
    "beats_per_minute = count / minute = bpm",
    "sccm = cm ** 3 / minute",
    "jansky = 1e-26 * W / m ** 2 / Hz = Jy",
    "solar_mass = 1.98841e30 * kg = Msun = M_sun = Msol",
    "solar_radius = 6.957e8 * m = Rsun = R_sun",
    "solar_luminosity = 3.828e26 * W = Lsun = L_sun",
)

_BASIS = r"(?:wt|vol|mol|at|mass|weight|RH|[wvm]/[wvm])\.?"
_PHRASES = {
    r"(?i)\b(?:a\. ?u\b\.?|arb(?:itrary)?\b\.?(?: ?(?:units?|u)\b\.?)?)": "arbitrary_unit",
    rf"(?i)\b{_BASIS}[ -]?%|% ?(?:\({_BASIS}\)|(?:by )?{_BASIS}(?!\w))": "%",
    r"(?i)(?:\bdeg(?:rees?)?\.? ?|° ?)(?:C|Celsius)\b": "degC",
    r"(?i)(?:\bdeg(?:rees?)?\.? ?|° ?)(?:F|Fahrenheit)\b": "degF",
    r"(?i)(?:\bdeg(?:rees?)?\.? ?|° ?)K\b": "K",
    r"(?i)^(?:none|unitless|ratio|fraction)$": "",
    r"\b([MRL])_?[☉⊙]": r"\1sun",
    r"\b(pp[mbt])[vw]\b": r"\1",
    r"\bK(?=(?:g|Pa|J|N|W|Wh|V|Hz|eV|cal|Ω|[Oo]hm)\b)|^K(?=m(?:$|/))": "k",
    r"\b([mc]m) (Hg|H2O)\b": r"\1\2",
    r"\bNm(?:\*\*)?3\b": "m**3",  # A normal cubic metre of gas.
    r"\bft[ .*-]?lbs?f?\b|\blbs?f?[ .*-]?ft\b": "ft lbf",
    r"\bgms?\b(?![-*])": "g",
    r"\bkg(?=ms)": "kg ",
    r"\bW/(?:mK\b|\(mK\))": "W/(m K)",
    r"^mb$": "mbar",
    r" per ": "/",
    r"^per |^/": "1/",
}
_LETTER = r"[^\W\d_]"
_SUPERSCRIPT = re.compile(r"[⁺⁻]?[⁰¹²³⁴-⁹]+")
_BARE_POWER = re.compile(rf"(?<={_LETTER}|\))(?<![m_]H)(-?\d(?:\.\d+)?)(?![\d_])")
_JOINT = re.compile(rf"(?<=[\w%)])[.-](?={_LETTER})|(?<=\*\*\d)(?![eE])(?={_LETTER})")
_FACTOR = re.compile(rf"\b({_LETTER}+)\b(\*\*\(?-?[\d.]+)?")
_POSITIVE = r"[^\W\d]\w*+(?:\*\*[\d.]+)?+(?!\*\*)"
_DENOMINATOR = re.compile(rf"/ ?({_POSITIVE}(?: {_POSITIVE})+)")
# Products that are written as one word even with no power to show it.
_PRODUCT = re.compile(r"([Mkmμc]?N(?=[cm]?m)|N|[Jm]?Pa|J|V|A|kg|[kmμM]?(?:Ω|[Oo]hm))([cm]?m|s)")
_TIMES = frozenset({"s", "ms", "μs", "ns", "ps", "fs", "min", "h", "hr", "d", "yr", "kyr", "Myr"})
_SYMBOLS = _TIMES | {
    "m", "km", "dm", "cm", "mm", "μm", "um", "nm", "g", "kg", "mg", "μg", "ug", "ng", "ha", "L",
    "dL", "mL", "μL", "l", "ml", "mol", "kmol", "mmol", "μmol", "umol", "nmol", "M", "mM", "μM",
    "uM", "nM", "K", "N", "kN", "mN", "J", "kJ", "MJ", "cal", "kcal", "W", "kW", "mW", "Pa", "kPa",
    "MPa", "A", "mA", "V", "kV", "mV", "S", "mS", "μS", "Hz", "rad", "sr", "Mpc", "Wh", "kWh", "Ah",
    "mAh", "erg", "degC",
}  # fmt: skip
_MOST_LETTERS = 12


def respell(text: str, is_known: Callable[[str], bool]) -> str:
    """`is_known` tells the words that Pint has."""
    text = _plain_signs(text)
    for pattern, meaning in _PHRASES.items():
        text = re.sub(pattern, meaning, text)
    text = _JOINT.sub(" ", _BARE_POWER.sub(r"**\1 ", text))
    text = re.sub(r" ?([*/.]) ?", r"\1", " ".join(text.split()))
    text = _JOINT.sub(" ", text)

    def factors(match: re.Match[str]) -> str:
        word, power, before = match[1], match[2] or "", match.string[: match.start()]
        if word == "ms" and power.startswith(("**-", "**(-")):
            return f"m s{power}" if before.strip(" *") in ("", "kg") else match[0]
        if not power and (product := _PRODUCT.fullmatch(word)):
            return " ".join(product.groups())
        is_compound = (
            power or before.endswith(("/", "/(")) or match.string[match.end() :][:1] == "/"
        )
        parts = _split(word) if is_compound and len(word) <= _MOST_LETTERS else ()
        # Of a word that Pint has, only a rate is split: kms-1 is no plural of km.
        is_rate = "-" in power and parts and parts[-1] in _TIMES and parts[0] not in _TIMES
        is_split = parts and (is_rate or word == "Nm" or not is_known(word))
        return " ".join(parts) + power if is_split else match[0]

    return _DENOMINATOR.sub(r"/(\1)", _FACTOR.sub(factors, text))


def other_meaning(text: str) -> str | None:
    """How to write the rarer meaning of a spelling that has two."""
    plain = _plain_signs(text)
    if re.search(r"\bms(?:\*\*\(?)?-\d", plain):
        return "Write m/s or 1/ms to leave no doubt."
    if re.search(r"/ ?\w+(?:\*\*\d)? ?\*(?!\*)", plain):
        return "Put brackets around a denominator of several units."
    return {
        "C": "Write °C for a temperature.",
        "F": "Write °F for a temperature.",
        "ppt": "Write ‰ for parts per thousand.",
    }.get(plain)


def _plain_signs(text: str) -> str:
    text = _SUPERSCRIPT.sub(r"**\g<0>", re.sub("[º˚]", "°", text.strip()))
    text = re.sub("[−–‐]", "-", unicodedata.normalize("NFKC", text)).replace("^", "**")
    return re.sub(r"\s*[·⋅•∙]\s*", " ", re.sub(r"\{(-?[\d.]+)\}", r"\1", text)).replace("×", "*")


@cache
def _split(word: str) -> tuple[str, ...]:
    """The fewest common symbols that spell the word, or none."""
    if word in _SYMBOLS:
        return (word,)
    heads = (word[:end] for end in range(len(word) - 1, 0, -1) if word[:end] in _SYMBOLS)
    splits = [(head, *rest) for head in heads if (rest := _split(word[len(head) :]))]
    return min(splits, key=len, default=())
