// The "Your own model" mode: pasted text or a file. Choosing a file leaves the text unchanged.
import { getElement } from "./dom.js";
import { InputError } from "./errors.js";
import { JSON_TYPE, buildCustomRequest, detectType } from "./request.js";
import { loadState } from "./session.js";
import { parseJson } from "./values.js";

// Enough of a file to detect its format.
const PREFIX_BYTES = 65536;

const textArea = getElement("text");
const draft = loadState("custom", { text: textArea.defaultValue, options: {} });
// The chosen file, as {body, type}.
let upload = null;

function setUpload(newUpload) {
  upload = newUpload;
  getElement("upload").hidden = !upload;
  getElement("upload-name").textContent = upload?.body.name ?? "";
  getElement("edit-text").hidden = Boolean(upload) || !/"variables"\s*:/.test(draft.text);
  textArea.classList.toggle("unused", Boolean(upload));
  // An error in the model is shown at the control that supplied it.
  textArea.dataset.field = upload ? "text" : "model";
  getElement("file").dataset.field = upload ? "model" : "file";
}

function checkLineCount(text, type) {
  if (!text.trim()) throw new InputError("The model is empty. Paste JSON or CSV, or choose a file.", "model");
  if (type === "text/csv" && !/[\r\n]/.test(text.trim())) {
    const advice = "Give a header, such as state,action,next_state,probability,reward, then a row per transition.";
    throw new InputError(`The CSV has only one line. ${advice}`, "model");
  }
}

export const customSource = {
  getDraft: () => draft,
  getDefaults: () => ({}),

  buildRequest(options) {
    const { body, type, text } = upload ?? { body: draft.text, type: detectType(draft.text), text: draft.text };
    if (text !== null) checkLineCount(text, type);
    return buildCustomRequest(body, type, options);
  },

  exportFormulas() {
    const request = parseJson(draft.text);
    if (request === undefined) throw new InputError("This is not valid JSON. Press Solve for the position.", "model");
    return { name: "pasted", description: "", request };
  },

  /** A CSV or npz file has no options, so it takes `discount` unless this mode has one. */
  async setFile(file, discount) {
    const prefix = await file.slice(0, PREFIX_BYTES).text().catch(() => "");
    const type = detectType(prefix, file.name);
    setUpload({ body: file, type, text: prefix && file.size <= PREFIX_BYTES ? prefix : null });
    if (type !== JSON_TYPE) draft.options.discount ||= discount;
  },

  initialize(onModelChange) {
    textArea.value = draft.text;
    setUpload(null);
    textArea.addEventListener("input", () => {
      draft.text = textArea.value;
      setUpload(null);
    });
    getElement("remove-file").addEventListener("click", () => {
      setUpload(null);
      textArea.focus();
      onModelChange(false);
    });
  },
};
