// The "Formulas" mode: a draft per example, edited in fields or as the request's JSON.
import { getElement } from "./dom.js";
import { buildModel, convertToDraft, createEmptyDraft } from "./draft.js";
import { showDraft } from "./editor.js";
import { InputError, clearErrors } from "./errors.js";
import { parseOptions } from "./options.js";
import { buildJsonRequest } from "./request.js";
import { loadState } from "./session.js";
import { formatJson } from "./values.js";

const EMPTY_EXAMPLE = { name: "empty", label: "an empty model", description: "", request: null };
const INITIAL_EXAMPLE_NAME = "factored";

const jsonArea = getElement("json");
// `copies` are examples imported from the other modes. A draft's `invalidJson` is JSON that its fields do not reflect.
const state = loadState("formulas", { name: INITIAL_EXAMPLE_NAME, drafts: {}, copies: [] });
let examples = [];
let onModelChange = () => {};
// The drafts before each removal or reset, as {draft, label}, until the next edit.
let undoStack = [];

const listAllExamples = () => [...examples, ...state.copies, EMPTY_EXAMPLE];
const getExample = () => listAllExamples().find(({ name }) => name === state.name);
const createDraft = ({ request }) => (request ? convertToDraft(request) : createEmptyDraft());
const getDraft = () => (state.drafts[state.name] ??= createDraft(getExample()));

function selectExample(name) {
  state.name = name;
  undoStack = [];
  getElement("example").replaceChildren(...listAllExamples().map((example) => new Option(example.label, example.name)));
  getElement("example").value = name;
  getElement("example-description").textContent = getExample().description.replaceAll("`", "");
  showDraft(getDraft(), applyChange);
}

function applyChange(change, undoLabel) {
  undoStack = undoLabel ? [...undoStack, { draft: structuredClone(getDraft()), label: undoLabel }] : [];
  change();
  onModelChange(false);
}

function replaceDraft(draft) {
  state.drafts[state.name] = draft;
  showDraft(draft, applyChange);
}

function readJson() {
  const previous = getDraft();
  try {
    const draft = convertToDraft(JSON.parse(jsonArea.value), previous);
    // The JSON omits `terminal_states`, which goes in the URL, and a comparison of algorithms, which is two requests.
    draft.options.terminal_states = previous.options.terminal_states ?? "";
    if (previous.options.algorithm?.includes(" ")) draft.options.algorithm ??= previous.options.algorithm;
    replaceDraft(draft);
  } catch (error) {
    previous.invalidJson = { text: jsonArea.value, message: error.message };
  }
  clearErrors();
  onModelChange(false);
}

function writeJson(draft) {
  try {
    const [options, comparedOptions] = parseOptions(draft.options);
    if (comparedOptions) delete options.algorithm;
    delete options.terminal_states;
    const text = draft.invalidJson?.text ?? formatJson({ ...draft.otherOptions, ...options, model: buildModel(draft) });
    Object.assign(jsonArea, { value: text, placeholder: "", readOnly: false });
  } catch (error) {
    Object.assign(jsonArea, { value: "", placeholder: `Correct the fields first. ${error.message}`, readOnly: true });
  }
}

export const formulaSource = {
  getDraft,
  getDefaults: () => ({}),

  buildRequest(options) {
    const draft = getDraft();
    if (draft.invalidJson) throw new InputError(draft.invalidJson.message, "json");
    return buildJsonRequest(buildModel(draft), { ...draft.otherOptions, ...options });
  },

  /** Updates all that is derived from the draft. */
  refresh() {
    const draft = getDraft();
    if (document.activeElement !== jsonArea) writeJson(draft);
    // An edit to a field would overwrite JSON that the fields do not reflect.
    getElement("editor").disabled = getElement("options").disabled = Boolean(draft.invalidJson);
    getElement("json-problem").hidden = !draft.invalidJson;
    getElement("json-message").textContent = draft.invalidJson?.message ?? "";
    if (draft.invalidJson) getElement("json-part").open = true;
    const otherKeys = Object.keys({ ...draft.otherKeys, ...draft.otherOptions });
    getElement("json-summary").textContent = otherKeys.length ? `, which also sets ${otherKeys.join(", ")}` : "";
    getElement("undo").hidden = !undoStack.length;
    getElement("undo").textContent = `Undo ${undoStack.at(-1)?.label ?? ""}`;
  },

  /** Opens a request as a new example, so that no draft is overwritten. `optionTexts` override its options. */
  importExample({ name, description, request }, optionTexts) {
    const draft = convertToDraft(request);
    Object.assign(draft.options, Object.fromEntries(Object.entries(optionTexts).filter(([, text]) => text?.trim())));
    const copyName = `${name}, copy ${state.copies.length + 1}`;
    state.copies.push({ name: copyName, label: copyName, description, request });
    state.drafts[copyName] = draft;
    selectExample(copyName);
  },

  initialize(loadedExamples, listener) {
    examples = loadedExamples;
    onModelChange = listener;
    selectExample((getExample() ?? listAllExamples()[0]).name);
    getElement("example").addEventListener("change", ({ target }) => {
      selectExample(target.value);
      onModelChange(getExample() !== EMPTY_EXAMPLE);
    });
    getElement("reset").addEventListener("click", () => {
      applyChange(() => replaceDraft(createDraft(getExample())), "the reset");
    });
    getElement("undo").addEventListener("click", () => {
      replaceDraft(undoStack.pop().draft);
      onModelChange(false);
      if (!undoStack.length) getElement("editor").querySelector("fieldset").focus({ preventScroll: true });
    });
    // Undoing after an edit would discard that edit.
    for (const id of ["editor", "options", "json"]) getElement(id).addEventListener("input", () => (undoStack = []));
    jsonArea.addEventListener("input", readJson);
    getElement("revert-json").addEventListener("click", () => {
      delete getDraft().invalidJson;
      writeJson(getDraft());
      jsonArea.focus();
      onModelChange(false);
    });
  },
};
