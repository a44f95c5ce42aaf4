// A request is {body, type, query}: text or a File, its content type, and the options that go in the URL.
import { InputError } from "./errors.js";
import { formatJson, parseJson } from "./values.js";

export const JSON_TYPE = "application/json";
// A larger file is sent from disk, rather than copied into memory.
const MAX_SNAPSHOT_BYTES = 256 * 2 ** 20;
// Parsing a longer body to inspect it would block the page noticeably.
const MAX_PARSED_LENGTH = 1e6;
// A longer body goes in a here-document: Linux limits one argument to 128 KiB, and a character takes up to 3 bytes.
const MAX_ARGUMENT_LENGTH = 30_000;

/** `terminal_states` goes in the URL, where the server reads a comma-separated list. */
export function buildJsonRequest(model, { terminal_states, ...options }) {
  const body = formatJson({ ...options, model });
  return { body, type: JSON_TYPE, query: terminal_states === undefined ? {} : { terminal_states } };
}

/** `body` is pasted text or a file, and is sent unmodified. */
export const buildCustomRequest = (body, type, options) => ({ body, type, query: options });

export function detectType(prefix, fileName = "") {
  if (/\.json$/i.test(fileName) || /^\s*[{[]/.test(prefix)) return JSON_TYPE;
  return /\.npz$/i.test(fileName) ? "application/x-npz" : "text/csv";
}

export function isSameRequest(first, second) {
  return first.body === second.body && JSON.stringify(first.query) === JSON.stringify(second.query);
}

/** Returns the request's JSON with the query's options, or only those if the body is large or not JSON text. */
export function inspectRequest({ body, type, query }) {
  const isParsed = type === JSON_TYPE && body.length <= MAX_PARSED_LENGTH;
  return { ...(isParsed && parseJson(body)), ...query };
}

/** Adds a copy of a file's content as `content`, so that later downloads do not depend on the file on disk. */
export async function snapshotRequest(request) {
  const file = request.body;
  if (!(file instanceof File)) return request;
  try {
    if (file.size <= MAX_SNAPSHOT_BYTES) return { ...request, content: new Blob([await file.arrayBuffer()]) };
    await file.slice(0, 1).arrayBuffer();
    return request;
  } catch {
    const reason = "has changed or moved since it was chosen, and a browser cannot read it again by itself";
    throw new InputError(`${file.name} ${reason}. Choose or drop it again.`, "model");
  }
}

function buildUrl(query) {
  const url = new URL("solve", document.baseURI);
  url.search = new URLSearchParams(
    Object.entries(query).map(([name, value]) => [name, value instanceof Object ? JSON.stringify(value) : value]),
  );
  return url.href;
}

/** Returns the response. For an error status, throws an InputError with the problem's members and `status`. */
export async function sendRequest({ body, content, type, query }, extraQuery, key, signal) {
  const invalidCharacter = key.match(/[^\x20-\x7e]/u);
  if (invalidCharacter) {
    throw new InputError(`The key contains ${invalidCharacter}, which is not ASCII. Paste it without quotes.`, "key");
  }
  const headers = { "Content-Type": type, ...(key && { Authorization: `Bearer ${key}` }) };
  const url = buildUrl({ ...query, ...extraQuery });
  const response = await fetch(url, { method: "POST", body: content ?? body, headers, signal });
  if (response.ok) return response;
  const { detail, field, position, limit } = await response.json().catch(() => ({}));
  const message = detail ?? `The server returned ${response.status} ${response.statusText}.`;
  throw new InputError(message, field, { status: response.status, position, limit });
}

const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function formatBodyArgument(body) {
  if (body instanceof File) return `--data-binary ${quoteForShell(`@${body.name}`)}`;
  if (body.length <= MAX_ARGUMENT_LENGTH) return `--data-raw ${quoteForShell(body)}`;
  let delimiter = "END_OF_MODEL";
  while (body.includes(delimiter)) delimiter += "_";
  return `--data-binary @- <<'${delimiter}'\n${body.replace(/\n$/, "")}\n${delimiter}`;
}

/** The command reads the API key from the environment, and does not contain it. */
export function formatCurlCommand({ body, type, query }, extraQuery, needsKey) {
  return [
    `curl ${quoteForShell(buildUrl({ ...query, ...extraQuery }))}`,
    needsKey && '-H "Authorization: Bearer $BELLWRIGHT_API_KEY"',
    type !== JSON_TYPE && `-H 'Content-Type: ${type}'`,
    formatBodyArgument(body),
  ].filter(Boolean).join(" \\\n  ");
}
