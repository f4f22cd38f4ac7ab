"""Words and figures on the page.

Everything here is escaped and sent as HTML, because Streamlit's own text elements would read a
model's name, an error or a price as Markdown and LaTeX.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any, Literal, NamedTuple

import streamlit as st

from infercalc.dashboard.labels import in_page_words
from infercalc.words.working import Step
from infercalc_intake.errors import InputError

Tone = Literal["good", "bad", "warning", "info"]

_SWITCHES = ("all_plans", "replay", "random_weights")  # flags that take no value


class Card(NamedTuple):
    """A headline number. It opens to `meaning` and to the `steps` that lead to it."""

    label: str
    value: str
    detail: str
    meaning: str
    steps: Sequence[Step] = ()


class Part(NamedTuple):
    """A stretch of a stacked bar, in any unit."""

    label: str
    amount: float
    shown: str
    colour: str


def _tag(name: str, style: str, words: str) -> str:
    return f'<{name} class="{style}">{escape(words)}</{name}>'


def answer(sentence: str, tone: Tone = "good", rest: str = "") -> None:
    """The `rest` goes under the sentence, in smaller type."""
    under = f" {_tag('span', 'ic-rest', in_page_words(rest))}" if rest else ""
    st.html(f'<p class="ic-answer ic-{tone}">{escape(in_page_words(sentence))}{under}</p>')


def heading(title: str, explanation: str = "") -> None:
    st.html(_tag("h3", "ic-heading", title) + _tag("p", "ic-note", explanation) * bool(explanation))


def note(words: str) -> None:
    st.html(_tag("p", "ic-note", words))


def notice(words: str, tone: Tone = "info") -> None:
    notices([words], tone)


def notices(lines: Iterable[str], tone: Tone = "warning") -> None:
    if body := "".join(_tag("p", "", in_page_words(line)) for line in lines):
        role = "alert" if tone == "bad" else "status"
        st.html(f'<div class="ic-notice ic-{tone}" role="{role}">{body}</div>')


def facts(by_title: Mapping[str, str]) -> None:
    """A paragraph for each, which begins with its title."""
    lines = (
        f"<p>{_tag('b', '', f'{k}.')} {escape(in_page_words(v))}</p>" for k, v in by_title.items()
    )
    if body := "".join(lines):
        st.html(f'<div class="ic-facts">{body}</div>')


@contextmanager
def reporting() -> Iterator[None]:
    """Show bad input as a message, in place of the rest of the block."""
    try:
        yield
    except InputError as error:
        notice(str(error), "bad")


def cards(headlines: Iterable[Card]) -> None:
    st.html(f'<div class="ic-cards">{"".join(map(_card, headlines))}</div>')


def _card(card: Card) -> str:
    face = "".join(_tag("span", f"ic-{part}", getattr(card, part)) for part in Card._fields[:3])
    steps = "".join(
        _tag("dt", "", f"{step.name} = {step.formula}")
        + _tag("dd", "", f"= {step.numbers} = {step.result}")
        for step in card.steps
    )
    working = f'<div class="ic-working">{_tag("p", "", card.meaning)}<dl>{steps}</dl></div>'
    return f'<details class="ic-card" name="card"><summary>{face}</summary>{working}</details>'


def stacked_bar(parts: Sequence[Part], limit: tuple[float, str] | None = None) -> None:
    """Parts in proportion, with their legend. `limit` draws a line at an amount, and names it."""
    parts = [part for part in parts if part.amount > 0]
    whole = sum(part.amount for part in parts)
    stretches = "".join(
        f'<span style="width:{part.amount / whole:.2%};background:{part.colour}"></span>'
        for part in parts
    )
    legend = "".join(
        f'<span><i style="background:{part.colour}"></i>{escape(part.label)} '
        f"{_tag('b', '', part.shown)}</span>"
        for part in parts
    )
    if limit:
        stretches += f'<em style="left:{limit[0] / whole:.2%}"></em>'
        legend += f"<span><em></em>{escape(limit[1])}</span>"
    st.html(f'<div class="ic-bar">{stretches}</div><div class="ic-legend">{legend}</div>')


def shell_line(words: Sequence[str], flags: Mapping[str, Any]) -> str:
    """`infercalc WORDS --flag value...`, quoted for a POSIX shell."""
    pairs = [_flag(name, str(value)) for name, value in flags.items()]
    return shlex.join(["infercalc", *words, *(word for pair in pairs for word in pair)])


def _flag(name: str, value: str) -> tuple[str, ...]:
    flag = f"--{name.replace('_', '-')}"
    if name in _SWITCHES:
        is_on = value.casefold() in ("true", "yes", "1")
        return (flag,) if is_on else ("--no-replay",) * (name == "replay")
    return flag, value


def code(line: str) -> None:
    st.code(line, language=None, wrap_lines=True)


def command(words: Sequence[str], flags: Mapping[str, Any]) -> None:
    heading("The same from the command line")
    code(shell_line(words, flags))
