// What only the browser can do. Streamlit runs this again on every page.
if (!window.infercalcReady) {
  window.infercalcReady = true;

  // The second click of a double click would land on whatever button has moved under the pointer.
  window.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest(".stButton, .stFormSubmitButton, .stDownloadButton")) {
      event.preventDefault();
      event.stopPropagation();
    }
  }, true);

  // Streamlit changes the path and the query in separate entries of the history, so Back would
  // stop at a page that the visitor never saw. Give each of the visitor's actions one entry.
  const push = history.pushState.bind(history);
  // The fields may be drawn, and typed in, just before this script runs.
  let hasActed = navigator.userActivation?.isActive ?? false;
  for (const action of ["click", "keydown", "input", "change", "drop"]) {
    window.addEventListener(action, () => { hasActed = true; }, true);
  }
  window.addEventListener("popstate", () => { hasActed = false; });
  history.pushState = (...entry) => {
    if (hasActed) push(...entry); else history.replaceState(...entry);
    hasActed = false;
  };
}
