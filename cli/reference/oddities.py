"""Which sections of the manual's page of oddities speak of each operator."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from oneop.testing.comparing.known_faults import KNOWN_FAULTS

_GLOSSARY = "Groups of operators"


class Section(NamedTuple):
    title: str
    chapter: str  # the title above it, or its own at the top level
    anchor: str
    text: str


def sections(page: str) -> Iterator[Section]:
    """With the anchors that GitHub gives them."""
    prose = re.sub(r"(?s)```.*?```", "", page)
    seen: Counter[str] = Counter()
    chapter = ""
    for marks, title, text in re.findall(r"(?ms)^(#+) ([^\n]+)\n(.*?)(?=^#+ |\Z)", prose):
        chapter = title if len(marks) <= 2 else chapter
        slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        yield Section(title, chapter, f"{slug}-{seen[slug]}" if seen[slug] else slug, text)
        seen[slug] += 1


def links(page: str, ops: Sequence[str]) -> dict[str, list[str]]:
    """For each operator, Markdown links to the sections that name it or a group that it is in."""
    found = list(sections(page))
    titles = Counter(section.title for section in found)
    groups = {
        word: re.findall(r"`(.+?)`", members)
        for section in found
        if section.title == _GLOSSARY
        for word, members in re.findall(r"(?m)^\| (.+?) \| (`.+) \|$", section.text)
    }
    faults = {f"Faults of {runtime}": listed for runtime, (_, listed) in KNOWN_FAULTS.items()}
    result: dict[str, list[str]] = {op: [] for op in ops}
    for section in found:
        if section.title in faults:
            patterns = [str(op) for fault in faults[section.title] for op in fault.ops]
        else:
            patterns = [] if section.title == _GLOSSARY else _named(section.text, groups)
        # A family has a section in several chapters, and then the chapter says more.
        label = section.title if titles[section.title] == 1 else section.chapter
        for op in ops:
            if any(fnmatchcase(op, pattern) for pattern in patterns):
                result[op].append(f"[{label}](oddities.md#{section.anchor})")
    return result


def _named(text: str, groups: dict[str, list[str]]) -> list[str]:
    """The words that could be operators' names or patterns such as `Signal*`, and the groups' members."""
    text = " ".join(text.split())
    words = {word.rstrip(".") for word in re.findall(r"[A-Za-z][\w.]+\*?", text)}
    used = [members for word, members in groups.items() if re.search(rf"(?i)\b{word}\b", text)]
    return [*words, *(member for members in used for member in members)]
