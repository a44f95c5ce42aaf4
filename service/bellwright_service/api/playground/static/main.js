// Connects the form to the result. A source is a mode of the form: it has a draft, and builds a request from it.
import { customSource } from "./custom-source.js";
import { buildDataFile } from "./data-download.js";
import { getElement, createElement, setText } from "./dom.js";
import { InputError, clearErrors, showError } from "./errors.js";
import { listExamples } from "./examples.js";
import { readTexts } from "./fields.js";
import { formulaSource } from "./formula-source.js";
import { buildImage } from "./image-download.js";
import { parseOptions, showOptionSummary, showOptions } from "./options.js";
import { getPosition } from "./player.js";
import { presetSource } from "./preset-source.js";
import { formatCurlCommand, inspectRequest, isSameRequest, snapshotRequest } from "./request.js";
import { showResults } from "./result.js";
import { fetchRun, getFrame } from "./run.js";
import { loadState } from "./session.js";

const SOURCES = { preset: presetSource, formulas: formulaSource, custom: customSource };
const COPY_FEEDBACK_MS = 2000;

const form = getElement("form");
const state = loadState("page", { mode: "preset", hasOpenedEditor: false });
let runs = [];
// Set while a solve is in progress.
let abortController = null;
let hasFailed = false;

const getSource = () => SOURCES[state.mode];
const getApiKey = () => getElement("key").value.trim();
const listSelections = () => runs.map((run) => ({ run, frame: getFrame(run.chart, getPosition()) }));

/** Returns one request per selected algorithm. Throws an InputError if the form is invalid. */
const buildRequests = () => parseOptions(getSource().getDraft().options).map(getSource().buildRequest);

/** Returns whether the displayed result is that of the form's present content. */
function isResultCurrent() {
  try {
    const requests = buildRequests();
    return requests.length === runs.length && runs.every((run, index) => isSameRequest(run.request, requests[index]));
  } catch {
    return false;
  }
}

async function solveModel() {
  abortController?.abort();
  abortController = new AbortController();
  const { signal } = abortController;
  clearErrors();
  showStatus();
  let requests = [];
  try {
    requests = buildRequests();
    const defaults = getSource().getDefaults();
    const fetchRequest = async (request) => fetchRun(await snapshotRequest(request), defaults, getApiKey(), signal);
    const newRuns = await Promise.all(requests.map(fetchRequest));
    signal.throwIfAborted();
    runs = newRuns;
    getElement("downloads").hidden = false;
    getElement("all-stages-field").hidden = !runs[0].include.includes("stages");
    await showResults(runs.map(({ chart }) => chart), showCurlCommand);
    hasFailed = false;
  } catch (error) {
    if (signal.aborted) return false;
    hasFailed = true;
    reportError(error, requests[0]);
  }
  if (signal.aborted) return false;
  abortController = null;
  showStatus();
  return !hasFailed;
}

function describeStatus() {
  if (abortController) return ["busy", "Solving…"];
  if (hasFailed) return ["failed", runs.length ? "Not solved. This is the previous result." : "Not solved."];
  if (!runs.length) return ["empty", "Press Solve to see the result."];
  return isResultCurrent() ? ["solved", "Solved."] : ["stale", "Out of date: the form has changed. Press Solve."];
}

function showStatus() {
  const [name, text] = describeStatus();
  setText(getElement("status"), text);
  getElement("result").dataset.state = name;
}

function reportError(error, request = null) {
  if (error.status === 401) {
    getElement("key-field").hidden = false;
    const message = getApiKey() ? "The server does not know this key." : "Enter your key, then solve.";
    showError(new InputError(message, "key"));
  } else if (error instanceof InputError) {
    error.field ??= error.status === 400 ? "model" : "";
    const fields = request && error.position && inspectRequest(request);
    showError(error, error.field.match(/[^.[\]]+/g)?.reduce((value, key) => value?.[key], fields));
  } else {
    showError(new InputError(`The request failed: ${error.message}`));
  }
}

/** Updates all that is derived from the form. */
function refreshPage() {
  showOptionSummary(getSource().getDraft().options);
  getElement("options").disabled = false;
  getSource().refresh?.();
  showStatus();
  showCurlCommand();
}

/** Shows the current source's draft after it was replaced. A solve of the previous draft is cancelled. */
function showModel(shouldSolve) {
  abortController?.abort();
  abortController = null;
  hasFailed = false;
  clearErrors();
  showOptions(getSource().getDraft().options, getSource().getDefaults());
  refreshPage();
  if (shouldSolve) solveModel();
}

function setMode(mode, shouldSolve) {
  state.mode = mode;
  state.hasOpenedEditor ||= mode === "formulas";
  form.elements.source.value = mode;
  document.body.dataset.mode = mode;
  for (const name of Object.keys(SOURCES)) getElement(`${name}-part`).hidden = name !== mode;
  getElement("undo").hidden = true;
  showModel(shouldSolve);
}

function editAsFormulas() {
  try {
    formulaSource.importExample(getSource().exportFormulas(), getSource().getDraft().options);
    setMode("formulas", true);
    getElement("example").focus();
  } catch (error) {
    error.field ??= "model";
    reportError(error);
  }
}

async function solveFile(file) {
  await customSource.setFile(file, getElement("discount").value);
  // Otherwise choosing the same file again would fire no event.
  getElement("file").value = "";
  setMode("custom", true);
}

/** If the result is current, the command's response also holds its Q-values and the displayed sweep or stage. */
function buildCurlCommand() {
  const needsKey = !getElement("key-field").hidden;
  const selections = isResultCurrent() ? listSelections() : [];
  const commands = buildRequests().map((request, index) => {
    const { run, frame } = selections[index] ?? {};
    const extraQuery = run && { include: run.include, ...(frame.sweep !== null && { history: "full" }) };
    return formatCurlCommand(request, extraQuery, needsKey);
  });
  return commands.join("\n");
}

function showCurlCommand() {
  if (!getElement("curl-part").open) return;
  try {
    setText(getElement("curl"), buildCurlCommand());
  } catch (error) {
    setText(getElement("curl"), `# Correct the form first. ${error.message}`);
  }
}

async function copyCurlCommand() {
  const command = buildCurlCommand();
  getElement("curl-part").open = true;
  showCurlCommand();
  // The Clipboard API is unavailable over plain HTTP, except on localhost.
  let isCopied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
  if (!isCopied) {
    getElement("curl").scrollIntoView({ block: "nearest" });
    getSelection().selectAllChildren(getElement("curl"));
    isCopied = document.execCommand("copy");
  }
  getElement("copy").textContent = isCopied ? "Copied" : "Copy it from above";
  setTimeout(() => (getElement("copy").textContent = "Copy as curl"), COPY_FEEDBACK_MS);
}

async function downloadResult(format) {
  const selections = listSelections();
  const isImage = format === "png" || format === "svg";
  const hasAllStages = !isImage && !getElement("all-stages-field").hidden && getElement("all-stages").checked;
  const frame = selections.find((selection) => selection.frame.label !== "Answer")?.frame;
  const name = frame && !hasAllStages ? frame.label.split(",")[0].toLowerCase().replace(" ", "-") : "answer";
  const file = isImage
    ? await buildImage(selections, format)
    : await buildDataFile(selections, format, hasAllStages, getApiKey());
  const href = URL.createObjectURL(file);
  createElement("a", { href, download: `${name}.${format}` }).click();
  URL.revokeObjectURL(href);
}

function addListeners() {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const isSolved = await solveModel();
    // On a narrow screen the result is below the form.
    if (isSolved && getElement("result").offsetTop > form.offsetTop) getElement("result").scrollIntoView();
    form.querySelector("[aria-invalid]")?.focus();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  getElement("options").addEventListener("input", ({ currentTarget }) => {
    getSource().getDraft().options = readTexts(currentTarget);
  });
  form.addEventListener("input", refreshPage);
  for (const radio of form.elements.source) {
    // The editor's first example is solved unasked. Later its draft may be incomplete or large.
    radio.addEventListener("change", () => setMode(radio.value, radio.value === "formulas" && !state.hasOpenedEditor));
  }
  for (const id of ["edit-preset", "edit-text"]) getElement(id).addEventListener("click", editAsFormulas);
  getElement("algorithm").addEventListener("change", solveModel);
  getElement("file").addEventListener("change", ({ target }) => target.files.length && solveFile(target.files[0]));
  getElement("key").addEventListener("input", () => sessionStorage.setItem("key", getApiKey()));
  getElement("curl-part").addEventListener("toggle", showCurlCommand);
  getElement("copy").addEventListener("click", () => copyCurlCommand().catch(reportError));
  getElement("downloads").addEventListener("click", ({ target }) => {
    if (target.matches("button")) downloadResult(target.value).catch(reportError);
  });
  addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    solveFile(event.dataTransfer.files[0]);
  });
}

async function fetchJson(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path} returned ${response.status}. Reload the page.`);
  return response.json();
}

getElement("key").value = sessionStorage.getItem("key") ?? "";
getElement("key-field").hidden = !getApiKey();
try {
  const [presets, openApiDocument] = await Promise.all(["presets", "openapi.json"].map(fetchJson));
  presetSource.initialize(presets, showModel);
  formulaSource.initialize(listExamples(presets, openApiDocument), showModel);
  customSource.initialize(showModel);
  addListeners();
  setMode(state.mode, state.mode === "preset");
} catch (error) {
  reportError(error);
}
form.inert = false;
