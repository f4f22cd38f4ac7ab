"""Widgets that show and edit the state, and buttons and uploads whose errors become messages.

A widget keeps no value of its own. When the state changes by any other means, such as Back, the
widget is replaced by a new one that starts from the state. Numbers are typed as text, so that `8k`
and `1,024` mean what they do on the command line.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from infercalc.dashboard import link, state, text
from infercalc.dashboard.visitor import Binding, Choice, Message, Visitor, visitor
from infercalc.dashboard.workspace import file_name
from infercalc_calc.inputs.estimate import CompareInputs
from infercalc_calc.inputs.plan import PlanInputs, PlanOptions
from infercalc_intake.declarations import Declaration, Inputs, declarations
from infercalc_intake.errors import InputError, unknown
from infercalc_measure.decode.settings import Sweep

Options = Iterable[str] | Mapping[str, str]
"""The values to choose from, or the words to show for each."""

_GROUPS: dict[str, tuple[type[Inputs], ...]] = {
    "": (CompareInputs,),
    "plan": (PlanInputs, PlanOptions),
    "measure": (Sweep,),
    "only": (CompareInputs,),
}
"""Where the inputs are declared, by the prefix of their names in a link."""
_SERIALS = itertools.count()


def bound(
    name: str,
    value: Any,
    apply: Callable[[Any], object],
    face: object = None,
    read: Callable[[Any], Any] = lambda held: held,
) -> str:
    """The key of a widget that starts from `value`. A change of `face` also makes a new one."""
    guest = visitor()
    known = guest.bindings.get(name)
    if known and (known.value, known.face) == (value, face):
        known.apply = apply
    else:
        key = f"input-{name.replace('.', '-')}-{next(_SERIALS)}"
        known = guest.bindings[name] = Binding(key, value, face, read, apply)
    guest.drawn.add(name)
    return known.key


def take_edits(guest: Visitor) -> None:
    """Move what was typed and chosen into the state.

    This is no widget's callback, because Streamlit loses a callback whose run is interrupted.
    """
    for binding in list(guest.bindings.values()):
        if (held := st.session_state.get(binding.key)) is None:
            continue
        with guest.lock:
            if (value := binding.read(held)) != binding.value:
                binding.value = value
                state.act(guest, partial(binding.apply, value))


def declared(name: str) -> Declaration:
    page, _, field = name.rpartition(".")
    return declarations(*_GROUPS[page])[field]


def _default(name: str) -> object:
    page, _, field = name.rpartition(".")
    return next(
        each.model_fields[field].default for each in _GROUPS[page] if field in each.model_fields
    )


def _editing(name: str, value: Any, meaning: str | None, face: object = None) -> dict[str, Any]:
    return {
        "key": bound(name, value, lambda new: state.update({name: new}), face),
        "help": declared(name).help() if meaning is None else meaning or None,
    }


def _titled(options: Options, *chosen: str) -> dict[str, str]:
    """A value from a link stays on show even if it is no option, beside the message about it."""
    titles = dict(options) if isinstance(options, Mapping) else {each: each for each in options}
    return titles | {each: file_name(each) for each in chosen if each not in titles}


def entry(name: str, usual: object = None) -> None:
    """`usual`, or else the declared default, is shown while the field is empty."""
    value, shown = state.scenario().get(name, ""), _default(name) if usual is None else usual
    label = declared(name).heading
    st.text_input(label, value, placeholder=link.as_text(shown), **_editing(name, value, None))


def entries(*names: str, usual: Mapping[str, object] | None = None) -> None:
    """Two to a line."""
    pairs = (" ".join(names[start : start + 2]) for start in range(0, len(names), 2))
    lines(pairs, lambda name: entry(name, (usual or {}).get(name)))


def lines(layout: Iterable[str], field: Callable[[str], None]) -> None:
    """Each string of the `layout` names the fields of one line."""
    for names in map(str.split, layout):
        if len(names) == 1:
            field(names[0])
        elif names:
            for column, name in zip(st.columns(len(names), gap="xsmall"), names, strict=True):
                with column:
                    field(name)


def without(layout: Iterable[str], names: Collection[str]) -> list[str]:
    return [" ".join(each for each in line.split() if each not in names) for line in layout]


def names_in(layout: Iterable[str]) -> list[str]:
    return " ".join(layout).split()


def choice(
    name: str, options: Options, usual: str | None = None, meaning: str | None = None, **more: Any
) -> None:
    """`usual` names the option of giving no value, if there is one."""
    value, label = state.scenario().get(name, ""), declared(name).label
    titles = _titled(({} if usual is None else {"": usual}) | _titled(options), value)
    _select(label, titles, value, **_editing(name, value, meaning, titles[value]), **more)


def picker(
    label: str,
    titles: Mapping[str, str],
    value: str,
    action: Callable[[str], object],
    name: str,
    meaning: str | None = None,
    **more: Any,
) -> None:
    """A choice that has an action of its own."""
    titles = _titled(titles, value)
    key = bound(name, value, action, titles[value])
    _select(label, titles, value, key=key, help=meaning, **more)


def _select(label: str, titles: Mapping[str, str], value: str, **more: Any) -> None:
    place = list(titles).index(value)
    st.selectbox(label, titles, place, format_func=lambda each: titles.get(each, each), **more)


def several(name: str, options: Options, usual: str, **more: Any) -> None:
    values = state.listed(name)
    titles = _titled(options, *values)
    st.multiselect(
        declared(name).label,
        titles,
        values,
        format_func=lambda each: titles.get(each, each),
        placeholder=usual,
        **_editing(name, values, None),
        **more,
    )


def switch(name: str, label: str, options: Mapping[str, str], clears: Sequence[str] = ()) -> str:
    """A row of buttons, of which one is always down. A change `clears` other values."""
    usual = next(iter(options))
    if (value := state.scenario().get(name, usual)) not in options:
        text.notice(str(unknown(name, value, options)), "bad")
        value = usual
    toggle(label, options, value, lambda v: state.update({name: v} | dict.fromkeys(clears)), name)
    return value


def toggle(
    label: str, titles: Mapping[str, str], value: str, action: Callable[[str], object], name: str
) -> None:
    """A row of buttons that has an action of its own."""
    st.segmented_control(
        label,
        titles,
        default=value,
        required=True,
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        key=bound(name, value, action),
    )


def fold(title: str, *names: str) -> Any:
    """An expander for expert inputs. It says how many are set, so that none acts unseen."""
    count = len(state.pick(names))
    label = f"{title} :primary-badge[{count} set]" if count else title
    key, starts = f"fold-{title}", st.session_state.setdefault("folds", {})
    if starts.get(key, ("",))[0] != label:  # a new label is a new widget: start it as it stands
        starts[key] = label, st.session_state.get(key, False)
    return st.expander(label, expanded=starts[key][1], key=key, on_change="rerun")


def lazy_fold(title: str, names: Iterable[str], contents: Callable[[], None]) -> None:
    """A fold whose widgets exist only while it is open, since hidden ones slow every redraw."""
    folded = fold(title, *names)
    if folded.open:
        with folded:
            contents()


def guarded(action: Callable[[], object]) -> Callable[[], None]:
    """The action as a widget's callback, after any edit that came with the click."""
    guest = visitor()

    def run() -> None:
        take_edits(guest)
        state.act(guest, action)

    return run


def button(
    label: str, action: Callable[[], object] | None = None, target: object = None, **options: Any
) -> bool:
    """`target` is what the action is done to. A late click cannot reach the next one's button."""
    key = None if target is None else f"button-{label}-{hash(target)}"
    return st.button(label, key=key, on_click=guarded(action) if action else None, **options)


def upload(label: str, key: str, take: Callable[[str, bytes], object], meaning: str) -> None:
    """Hand a file's name and content to `take`, and empty the widget for the next."""
    guest = visitor()

    def taken(file: UploadedFile) -> None:
        try:
            take(file.name, file.getvalue())
        except InputError as error:
            keep = Choice("Go on without it", lambda: None)
            guest.messages.append(
                Message(f"{file.name} was not taken. {error}", "bad", (keep,), True)
            )

    with st.container(key=f"upload-{key}"):
        widget = bound(f"upload.{key}", None, taken, read=_if_present)
        st.file_uploader(label, key=widget, help=meaning)


def _if_present(file: object) -> UploadedFile | None:
    return file if isinstance(file, UploadedFile) else None
