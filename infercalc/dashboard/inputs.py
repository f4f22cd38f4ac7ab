"""Widgets that edit the scenario, and buttons and uploads whose errors become messages.

Numbers are typed as text, so that `8k` and `1,024` mean what they do on the command line.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import streamlit as st

from infercalc.dashboard import state, text
from infercalc.dashboard.visitor import visitor
from infercalc.glossary import INPUTS
from intake.errors import InputError, unknown

Options = Iterable[str] | Mapping[str, str]
"""The values to choose from, or the words to show for each."""


def _bound(name: str, value: Any, meaning: str | None) -> dict[str, Any]:
    """A widget's arguments. Its value is set only if it differs, which would cut off typing."""
    key = f"input-{name.replace('.', '-')}"
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {
        "key": key,
        "help": INPUTS.get(name.rpartition(".")[2]) if meaning is None else meaning or None,
        "on_change": lambda: state.update({name: st.session_state[key]}),
    }


def _titled(options: Options, *chosen: str) -> dict[str, str]:
    """A value from a link stays on show even if it is no option, beside the message about it."""
    titles = dict(options) if isinstance(options, Mapping) else {each: each for each in options}
    return titles | {each: each for each in chosen if each not in titles}


def entry(name: str, label: str, usual: Any = "", meaning: str | None = None) -> None:
    """`usual` is shown while the field is empty."""
    value = state.scenario().get(name, "")
    st.text_input(label, placeholder=state.as_text(usual), **_bound(name, value, meaning))


def choice(
    name: str,
    label: str,
    options: Options,
    usual: str | None = None,
    meaning: str | None = None,
    **more: Any,
) -> None:
    """`usual` names the option of giving no value, if there is one."""
    value = state.scenario().get(name, "")
    titles = _titled(options, *[value] * bool(value))
    titles = titles if usual is None else {"": usual, **titles}
    bound = _bound(name, value, meaning)
    st.selectbox(label, titles, format_func=lambda each: titles.get(each, each), **bound, **more)


def chosen(name: str) -> list[str]:
    """The values of a list."""
    parts = (part.strip() for part in state.scenario().get(name, "").split(","))
    return list(dict.fromkeys(filter(None, parts)))


def several(
    name: str, label: str, options: Options, usual: str, meaning: str | None = None, **more: Any
) -> None:
    values = chosen(name)
    titles, bound = _titled(options, *values), _bound(name, values, meaning)
    st.multiselect(
        label, titles, format_func=lambda v: titles.get(v, v), placeholder=usual, **bound, **more
    )


def switch(name: str, label: str, options: Mapping[str, str], clears: Sequence[str] = ()) -> str:
    """A row of buttons, of which one is always down. A change `clears` other values."""
    usual = next(iter(options))
    if (value := state.scenario().get(name, usual)) not in options:
        text.notice(str(unknown(name, value, options)), "bad")
        value = state.scenario()[name] = usual
    bound = _bound(name, value, "")
    store = bound.pop("on_change")

    def changed() -> None:
        store()
        state.update(dict.fromkeys(clears))

    st.segmented_control(
        label,
        options,
        format_func=options.__getitem__,
        label_visibility="collapsed",
        on_change=changed,
        **bound,
    )
    return value


def side_by_side(*fields: Sequence[Any]) -> None:
    """Entries in one row, each given by the arguments of `entry`."""
    for column, field in zip(st.columns(len(fields), gap="xsmall"), fields, strict=True):
        with column:
            entry(*field)


def fold(title: str, *names: str) -> Any:
    """An expander for expert inputs. It says how many are set, so that none acts unseen."""
    count = len(state.pick(names))
    label = f"{title} :primary-badge[{count} set]" if count else title
    key, starts = f"fold-{title}", st.session_state.setdefault("folds", {})
    if starts.get(key, ("",))[0] != label:  # a new label is a new widget: start it as it stands
        starts[key] = label, st.session_state.get(key, False)
    return st.expander(label, expanded=starts[key][1], key=key, on_change=state.touch)


def lazy_fold(title: str, names: Iterable[str], contents: Callable[[], None]) -> None:
    """A fold whose widgets exist only while it is open, since hidden ones slow every redraw."""
    folded = fold(title, *names)
    if folded.open:
        with folded:
            contents()


def guarded(action: Callable[[], object]) -> Callable[[], None]:
    """The action as a widget's callback."""

    def run() -> None:
        state.touch()
        try:
            action()
        except InputError as error:
            visitor().tell(str(error), "bad")

    return run


def picker(
    label: str,
    titles: Mapping[str, str],
    value: str,
    action: Callable[[str], object],
    key: str,
    meaning: str | None = None,
) -> None:
    """A choice that is no input itself, but sets others."""
    st.session_state[key] = value
    picked = guarded(lambda: action(st.session_state[key]))
    st.selectbox(
        label, titles, format_func=titles.__getitem__, key=key, on_change=picked, help=meaning
    )


def button(label: str, action: Callable[[], object] = lambda: None, **options: Any) -> bool:
    return st.button(label, on_click=guarded(action), **options)


def upload(label: str, key: str, take: Callable[[str, bytes], object], meaning: str) -> None:
    """Hand a file's name and content to `take`, and empty the widget for the next."""
    turn = st.session_state.setdefault(f"turn-{key}", 0)
    widget = f"upload-{key}-{turn}"

    def taken() -> None:
        if file := st.session_state[widget]:
            st.session_state[f"turn-{key}"] += 1
            take(file.name, file.getvalue())

    st.file_uploader(label, key=widget, on_change=guarded(taken), help=meaning)
