"""Choosing the browser's language. The phrases in wording/ are model-written."""

import re
import tomllib
from functools import cache
from pathlib import Path

LANGUAGES = ("en", "es", "pt", "fr", "de", "it", "nl", "pl", "ru", "tr", "ja", "zh")

_PREFERENCE = re.compile(r"\s*([a-z]+)[\w-]*\s*(?:;\s*q\s*=\s*(\d(?:\.\d*)?))?\s*")


def choose_language(accept_language: str) -> str:
    offers = filter(None, map(_PREFERENCE.fullmatch, accept_language[:500].lower().split(",")))
    weighted = [(float(offer[2] or 1), offer[1]) for offer in offers if offer[1] in LANGUAGES]
    weight, language = max(weighted, key=lambda pair: pair[0], default=(0.0, "en"))
    return language if weight else "en"


@cache
def phrases(language: str) -> dict[str, str]:
    return tomllib.loads((Path(__file__).with_name("wording") / f"{language}.toml").read_text("utf-8"))
