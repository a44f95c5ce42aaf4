// Adapts the server's Vega-Lite specification to the page, and renders it.
import { getParameter } from "./run.js";

// About the characters that fit in an axis label.
const MAX_LABEL_LENGTH = 20;

const vegaLoaded = import("./vega.js");

/** Shortens long labels so that they stay distinct: each loses the prefix that it shares with another, then its end. */
function abbreviateLabels(labels) {
  const texts = labels.map(String);
  const isLong = (text) => text.length > MAX_LABEL_LENGTH;
  const sortedTexts = texts.filter(isLong).sort();
  const countShared = (text, other = "") => text.split("").findIndex((character, index) => character !== other[index]);
  const partLength = MAX_LABEL_LENGTH / 2 - 1;
  const abbreviations = new Map(
    sortedTexts.map((text, index) => {
      const counts = [sortedTexts[index - 1], sortedTexts[index + 1]].map((other) => countShared(text, other));
      const difference = counts.includes(-1) ? text.length : Math.max(...counts);
      if (difference < MAX_LABEL_LENGTH - 1) return [text, `${text.slice(0, MAX_LABEL_LENGTH - 1)}…`];
      const end = Math.min(text.length, difference + partLength / 3);
      const distinctPart = text.slice(end - partLength, end) + (end < text.length ? "…" : "");
      return [text, `${text.slice(0, partLength)}…${distinctPart}`];
    }),
  );
  return texts.map((text) => abbreviations.get(text) ?? text);
}

/** Returns a deep copy of `spec`, since Vega mutates its input rows. */
function adaptSpec({ datasets, params, ...spec }, chart) {
  const answerFrame = getParameter(chart, "frame");
  const answerLabel = chart.usermeta.frames[answerFrame].toLowerCase().replace("answer", "the answer");
  const qValues = { calculate: `frame == ${answerFrame} ? datum.q_values : 'only for ${answerLabel}'`, as: "q_text" };
  const adapted = JSON.parse(JSON.stringify(spec), (key, value) => {
    if (key === "labelExpr") return value.replace(/\b(names|actions)\[/, "short_$1[");
    if (value?.field === "q_values") return { field: "q_text", title: "Q-values" };
    return value?.data?.name === "states" ? { ...value, transform: [...value.transform, qValues] } : value;
  });
  const shortLabels = ["names", "actions"].map((name) => ({
    name: `short_${name}`,
    value: abbreviateLabels(getParameter(chart, name) ?? []),
  }));
  return { ...adapted, ...structuredClone({ datasets, params: [...params, ...shortLabels] }) };
}

/** Renders `spec`, which is all or a part of `chart`, with the parameters in `overrides`. Returns the Vega view. */
export async function embedChart(node, spec, chart, overrides, renderer) {
  await vegaLoaded;
  const params = chart.params.map((param) => ({ ...param, value: overrides[param.name] ?? param.value }));
  const fullSpec = adaptSpec({ datasets: chart.datasets, config: chart.config, ...spec, params }, chart);
  // `ast` lets Vega run without eval.
  const options = { mode: "vega-lite", actions: false, defaultStyle: false, ast: true, renderer };
  return (await window.vegaEmbed(node, fullSpec, options)).view;
}
