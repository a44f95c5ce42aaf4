// Converts between the text of a control and the JSON value of a request.
import { InputError } from "./errors.js";

const NUMBER_PATTERN = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const NUMBER_WITH_COMMA_PATTERN = /^[+-]?\d*(,\d+)+(\.\d+)?$/;
// A quoted name, which may contain commas, or the text up to the next comma.
const LIST_ITEM_PATTERN = /\s*(?:"(?:[^"\\]|\\.)*"|'[^']*')\s*(?=,|$)|[^,]+/g;
// A longer object is split over lines.
const MAX_JSON_LINE_LENGTH = 72;

export const isObject = (value) => value instanceof Object && !Array.isArray(value);

export function parseJson(text, fallback) {
  try {
    return JSON.parse(text);
  } catch {
    return fallback;
  }
}

/** Text that is neither a number nor JSON is returned as is, for the server to validate. */
export function parseValue(rawText, path) {
  const text = rawText.trim();
  if (NUMBER_WITH_COMMA_PATTERN.test(text)) {
    throw new InputError(`'${text}' has a comma. Use a decimal point and no separators, as in 0.9 or 1000.`, path);
  }
  if (NUMBER_PATTERN.test(text)) return Number.isFinite(Number(text)) ? Number(text) : text;
  return parseJson(text, text);
}

/** The inverse of `parseValue`. */
export function formatValue(value) {
  return typeof value === "string" && parseJson(value, value) === value ? value : formatInlineJson(value);
}

/** Returns a number only if JSON would spell it as typed, so that an error's position applies to the text. */
export function parseFormula(rawText) {
  const text = rawText.trim();
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}

/** Parses comma-separated numbers and names. Brackets around the list and quotes around a name are optional. */
export function parseList(text) {
  const items = text.trim().replace(/^\[(.*)\]$/s, "$1").match(LIST_ITEM_PATTERN) ?? [];
  return items
    .map((item) => item.trim())
    .filter(Boolean)
    .map((item) => (/^'.*'$/s.test(item) ? item.slice(1, -1) : parseValue(item)));
}

/** The inverse of `parseList`. */
export function formatList(values) {
  const isBareName = (value) => typeof value === "string" && /^[a-z_]\w*$/i.test(value);
  return values.map((value) => (isBareName(value) ? formatValue(value) : JSON.stringify(value))).join(", ");
}

function formatMembers(object, formatMember) {
  return Object.entries(object).map(([name, value]) => `${JSON.stringify(name)}: ${formatMember(value)}`);
}

function formatInlineJson(value) {
  if (Array.isArray(value)) return `[${value.map(formatInlineJson).join(", ")}]`;
  return isObject(value) ? `{${formatMembers(value, formatInlineJson).join(", ")}}` : JSON.stringify(value);
}

/** Formats JSON as it is written by hand: short objects and all lists stay on one line. */
export function formatJson(value, indent = "") {
  const line = formatInlineJson(value);
  if (!isObject(value) || indent.length + line.length <= MAX_JSON_LINE_LENGTH) return line;
  const members = formatMembers(value, (member) => formatJson(member, `${indent}  `));
  return `{\n${members.map((member) => `${indent}  ${member}`).join(",\n")}\n${indent}}`;
}
