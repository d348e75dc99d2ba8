// Hooks that fetch and change things, and keep what went wrong.

import { useEffect, useState } from "../vendor/hooks.js";

/** @param {unknown} error */
const explain = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Loads once, and again at intervals while the tab is seen. After a failure the last data stays,
 * beside the error. Give a component a `key` to start afresh.
 * @template T
 * @param {(previous?: T) => Promise<T>} load @param {number} [everyMs]
 * @returns {Loaded<T>}
 */
export function useLoad(load, everyMs) {
  const [state, setState] = useState(/** @type {{data?: T, error?: string}} */ ({}));
  const [round, setRound] = useState(0);
  const reload = () => setRound((round) => round + 1);
  useEffect(() => {
    const ended = new AbortController();
    const again = () => {
      if (ended.signal.aborted) return;
      if (!document.hidden) return reload();
      document.addEventListener("visibilitychange", reload, { signal: ended.signal });
    };
    load(state.data)
      .then(
        (data) => ({ data }),
        (error) => ({ data: state.data, error: explain(error) }),
      )
      .then((next) => {
        if (!ended.signal.aborted) setState(next);
        if (everyMs) setTimeout(again, everyMs);
      });
    return () => ended.abort();
  }, [round]);
  return { ...state, reload };
}

/** Runs one change at a time. */
export function useAction() {
  const [state, setState] = useState({ busy: false, error: "" });
  /** @param {() => Promise<unknown>} action */
  const run = async (action) => {
    if (state.busy) return;
    setState({ busy: true, error: "" });
    setState({ busy: false, error: await action().then(() => "", explain) });
  };
  return { ...state, run };
}

/**
 * A list that grows by a page at each `reload`.
 * @template T
 * @param {(after: Page<T>["next"]) => Promise<Page<T>>} loadPage
 * @returns {Loaded<Page<T>>}
 */
export function usePages(loadPage) {
  return useLoad(async (/** @type {Page<T> | undefined} */ before) => {
    if (before?.next === null) return before;
    const page = await loadPage(before?.next ?? null);
    return { items: [...(before?.items ?? []), ...page.items], next: page.next };
  });
}
