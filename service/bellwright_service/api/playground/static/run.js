// A run is {request, include, history, chart}: a solved request, the two options that the page added, and its chart.
// A frame is the index of one of a chart's sweeps or stages.
import { inspectRequest, sendRequest } from "./request.js";

// A model can exceed these limits only because of the parts that the page adds.
const OUTPUT_LIMITS = ["max_memory_bytes", "max_response_bytes"];
// A smaller step from the last sweep to the answer, relative to the largest value, is invisible in a chart.
const MIN_VISIBLE_CHANGE = 1e-3;

export const getParameter = (chart, name) => chart.params.find((param) => param.name === name)?.value;
export const hasHorizon = (chart) => /, horizon \d/.test(chart.title.text);

/** Solves with the Q-values and the sweeps or stages, or without them if they exceed a limit of the server. */
export async function fetchRun(request, defaults, key, signal) {
  const options = { ...defaults, ...inspectRequest(request) };
  const fetchChart = async (parts, history) => {
    const include = [...new Set([...(Array.isArray(options.include) ? options.include : []), ...parts])].join(",");
    const response = await sendRequest(request, { format: "vegalite", include, history }, key, signal);
    return { request, include, history, chart: await response.json() };
  };
  const fetchStages = () => fetchChart(["q_values", "stages"], "summary");
  try {
    if (options.horizon && options.criterion !== "average") return await fetchStages();
    const run = await fetchChart(["q_values"], "full");
    // Only the result reveals the horizon of a file, of a long text, or of a preset named in a text.
    return hasHorizon(run.chart) ? await fetchStages() : run;
  } catch (error) {
    if (!OUTPUT_LIMITS.includes(error.limit) && !["include", "history"].includes(error.field)) throw error;
    return fetchChart([], "summary");
  }
}

/** Describes the frame that `chart` shows at the slider's position. A shorter run stays at its last frame. */
export function getFrame(chart, position) {
  const index = Math.min(position, chart.usermeta.frames.length - 1);
  const label = chart.usermeta.frames[index];
  return {
    index,
    label,
    // The answer is stage 0 with a horizon. It is the only frame that has Q-values.
    isAnswer: index === getParameter(chart, "frame"),
    stage: label.startsWith("Stage ") ? Number(label.split(" ")[1]) : null,
    sweep: getParameter(chart, "sweeps")[index],
  };
}

/** Returns a sentence on how a frame relates to the answer, or an empty string. */
export function explainFrame(chart, { index, isAnswer, stage, sweep }) {
  if (stage !== null) return isAnswer ? "" : `These are the values and the policy of stage ${stage}.`;
  if (!isAnswer) return `These are estimates after sweep ${sweep}. The status and the error bound are the answer's.`;
  if (!index) return "";
  const findMaximum = (getNumber) => Math.max(...chart.datasets.states.map(({ values }) => Math.abs(getNumber(values))));
  const change = findMaximum((values) => (values[index] === null ? 0 : values[index] - values[index - 1]));
  if (change <= MIN_VISIBLE_CHANGE * findMaximum((values) => values[index])) return "";
  const reason = chart.title.text.includes("average per ")
    ? "the bias is shifted to its reference level"
    : "the solver extrapolates to the limit of the sweeps, instead of running them all";
  return `The answer differs from the last sweep by up to ${Number(change.toPrecision(4))}: ${reason}.`;
}
