// The fields of a draft. Each control writes its text to the draft as it is typed.
import { getElement, createButton, createElement } from "./dom.js";
import { DOMAIN_KEYS, createRow } from "./draft.js";

// `noun` names a row. `part` names the row's one value, where it has one.
const SECTIONS = {
  parameters: { title: "Parameters", noun: "parameter", part: "value", hint: "Numbers, or lists such as [0.3, 1.2]." },
  variables: { title: "Variables", noun: "variable", hint: "The state. A size makes a vector." },
  decisions: { title: "Decisions", noun: "decision", hint: "The action." },
  random: {
    title: "Random draws",
    noun: "draw",
    part: "distribution",
    hint: "Such as poisson(4), binomial(n, p) or categorical([0.2, 0.8]).",
  },
  definitions: { title: "Definitions", noun: "definition", part: "formula", hint: "Named formulas, in any order." },
  events: { title: "Events", noun: "event", hint: "Each has a rate, and next values for the variables it changes." },
};
const DOMAIN_KINDS = { integers: "integers", list: "list", computed: "list formula", grid: "grid of reals" };
// The placeholder of each optional formula is its default.
const FORMULAS = {
  valid: "every combination is a state",
  feasible: "every decision is allowed",
  reward: "0",
  terminal: "no state ends the process",
  terminal_value: "0",
  final_value: "0, after the horizon",
};

let draft = null;
let onRestructure = () => {};
// These refresh the labels and the error paths that contain a row's name.
let nameListeners = [];

/** Shows the fields of `newDraft`. `listener(change, undoLabel)` must call `change`, which adds or removes fields. */
export function showDraft(newDraft, listener) {
  draft = newDraft;
  onRestructure = listener;
  renderFields();
}

function renderFields(focusId = null) {
  nameListeners = [];
  const rewardHint = `Per ${draft.hasEvents ? "unit of time" : "step"}. It is a cost if the objective is minimize.`;
  getElement("editor").replaceChildren(
    buildRowSection("parameters"),
    buildRowSection("variables"),
    buildRowSection("decisions"),
    buildSection("Restrictions", "Allowed states and decisions.", ...buildFormulaRows("valid", "feasible")),
    buildTimeSwitch(),
    ...(draft.hasEvents ? [] : [buildRowSection("random")]),
    buildRowSection("definitions"),
    draft.hasEvents ? buildRowSection("events") : buildNextSection(),
    buildSection("Reward", rewardHint, ...buildFormulaRows("reward")),
    buildSection("End", "Formulas of the variables.", ...buildFormulaRows("terminal", "terminal_value", "final_value")),
  );
  refreshNames();
  if (focusId) getElement(focusId).focus();
}

function restructure(change, focusId, undoLabel = null) {
  onRestructure(change, undoLabel);
  renderFields(focusId);
}

function refreshNames() {
  for (const listener of nameListeners) listener();
}

/** Returns a control for `owner[key]`. It wraps long text, but Enter submits the form as in a one-line input. */
function buildInput(owner, key, getLabel, getPath, placeholder = "") {
  const properties = { rows: 1, spellcheck: false, autocapitalize: "off", value: owner[key] ?? "", placeholder };
  const control = createElement("textarea", properties);
  control.addEventListener("input", () => (owner[key] = control.value));
  control.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    control.form.requestSubmit();
  });
  nameListeners.push(() => {
    control.ariaLabel = getLabel();
    control.dataset.field = getPath();
  });
  return control;
}

function buildLabel(getText, control, className) {
  const text = createElement("span");
  nameListeners.push(() => (text.textContent = getText()));
  return createElement("label", { className }, text, control);
}

const buildLabelledRow = (getText, control) =>
  createElement("div", { className: "row" }, buildLabel(getText, control, "inline"));

function buildSection(title, hint, ...children) {
  const legend = createElement("legend", {}, title, " ", createElement("small", {}, hint));
  return createElement("fieldset", { className: "section", tabIndex: -1 }, legend, ...children);
}

function buildFormulaRows(...keys) {
  return keys.map((key) =>
    buildLabelledRow(() => key, buildInput(draft, key, () => key, () => `model.${key}`, FORMULAS[key])),
  );
}

function buildTimeSwitch() {
  const choices = [["Discrete steps", false], ["Continuous time", true]].map(([text, hasEvents]) => {
    const id = hasEvents ? "time-continuous" : "time-discrete";
    const radio = createElement("input", { type: "radio", name: "time", id, checked: draft.hasEvents === hasEvents });
    radio.addEventListener("change", () => restructure(() => (draft.hasEvents = hasEvents), id));
    return createElement("label", {}, radio, text);
  });
  const legend = createElement("legend", { className: "visually-hidden" }, "Time");
  return createElement("fieldset", { className: "switch" }, legend, ...choices);
}

const getRowName = (section, row) => row.name.trim() || `${SECTIONS[section].noun} ${draft[section].indexOf(row) + 1}`;

function buildRowSection(section) {
  const { title, noun, hint } = SECTIONS[section];
  const addButton = createButton(`Add ${noun}`, () => {
    const row = createRow(section);
    restructure(() => draft[section].push(row), `name-${row.id}`);
  });
  addButton.id = `add-${section}`;
  const rows = draft[section].flatMap((row, index) => buildRows(section, row, index));
  const node = buildSection(title, hint, ...rows, addButton);
  node.dataset.field = `model.${section}`;
  return node;
}

/** Returns the lines of one entry of `section`. */
function buildRows(section, row, index) {
  const { noun, part } = SECTIONS[section];
  const getName = () => getRowName(section, row);
  const getPath = () => `model.${section}.${row.name.trim()}`;
  const buildPart = (key, placeholder) =>
    buildInput(row, key, () => `${getName()} ${key}`, () => `${getPath()}.${key}`, placeholder);

  const name = buildInput(row, "name", () => `Name of ${noun} ${index + 1}`, () => `name.${row.id}`, "name");
  Object.assign(name, { id: `name-${row.id}`, className: "name" }).addEventListener("input", refreshNames);
  const removeButton = createButton("×", () =>
    restructure(() => draft[section].splice(index, 1), `add-${section}`, `removing ${getName()}`),
  );
  nameListeners.push(() => (removeButton.ariaLabel = removeButton.title = `Remove ${getName()}`));
  const buildFirstRow = (...parts) => createElement("div", { className: "row" }, name, ...parts, removeButton);

  if (part) return [buildFirstRow(buildInput(row, "text", () => `${getName()} ${part}`, getPath, part))];
  const group = createElement("div", { className: "parts", tabIndex: -1 });
  nameListeners.push(() => (group.dataset.field = getPath()));
  const buildLabelledPart = (key, placeholder) => buildLabel(() => key, buildPart(key, placeholder), key);
  if (section === "events") {
    group.append(buildLabelledPart("rate"), buildLabelledPart("reward", "0"));
    return [buildFirstRow(group), ...buildNextRows(row.next, () => `${getName()} `, getPath, "unchanged")];
  }
  const keys = DOMAIN_KEYS[row.kind];
  group.append(buildKindSelect(row, getName), ...keys.map((key) => buildLabelledPart(key)), buildLabelledPart("size"));
  return [buildFirstRow(group)];
}

function buildKindSelect(row, getName) {
  const options = Object.entries(DOMAIN_KINDS).map(([kind, text]) => new Option(text, kind, false, kind === row.kind));
  const select = createElement("select", { id: `kind-${row.id}` }, ...options);
  select.addEventListener("change", () => restructure(() => (row.kind = select.value), select.id));
  nameListeners.push(() => (select.ariaLabel = `${getName()} domain`));
  return buildLabel(() => "domain", select, "kind");
}

function buildNextSection() {
  const rows = buildNextRows(draft.next, () => "", () => "model", "formula");
  const node = buildSection("Next state", "Each variable's value after the step.", ...rows);
  node.dataset.field = "model.next";
  return node;
}

function buildNextRows(texts, getLabelPrefix, getOwnerPath, placeholder) {
  return draft.variables.map((variable) => {
    const getText = () => `next ${getRowName("variables", variable)}`;
    const getPath = () => `${getOwnerPath()}.next.${variable.name.trim()}`;
    const control = buildInput(texts, variable.id, () => getLabelPrefix() + getText(), getPath, placeholder);
    return buildLabelledRow(getText, control);
  });
}
