"""A pasted shell command, cut into words. Nothing is run, and no real variable is looked up."""

import re
import shlex
from typing import NamedTuple

from infercalc_intake.errors import InputError

MAX_LENGTH = 20_000
_CONTINUATION = re.compile(r"[\\`^][ \t]*\r?\n|(?<=\s)\\(?= +-)")
_COMMENT = re.compile(r"(?m)(?:^|(?<=\s))#[^\n]*\n?|'[^']*'|\"(?:\\.|[^\"\\])*\"")
_ASSIGNMENT = re.compile(r"(?:--env=)?([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_SECRET = re.compile(r"KEY|SECRET|PASSWORD|TOKEN(?!S|IZER)", re.IGNORECASE)
_OPERATORS = ";&|<>\n"


class Script(NamedTuple):
    commands: list[list[str]]
    variables: dict[str, str]  # those that it sets, but for secrets


def split(text: str) -> Script:
    """A here-string stays with its command, as its last word."""
    if len(text) > MAX_LENGTH or "\0" in text:
        raise InputError(f"command: give one command, of at most {MAX_LENGTH:,} characters.")
    text = _COMMENT.sub(lambda found: "\n" if found[0][0] == "#" else found[0], text)
    text = re.sub(r"\n\s*(?=-)", " ", _CONTINUATION.sub(" ", text))
    lexer = shlex.shlex(
        re.sub(r"(?<=\s)\d(?=>)", "", text), posix=True, punctuation_chars=_OPERATORS
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r\xa0", True, ""
    try:
        words = list(lexer)
    except ValueError:
        raise InputError("command: a quotation mark is not closed. Paste all of it.") from None
    script = Script([[]], {})
    for word in words:
        if word and word != "<<<" and not word.strip(_OPERATORS):
            script.commands.append([])
            continue
        word = expanded(word, script.variables)
        if (assigned := _ASSIGNMENT.fullmatch(word)) and not _SECRET.search(assigned[1]):
            script.variables[assigned[1]] = assigned[2]
        script.commands[-1].append(word)
    return script


def expanded(word: str, variables: dict[str, str]) -> str:
    """A variable that the script does not set, and that has no default, stays as it is."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        return variables.get(
            name, found[3] if found[3] and not _SECRET.search(name) else f"${name}"
        )

    return _VARIABLE.sub(value, word)[:MAX_LENGTH]


def unset_variable(value: object) -> str | None:
    found = _VARIABLE.search(value) if isinstance(value, str) else None
    return found[0][:60] if found else None
