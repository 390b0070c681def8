// Route changes: a guard can cancel one, and Back restores the scroll position.

/** Adds `values` to the current history entry. @param {object} values */
export const saveHistoryState = (values) =>
  history.replaceState({ ...history.state, ...values }, "");

/** @param {() => Promise<unknown>} renderPage */
export function startRouter(renderPage) {
  history.scrollRestoration = "manual";
  addEventListener("click", () => saveHistoryState({ scrollY }), { capture: true });
  addEventListener("hashchange", async ({ oldURL }) => {
    if (!dispatchEvent(new Event("beforenavigate", { cancelable: true }))) {
      history.pushState(null, "", oldURL);
      return;
    }
    const savedScrollY = history.state?.scrollY ?? 0;
    await renderPage();
    scrollTo(0, savedScrollY);
  });
  renderPage();
}
