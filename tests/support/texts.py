"""Model-written, non-graphic texts for the text classifier's tests."""

import html
from functools import cache
from pathlib import Path

from classifier.text.classifier import TextClassifier

ADULT = "Free porn videos and live sex cams: amateur MILF clips, updated daily."
FILLER = "The river bends twice before the old mill, where walkers stop to rest under the willows. "

_SAMPLES = Path(__file__).parents[1] / "classifier" / "text" / "samples"


def samples(kind):
    """Name to (title, text), for "adult" or "harmless"."""
    sections = (_SAMPLES / f"{kind}.txt").read_text("utf-8").split("\n== ")[1:]
    return {name: (title, text) for name, title, text in (part.split("\n", 2) for part in sections)}


def page(title, text):
    return f"<title>{html.escape(title)}</title><p>{html.escape(text)}"


@cache
def default_classifier():
    return TextClassifier()


def scored(source, form="html", classifier=None, **options):
    body = source if isinstance(source, bytes) else source.encode()
    return (classifier or default_classifier()).score(body, form, **options)


def blocked(source, form="html", classifier=None, **options):
    return scored(source, form, classifier, **options).verdict("standard").flagged
