"""CoNLL-U, the format of the Universal Dependencies treebanks."""

import re
from itertools import groupby
from pathlib import Path

from gatework.io.text import read_text
from gatework.quoting import quote

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")


def read_conllu(
    path: str | Path, *, target: str | None = None, encoding: str | None = None
) -> tuple[list[list[str]], list[list[str]] | None]:
    """Return each sentence's words and their tags, or None for the tags of an untagged file.

    `target` names the field that holds the tags, UPOS by default. Multiword ranges (3-4) and empty
    nodes (8.1) are not words, and are left out.
    """
    field = (target or "upos").lower()
    if field not in FIELDS[2:]:
        raise ValueError(f"expected one of {', '.join(FIELDS[2:])} in --target, got {quote(target)}")
    lines = enumerate(read_text(path, encoding).split("\n"), 1)
    blocks = (_words(list(block)) for filled, block in groupby(lines, lambda n: bool(n[1].strip())) if filled)
    sentences = [words for words in blocks if words]
    if not sentences:
        raise ValueError(f"expected sentences in {str(path)!r}, got no words")
    tags = [[word[field] for word in words] for words in sentences]
    tagged = any(tag != "_" for sentence in tags for tag in sentence)
    return [[word["form"] for word in words] for words in sentences], tags if tagged else None


def _words(lines: list[tuple[int, str]]) -> list[dict[str, str]]:
    words: list[dict[str, str]] = []
    for number, line in lines:
        if line.lstrip().startswith("#"):
            continue
        fields = line.strip().split("\t")
        if len(fields) != len(FIELDS):
            raise ValueError(f"line {number}: expected 10 tab-separated fields, got {len(fields)} in {quote(line)}")
        if re.fullmatch(r"\d+[-.]\d+", fields[0]):
            continue
        if fields[0] != str(len(words) + 1):
            raise ValueError(
                f"line {number}: expected word {len(words) + 1} of its sentence, got {quote(fields[0])}; "
                "one blank line ends each sentence"
            )
        words.append(dict(zip(FIELDS, fields, strict=True)))
    return words
