// The "Preset" mode. Each preset keeps its own parameters and options.
import { getElement } from "./dom.js";
import { InputError } from "./errors.js";
import { buildField, isMap, readTexts, writeTexts } from "./fields.js";
import { buildJsonRequest } from "./request.js";
import { loadState } from "./session.js";
import { parseValue } from "./values.js";

const state = loadState("preset", { name: "", drafts: {} });
let presets = [];

const getPreset = () => presets.find(({ name }) => name === state.name);
const getDraft = () => (state.drafts[state.name] ??= { options: {} });

function showPreset(name, algorithm) {
  state.name = name;
  getElement("preset").value = name;
  const { description, parameters, formulas } = getPreset();
  getElement("description").textContent = description.replaceAll("`", "");
  getElement("edit-preset").hidden = !formulas;
  const properties = Object.entries(parameters.properties);
  const fields = properties.map(([key, schema]) => buildField(`model.parameters.${key}`, schema));
  getElement("parameters").replaceChildren(...fields);
  if (getDraft().parameters) writeTexts(getElement("parameters"), getDraft().parameters);
  getDraft().options.algorithm = algorithm;
}

/** An empty parameter is omitted, since its placeholder shows the default. A map has no placeholder. */
function parseParameters() {
  const entries = Object.entries(readTexts(getElement("parameters"))).flatMap(([name, text]) => {
    const path = `model.parameters.${name}`;
    if (!isMap(getPreset().parameters.properties[name])) return text.trim() ? [[name, parseValue(text, path)]] : [];
    if (!text.trim()) throw new InputError(`The ${name} is empty. Enter at least one row, such as ..G`, path);
    return [[name, text.split("\n").filter((row) => row.trim())]];
  });
  return Object.fromEntries(entries);
}

export const presetSource = {
  getDraft,
  getDefaults: () => getPreset()?.defaults ?? {},
  buildRequest: (options) => buildJsonRequest({ preset: state.name, parameters: parseParameters() }, options),

  /** Returns the preset in the factored form, with the parameters that the form holds. */
  exportFormulas() {
    const { name, description, defaults, formulas } = getPreset();
    const model = { ...formulas, parameters: { ...formulas.parameters, ...parseParameters() } };
    return { name, description, request: { ...resolveDefaults(defaults, getDraft().options), model } };
  },

  initialize(loadedPresets, onModelChange) {
    presets = loadedPresets;
    getElement("preset").append(...presets.map(({ name }) => new Option(name)));
    // Value iteration is the initial algorithm, because its sweeps can be animated.
    showPreset((getPreset() ?? presets[0]).name, state.drafts[state.name]?.options.algorithm ?? "value_iteration");
    getElement("preset").addEventListener("change", ({ target }) => {
      showPreset(target.value, getDraft().options.algorithm);
      onModelChange(true);
    });
    getElement("parameters").addEventListener("input", ({ currentTarget }) => {
      getDraft().parameters = readTexts(currentTarget);
    });
  },
};

/** Drops the defaults that the server would not apply beside the options in `texts`. */
function resolveDefaults({ criterion, discount, horizon, ...defaults }, texts) {
  const impliesTotal = texts.horizon?.trim() || (texts.discount?.trim() && Number(texts.discount) < 1);
  const isAverage = (texts.criterion || (impliesTotal ? "total" : criterion)) === "average";
  const entries = Object.entries(isAverage ? { criterion: "average" } : { discount, horizon });
  return { ...defaults, ...Object.fromEntries(entries.filter(([, value]) => value !== undefined)) };
}
