// The options of a solve. Each model has its own, stored as the controls' text by name.
import { getElement } from "./dom.js";
import { InputError } from "./errors.js";
import { buildField, listControls, writeTexts } from "./fields.js";
import { formatValue, parseJson, parseList, parseValue } from "./values.js";

const ADVANCED_OPTIONS = {
  criterion: { enum: ["total", "average"], description: "Rewards summed, or per step." },
  objective: { enum: ["maximize", "minimize"], description: "Minimize takes rewards as costs." },
  horizon: { description: "A finite number of steps." },
  terminal_states: { description: "Where the process ends: comma-separated names, or infer." },
  tolerance: { description: "The largest error accepted." },
  update: { enum: ["synchronous", "in_place"], description: "In place is Gauss-Seidel." },
  theta: { description: "Sweep until no value changes this much." },
  max_iterations: { description: "The maximum number of iterations." },
  evaluation_sweeps: { description: "For modified policy iteration." },
};

getElement("more").append(...Object.entries(ADVANCED_OPTIONS).map(([name, schema]) => buildField(name, schema)));

/** Shows a model's options, with its `defaults` in the empty controls. */
export function showOptions(texts, defaults) {
  writeTexts(getElement("options"), texts);
  for (const name of ["discount", "horizon"]) getElement(name).placeholder = defaults[name] ?? "";
  for (const name of ["criterion", "objective"]) {
    getElement(name).options[0].text = defaults[name] ? `default (${defaults[name]})` : "default";
  }
}

/** Lists the advanced options that are set, so that none applies unseen while the section is collapsed. */
export function showOptionSummary(texts) {
  const names = Object.keys(ADVANCED_OPTIONS).filter((name) => texts[name]?.trim());
  const summary = names.map((name) => `${name.replaceAll("_", " ")} ${texts[name].trim()}`).join(", ");
  getElement("option-summary").textContent = summary && `: ${summary}`;
}

/** Returns the options of each request: two for a comparison of algorithms, and otherwise one. */
export function parseOptions({ algorithm = "", ...texts }) {
  const entries = Object.entries(texts).filter(([, text]) => text.trim());
  const options = Object.fromEntries(entries.map(([name, text]) => [name, parseOption(name, text.trim())]));
  return algorithm.split(" ").map((name) => ({ ...options, ...(name && { algorithm: name }) }));
}

function parseOption(name, text) {
  if (name === "select") return parseSelection(text);
  // The server splits this list, which is sent in the URL.
  return name === "terminal_states" ? text : parseValue(text, name);
}

/** Accepts JSON, or entries separated by semicolons: each "stock=3, level=0" or a comma-separated list of states. */
function parseSelection(text) {
  if (/^[{[]/.test(text)) {
    const value = parseJson(text);
    if (value === undefined) throw new InputError('This is not JSON. Write stock=3, or [{"stock": 3}].', "select");
    return Array.isArray(value) ? value : [value];
  }
  return text.split(";").flatMap((entry) => (entry.includes("=") ? [entry.trim()] : parseList(entry)));
}

/** Returns the text of each option that a control can hold, and the other options unchanged. */
export function formatOptions(options) {
  const texts = {};
  const otherOptions = { ...options };
  for (const control of listControls(getElement("options"))) {
    const { name } = control;
    if (options[name] === undefined || options[name] === null || name === "terminal_states") continue;
    const text = name === "select" ? formatSelection(options[name]) : formatValue(options[name]);
    if (control.options && ![...control.options].some(({ value }) => value === text)) continue;
    texts[name] = text;
    delete otherOptions[name];
  }
  return { texts, otherOptions };
}

function formatSelection(selection) {
  const entries = [selection].flat();
  const isText = entries.length && entries.every((entry) => typeof entry === "string" && /^\w+\s*=[^;]*$/.test(entry));
  return isText ? entries.join("; ") : formatValue(entries);
}
