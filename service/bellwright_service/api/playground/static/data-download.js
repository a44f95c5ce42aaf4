// The displayed runs, at the displayed frames, as one CSV or JSON file.
// A chart holds only a sample of a large result, so the request is solved again.
import { InputError } from "./errors.js";
import { sendRequest } from "./request.js";

// Parsing a larger response would block the page for seconds.
const MAX_PARSED_BYTES = 30 * 2 ** 20;
// Text that a spreadsheet would run as a formula, or convert to a date or another number. As in the API's CSV.
const NEEDS_ESCAPING_PATTERN = /^(\s*[=+\-@].*|[\t\r\n].*|\d[\d\s.,:/eE+%-]*)$/s;
const PLAIN_NUMBER_PATTERN = /^-?(0|[1-9]\d{0,14})(\.\d*[1-9])?$/;
const RESERVED_COLUMN_PATTERN = /^(algorithm|stage|sweep|state|value|gain|action|q_.*|status|error_bound)$/;

/** `selections` is [{run, frame}]. With `hasAllStages`, the frame is ignored. Returns a Blob. */
export async function buildDataFile(selections, format, hasAllStages, key) {
  if (selections.some(({ run }) => run.chart.usermeta.status === "time_limit")) {
    const advice = "Set Max iterations, or use the curl command.";
    throw new InputError(`This solve stopped at the time limit, so a download would hold other numbers. ${advice}`);
  }
  // `history` is repeated too, since it determines how sweeps are batched, and so the last digits.
  const fetchFile = async ({ request, include, history }, query) =>
    (await sendRequest(request, { include, history, ...query }, key)).blob();
  const [{ run, frame }] = selections;
  if (hasAllStages) return fetchFile(run, { format });
  if (selections.length === 1 && frame.isAnswer) {
    return fetchFile(run, { format, include: run.include.split(",").filter((part) => part !== "stages").join(",") });
  }
  const answers = await Promise.all(
    selections.map(async ({ run, frame }) => {
      const file = await fetchFile(run, { format: "json" });
      if (file.size > MAX_PARSED_BYTES) {
        const advice = "Name fewer states in Select, or download the answer of one algorithm.";
        throw new InputError(`This result is too large to extract a sweep, a stage or a comparison from. ${advice}`);
      }
      return extractFrame(JSON.parse(await file.text()), frame);
    }),
  );
  return new Blob([format === "csv" ? formatCsv(answers) : JSON.stringify(answers.length > 1 ? answers : answers[0])]);
}

/** A sweep has no status or error bound: those are the answer's. */
function extractFrame(answer, { isAnswer, label, stage }) {
  if (isAnswer) return answer;
  const { algorithm, states, actions, variables, status, error_bound } = answer;
  const labels = { algorithm, states, actions, variables };
  if (stage !== null) return { stage, status, error_bound, ...labels, ...answer.stages[stage] };
  return { ...labels, ...answer.history.find(({ sweep, phase }) => label === `Sweep ${sweep}, ${phase}`) };
}

/** Returns [name, getCell] pairs, named as in the API's CSV. `getCell` takes a state's index. */
function listColumns(answer, isComparison) {
  const listScalars = (...names) => names.filter((name) => name in answer).map((name) => [name, () => answer[name]]);
  const listComponents = ([name, column]) => {
    const vector = column.find(Array.isArray);
    if (!vector) return [[name, (index) => column[index]]];
    return vector.map((_, component) => [`${name}[${component}]`, (index) => column[index]?.[component]]);
  };
  const qActions = new Set((answer.q_values ?? []).flatMap((qValues) => Object.keys(qValues ?? {})));
  const listSpaceColumns = (key) =>
    Object.entries(answer[key] ?? {})
      .flatMap(listComponents)
      .map(([name, getCell]) => [RESERVED_COLUMN_PATTERN.test(name) ? `${key}.${name}` : name, getCell]);
  return [
    ...listScalars(...(isComparison ? ["algorithm"] : []), "stage", "sweep"),
    ["state", (index) => answer.states?.[index] ?? index],
    ...listSpaceColumns("variables"),
    ["value", (index) => answer.values[index]],
    ...(answer.gain ? [["gain", (index) => answer.gain[index]]] : []),
    ["action", (index) => answer.policy[index]],
    ...listSpaceColumns("decisions"),
    ...[...qActions].map((action) => [`q_${action}`, (index) => answer.q_values[index]?.[action]]),
    ...listScalars("status", "error_bound"),
  ];
}

function formatCell(value) {
  if (typeof value !== "string") return typeof value === "number" ? String(value) : "";
  const text = NEEDS_ESCAPING_PATTERN.test(value) && !PLAIN_NUMBER_PATTERN.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function formatCsv(answers) {
  const tables = answers.map((answer) => new Map(listColumns(answer, answers.length > 1)));
  const names = [...new Set(tables.flatMap((columns) => [...columns.keys()]))];
  const rows = answers.flatMap(({ values }, answerIndex) =>
    values.map((_, index) => names.map((name) => tables[answerIndex].get(name)?.(index))),
  );
  const text = [names, ...rows].map((cells) => `${cells.map(formatCell).join(",")}\n`).join("");
  // Excel needs a byte-order mark to read UTF-8.
  return /[^\0-\x7f]/.test(text) ? `\ufeff${text}` : text;
}
