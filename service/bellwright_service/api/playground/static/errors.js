// Shows an error at the control whose `data-field` matches the error's `field`.
import { getElement, createElement } from "./dom.js";

// The characters shown on each side of the marked range of a formula.
const EXCERPT_CONTEXT_LENGTH = 60;

/** Invalid input, found by the page or the server. `position` is [start, end] in code points of a formula. */
export class InputError extends Error {
  constructor(message, field, details = {}) {
    super(message);
    Object.assign(this, { field }, details);
  }
}

export function clearErrors() {
  getElement("failure").hidden = true;
  getElement("field-error")?.remove();
  for (const control of document.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-errormessage");
    setDescribedByError(control, false);
  }
}

/** Few screen readers support aria-errormessage, so the error is also a description. */
function setDescribedByError(control, isDescribed) {
  const ids = (control.getAttribute("aria-describedby") ?? "").split(" ").filter((id) => id && id !== "field-error");
  control.setAttribute("aria-describedby", [...(isDescribed ? ["field-error"] : []), ...ids].join(" "));
}

/** Returns the visible control with the longest path that is a prefix of `path`; the last of several. */
function findControl(path) {
  const normalizedPath = `${path.replaceAll("[", ".")}.`;
  return [...document.querySelectorAll("[data-field]")]
    .filter((control) => !control.closest("[hidden]") && normalizedPath.startsWith(`${control.dataset.field}.`))
    .sort((first, second) => first.dataset.field.length - second.dataset.field.length)
    .at(-1);
}

/** Shows `error` at its control, or above the buttons if it has none. `formula` is the text that `position` indexes. */
export function showError({ message, field, position }, formula) {
  clearErrors();
  const control = findControl(field ?? "");
  if (!control) {
    Object.assign(getElement("failure"), { textContent: message, hidden: false }).scrollIntoView({ block: "nearest" });
    return;
  }
  const prefix = `${control.dataset.field}: `;
  const text = message.startsWith(prefix) ? message.slice(prefix.length) : message;
  const alert = createElement("p", { id: "field-error", className: "error", role: "alert" }, text);
  if (position && typeof formula === "string") {
    const range = position.map((index) => [...formula].slice(0, index).join("").length);
    alert.prepend(buildExcerpt(formula, range));
    selectRange(control, formula, range);
  }
  (control.closest(".row") ?? control).after(alert);
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-errormessage", alert.id);
  setDescribedByError(control, true);
  control.closest("details")?.setAttribute("open", "");
  alert.scrollIntoView({ block: "nearest" });
}

/** A selection is visible only while its control has the focus, so the message repeats the range. */
function buildExcerpt(formula, [start, end]) {
  const excerptStart = Math.max(0, start - EXCERPT_CONTEXT_LENGTH);
  const excerptEnd = end + EXCERPT_CONTEXT_LENGTH;
  return createElement(
    "code",
    {},
    (excerptStart ? "…" : "") + formula.slice(excerptStart, start),
    createElement("mark", {}, formula.slice(start, end) || " "),
    formula.slice(end, excerptEnd) + (excerptEnd < formula.length ? "…" : ""),
  );
}

/** Selects the range if the control holds `formula` exactly once, alone or in JSON. */
function selectRange(control, formula, [start, end]) {
  const offset = control.value?.indexOf(formula) ?? -1;
  if (offset >= 0 && offset === control.value.lastIndexOf(formula)) {
    control.setSelectionRange?.(offset + start, offset + end);
  }
}
