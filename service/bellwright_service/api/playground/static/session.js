// What the user has typed, kept in sessionStorage so that it survives a reload.
import { parseJson } from "./values.js";

// The version changes with the structure of a draft.
const STORAGE_KEY = "drafts-1";

/** Returns an object that is saved under `name` whenever the page is hidden. It starts as `defaults`. */
export function loadState(name, defaults) {
  const key = `${STORAGE_KEY}-${name}`;
  const state = { ...defaults, ...parseJson(sessionStorage.getItem(key), null) };
  const saveState = () => {
    try {
      sessionStorage.setItem(key, JSON.stringify(state));
    } catch {
      // The state exceeds the storage quota. An older one must not be restored in its place.
      sessionStorage.removeItem(key);
    }
  };
  addEventListener("pagehide", saveState);
  document.addEventListener("visibilitychange", saveState);
  return state;
}
