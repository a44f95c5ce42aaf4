// A draft is a factored model as the editor's text. Unlike a request, it may hold empty rows and repeated names.
import { InputError } from "./errors.js";
import { formatOptions } from "./options.js";
import { formatList, formatValue, isObject, parseFormula, parseList, parseValue } from "./values.js";

/** The keys of each kind of domain, besides `size`. */
export const DOMAIN_KEYS = {
  integers: ["min", "max"],
  list: ["values"],
  computed: ["values"],
  grid: ["min", "max", "count"],
};
const FORMULA_KEYS = ["valid", "feasible", "reward", "terminal", "terminal_value", "final_value"];
// `id` identifies a variable in `next`, so that renaming it keeps its formulas.
const NON_TEXT_KEYS = ["id", "kind"];

export function createRow(section) {
  const row = { id: Math.random().toString(36).slice(2), name: "" };
  if (section === "events") return { ...row, next: {} };
  return section === "variables" || section === "decisions" ? { ...row, kind: "integers" } : row;
}

export function createEmptyDraft() {
  return { ...convertToDraft({ model: {} }), variables: [createRow("variables")], decisions: [createRow("decisions")] };
}

/** Returns the request's `model`. Throws an InputError for a missing or repeated name. */
export function buildModel(draft) {
  const buildNext = (texts) =>
    Object.fromEntries(
      draft.variables
        .filter(({ id, name }) => name.trim() && texts[id]?.trim())
        .map(({ id, name }) => [name.trim(), parseFormula(texts[id])]),
    );
  const buildEvent = (row) => ({
    rate: parseFormula(row.rate ?? ""),
    next: buildNext(row.next),
    ...parseFormulas(row, ["reward"]),
  });
  const buildFormula = (row) => parseFormula(row.text ?? "");
  const buildSection = (section, buildValue) => {
    const entries = listEntries(draft[section], section, buildValue);
    return entries.length || section === "variables" ? { [section]: Object.fromEntries(entries) } : {};
  };
  return {
    ...buildSection("parameters", (row, path) => parseValue(row.text ?? "", path)),
    ...buildSection("variables", buildDomain),
    ...buildSection("decisions", buildDomain),
    ...parseFormulas(draft, ["valid", "feasible"]),
    ...(draft.hasEvents ? {} : buildSection("random", buildFormula)),
    ...buildSection("definitions", buildFormula),
    ...(draft.hasEvents
      ? { events: {}, ...buildSection("events", buildEvent) }
      : { next: buildNext(draft.next) }),
    ...parseFormulas(draft, ["reward", "terminal", "terminal_value", "final_value"]),
    ...draft.otherKeys,
  };
}

function parseFormulas(texts, keys) {
  return Object.fromEntries(keys.filter((key) => texts[key]?.trim()).map((key) => [key, parseFormula(texts[key])]));
}

function hasText(value) {
  if (!isObject(value)) return Boolean(value.trim());
  return Object.entries(value).some(([key, member]) => !NON_TEXT_KEYS.includes(key) && hasText(member));
}

function listEntries(rows, section, buildValue) {
  const names = new Set();
  return rows.filter(hasText).map((row) => {
    const name = row.name.trim();
    if (!name || names.has(name)) {
      const message = name ? `'${name}' is already in ${section}. Rename or remove one.` : "This row needs a name.";
      throw new InputError(message, `name.${row.id}`);
    }
    names.add(name);
    return [name, buildValue(row, `model.${section}.${name}`)];
  });
}

function buildDomain(row) {
  const size = parseFormulas(row, ["size"]);
  if (row.kind === "list") {
    const values = parseList(row.values ?? "");
    return "size" in size ? { values, ...size } : values;
  }
  // An empty key is sent as such: omitting `count` would turn a grid into integers.
  return { ...Object.fromEntries(DOMAIN_KEYS[row.kind].map((key) => [key, parseFormula(row[key] ?? "")])), ...size };
}

/**
 * Returns the draft of a request. Throws an InputError if the fields cannot represent it.
 * The fields of `previous` that its kind of time hides are kept, since its JSON omits them.
 */
export function convertToDraft(request, previous = null) {
  const { model, ...options } = requireObject(request, "The request");
  const { parameters, variables, decisions, random, definitions, next, events, ...rest } = requireObject(model, "model");
  const hasEvents = events !== undefined && events !== null;
  if (hasEvents && Object.keys({ ...random, ...next }).length) {
    throw new InputError("events take the place of random and next. Keep one or the other.");
  }
  const convertSection = (section, object, convertValue) =>
    Object.entries(requireObject(object ?? {}, section)).map(([name, value]) => {
      const { id } = previous?.[section].find((row) => row.name.trim() === name) ?? createRow(section);
      return { id, name, ...convertValue(value, `${section}.${name}`) };
    });
  const variableRows = convertSection("variables", variables, convertDomain);
  const convertFormula = (value, path) => ({ text: formatFormula(value, path) });
  const convertEvent = (event, path) => {
    const { next: eventNext, ...formulas } = requireObject(event, path);
    const texts = formatFormulas(formulas, ["rate", "reward"], path);
    return { ...texts, next: convertNext(eventNext, variableRows, `${path}.next`) };
  };
  const { texts, otherOptions } = formatOptions(options);
  const formulaEntries = FORMULA_KEYS.map((key) => [key, formatFormula(rest[key], key)]);
  return {
    parameters: convertSection("parameters", parameters, (value) => ({ text: formatValue(value) })),
    variables: variableRows,
    decisions: convertSection("decisions", decisions, convertDomain),
    definitions: convertSection("definitions", definitions, convertFormula),
    random: hasEvents && previous ? previous.random : convertSection("random", random, convertFormula),
    next: hasEvents && previous ? previous.next : convertNext(next, variableRows, "next"),
    events: !hasEvents && previous ? previous.events : convertSection("events", events, convertEvent),
    hasEvents,
    ...Object.fromEntries(formulaEntries),
    otherKeys: Object.fromEntries(Object.entries(rest).filter(([key]) => !FORMULA_KEYS.includes(key))),
    options: texts,
    otherOptions,
  };
}

function requireObject(value, path) {
  if (!isObject(value)) throw new InputError(`${path} must be a JSON object.`);
  return value;
}

function formatFormula(value, path) {
  if (isObject(value)) throw new InputError(`${path} must be a formula, not an object.`);
  if (Array.isArray(value)) return `[${value.map((item) => formatFormula(item, path)).join(", ")}]`;
  if (typeof value === "boolean") return value ? "True" : "False";
  return String(value ?? "");
}

function formatFormulas(object, keys, path) {
  const unknownKey = Object.keys(object).find((key) => !keys.includes(key));
  if (unknownKey !== undefined) throw new InputError(`${path} has the unexpected key '${unknownKey}'.`);
  return Object.fromEntries(keys.map((key) => [key, formatFormula(object[key], `${path}.${key}`)]));
}

function convertDomain(value, path) {
  const { values, ...domain } = Array.isArray(value) ? { values: value } : requireObject(value, path);
  if (values === undefined) {
    const kind = "count" in domain ? "grid" : "integers";
    return { kind, ...formatFormulas(domain, [...DOMAIN_KEYS[kind], "size"], path) };
  }
  if (!Array.isArray(values)) return { kind: "computed", ...formatFormulas(value, ["values", "size"], path) };
  return { kind: "list", values: formatList(values), ...formatFormulas(domain, ["size"], path) };
}

function convertNext(next, variableRows, path) {
  const entries = Object.entries(requireObject(next ?? {}, path)).map(([name, value]) => {
    const variable = variableRows.find((row) => row.name === name);
    if (!variable) throw new InputError(`${path} has the key '${name}', which is not in variables.`);
    return [variable.id, formatFormula(value, `${path}.${name}`)];
  });
  return Object.fromEntries(entries);
}
