// Builds form controls from JSON Schema, and saves and restores their text.
import { createElement, formatHeading } from "./dom.js";
import { formatValue } from "./values.js";

/** Builds a labelled control for a schema property. `path` matches the `field` of the server's errors. */
export function buildField(path, schema) {
  const name = path.split(".").at(-1);
  const control = Object.assign(buildControl(schema), { id: path, name });
  control.dataset.field = path;
  const hint = createElement("small", { id: `${path}-hint` }, (schema.description ?? "").replaceAll("`", ""));
  control.setAttribute("aria-describedby", hint.id);
  const label = createElement("label", { htmlFor: path }, formatHeading(name));
  const isLong = schema.default instanceof Object;
  return createElement("div", { className: isLong ? "field wide" : "field" }, label, control, hint);
}

export const isMap = (schema) => Array.isArray(schema.default) && typeof schema.default[0] === "string";

function buildControl(schema) {
  const defaultValue = schema.default ?? "";
  const choices = [schema, ...(schema.anyOf ?? [])].find((variant) => variant.enum)?.enum;
  if (choices) {
    const options = choices.map((choice) => new Option(choice.replaceAll("_", " "), choice));
    return createElement("select", {}, new Option("default", ""), ...options);
  }
  if (schema.type === "boolean") return createElement("input", { type: "checkbox", checked: defaultValue });
  if (isMap(schema)) {
    const rows = defaultValue.length + 1;
    return createElement("textarea", { value: defaultValue.join("\n"), rows, spellcheck: false, wrap: "off" });
  }
  const value = formatValue(defaultValue);
  return createElement("input", { value, placeholder: value || "default", spellcheck: false });
}

export const listControls = (container) => [...container.querySelectorAll("[name][data-field]")];

/** Returns each control's text by name. That of a checkbox is "true" or "false". */
export function readTexts(container) {
  const readText = (control) => (control.type === "checkbox" ? String(control.checked) : control.value);
  return Object.fromEntries(listControls(container).map((control) => [control.name, readText(control)]));
}

/** The inverse of `readTexts`. A control that `texts` omits is emptied. */
export function writeTexts(container, texts) {
  for (const control of listControls(container)) {
    if (control.type === "checkbox") control.checked = texts[control.name] === "true";
    else control.value = texts[control.name] ?? "";
  }
}
