"""The evidence from one body, gathered a slice at a time."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from classifier.errors import LimitExceeded
from classifier.text.folding import fold
from classifier.text.lexicon import Lexicon
from classifier.text.markup import MAX_DEPTH, Content
from classifier.text.phrase_lists import PhraseLists
from classifier.text.scoring import HEAD_BOOST, PROMINENT_BOOST, Tally, TextScore, damped, query_points
from classifier.text.word_lists import Role

MAX_DEEP_CHARACTERS = 1_000_000  # parsing costs most at the greatest depth

_FOLDED_AT_ONCE = 1_000_000  # characters; folding takes about 30 bytes for each
_DECISIVE = 1000
_TITLE_CHARACTERS = 200
_URL_CHARACTERS = 2000
_ADULT_RATING = re.compile(
    r"rta-5042-1996-1400-1577-rta|^\s*(adults?( only)?|restricted|mature|18\+|xxx)\s*$"
)


@dataclass(frozen=True, slots=True)
class Vocabulary:
    built_in: Lexicon
    added: Lexicon | None
    phrase_lists: PhraseLists | None


@dataclass(slots=True)
class Reading:
    vocabulary: Vocabulary
    url: str = ""  # until it has been read, with the first slice
    title: str = ""
    label: str | None = None
    tally: Tally = field(default_factory=Tally)
    added: Counter[tuple[str, float]] = field(default_factory=Counter)
    phrases: frozenset[str] = frozenset()
    deep_characters: int = 0

    def copy(self) -> "Reading":
        return replace(self, tally=self.tally.copy(), added=self.added.copy())

    def note_rating(self, rating: str | None) -> None:
        if rating and (label := _ADULT_RATING.search(rating.lower())):
            self.label = label[0].strip()

    def add(self, content: Content, source_length: int) -> None:
        self.deep_characters += source_length if content.too_deep else 0
        if self.deep_characters > MAX_DEEP_CHARACTERS:
            raise LimitExceeded(
                f"over {MAX_DEEP_CHARACTERS:,} characters are nested {MAX_DEPTH} elements deep"
            )
        for rating in content.ratings:
            self.note_rating(rating)
        self.title = self.title or content.title[:_TITLE_CHARACTERS]
        head = "\n".join((_address_words(self.url), content.title, content.summary))
        self.url = ""
        text = f"{head}\n{content.body}"
        find = self.vocabulary.built_in.find
        for start in range(0, len(text), _FOLDED_AT_ONCE):
            part = text[start : start + _FOLDED_AT_ONCE]
            folded = fold(part)
            hits = find(folded)
            # Position only matters once there is an adult term, and most pages have none.
            if start == 0 and any(hit.term.role is Role.ADULT for hit in hits):
                self.tally.boost(find(fold(head[:_FOLDED_AT_ONCE])), HEAD_BOOST)
                self.tally.boost(find(fold(content.prominent()[:_FOLDED_AT_ONCE])), PROMINENT_BOOST)
            self.tally.add(hits, len(folded))
            self._find_users_terms(part, folded)

    def score(self) -> TextScore:
        return self._with_users_terms(self.tally.points())

    def score_query(self, query: str) -> TextScore:
        folded = fold(query)
        self._find_users_terms(query, folded)
        return self._with_users_terms(query_points(self.vocabulary.built_in.find(folded), query))

    def _find_users_terms(self, text: str, folded: bytes) -> None:
        if self.vocabulary.added:
            self.added.update((term.name, term.weight) for _, term in self.vocabulary.added.find(folded))
        if self.vocabulary.phrase_lists:
            self.phrases |= self.vocabulary.phrase_lists.find(text)

    def _with_users_terms(self, terms: dict[str, float]) -> TextScore:
        notes, shares = [], {}
        if self.tally.statement:
            notes.append("carries an adult site's record-keeping statement")
        for (name, weight), count in self.added.items():
            terms[name] = terms.get(name, 0) + weight * damped(count)
        lists = self.vocabulary.phrase_lists
        for rule in lists.satisfied(self.phrases) if lists else ():
            if rule.effect == "exception":
                return TextScore(0, self.title, {f"exception {rule.name}": 0})
            if rule.effect == "share":
                shares[rule.name] = rule.weight
            else:
                terms[rule.name] = _DECISIVE if rule.effect == "ban" else rule.weight
        if self.label:
            terms[f"rating: {self.label}"] = _DECISIVE
            notes.append("labels itself as adult")
        score = sum(terms.values())
        if _DECISIVE in terms.values():  # no weight outweighs a label or a ban
            score = max(score, _DECISIVE)
        return TextScore(
            round(score if shares else max(0, score), 1), self.title, terms, tuple(notes), shares
        )


def _address_words(url: str) -> str:
    # Query strings are mostly identifiers, and searches are judged by their own rule.
    return unquote(url[:_URL_CHARACTERS].partition("?")[0].rpartition("://")[2])
