"""What one visitor has brought. None of it is seen by another, or outlives the session."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

from calc.model.load import load_model, load_upload
from calc.model.model import Model
from calc.prepared import Context
from calc.profile import Profile
from calc.traffic.trace import Trace
from hardware.catalog import Catalog, load_catalog, shipped_catalog
from infercalc.api.context import make_context
from infercalc.dashboard import state
from infercalc.dashboard.access import is_trusted
from infercalc.dashboard.text import Tone
from measure.measurement import Measurement

Answer = TypeVar("Answer")

PROFILE_FILE, CATALOG_FILE = "profile.json", "catalog.json"


@dataclass
class Visitor:
    trusted: bool
    models: dict[str, Model] = field(default_factory=dict)  # uploaded, by file name
    additions: list[Any] = field(default_factory=list)  # files and records laid over the catalog
    measurements: dict[str, Measurement] = field(default_factory=dict)  # not in the store
    profile: Profile | None = None
    calibration: tuple[list[str], dict[str, Any]] | None = None  # with the ids of its rows
    trace: tuple[str, Trace] | None = None  # with its file's name
    workloads: dict[str, dict[str, Any]] = field(default_factory=dict)  # of one bill
    messages: list[tuple[str, Tone]] = field(default_factory=list)  # shown once, on the next run
    _extended: tuple[Catalog, int, Catalog] | None = None
    _answers: dict[str, tuple[object, Any]] = field(default_factory=dict)

    def context(self) -> Context:
        return make_context(self.profile, self.catalog(), self.find_model)

    def find_model(self, spec: str) -> Model:
        return self.models.get(spec) or load_model(spec, local=self.trusted)

    def base_catalog(self) -> Catalog:
        return load_catalog() if self.trusted else shipped_catalog()

    def catalog(self) -> Catalog:
        base = catalog = self.base_catalog()
        if self._extended and self._extended[:2] == (base, len(self.additions)):
            return self._extended[2]
        for addition in self.additions:
            catalog = catalog.extended(addition)
        self._extended = base, len(self.additions), catalog
        return catalog

    def forget_additions(self) -> None:
        self.additions, self._extended = [], None

    def add_model(self, name: str, content: bytes) -> None:
        self.models[name] = load_upload(content, name)
        state.update({"model": name})

    def remembered(self, name: str, asked: object, answer: Callable[[], Answer]) -> Answer:
        """The last answer of this name, if the same was asked of the same catalog and profile."""
        key = asked, self.catalog(), self.profile
        if name not in self._answers or self._answers[name][0] != key:
            self._answers[name] = key, answer()
        found: Answer = self._answers[name][1]
        return found

    def tell(self, words: str, tone: Tone = "good") -> None:
        self.messages.append((words, tone))

    def flags(self) -> dict[str, str]:
        """What a command needs to match the page, named as the sidebar downloads it."""
        files = {
            "profile": self.profile and PROFILE_FILE,
            "catalog": self.additions and CATALOG_FILE,
        }
        return {flag: name for flag, name in files.items() if isinstance(name, str)}


def visitor() -> Visitor:
    if "visitor" not in st.session_state:
        trusted = is_trusted(st.get_option("server.address"), dict(st.context.headers))
        st.session_state["visitor"] = Visitor(trusted)
    found: Visitor = st.session_state["visitor"]
    return found
