// Shows the runs' charts, each panel separately so that it can fit the viewport.
import { embedChart } from "./charts.js";
import { getElement, createElement, formatHeading } from "./dom.js";
import { getPosition, loadFrames, showFrame } from "./player.js";
import { explainFrame, getFrame, getParameter } from "./run.js";
import { buildTable } from "./table.js";

// Above this count, canvas renders faster than SVG.
const MAX_SVG_STATES = 1500;
const MAX_MAP_ZOOM = 1.25;
const RESIZE_DEBOUNCE_MS = 150;

let charts = [];
let cards = [];
let views = [];
let renderedWidth = 0;
let renderQueue = Promise.resolve();

/** Shows one result, or two side by side. `onFrame` is called whenever the slider moves. */
export async function showResults(results, onFrame) {
  charts = results;
  loadFrames(results.map((chart) => chart.usermeta.frames), getParameter(results[0], "frame"), (position) => {
    setFrame(position);
    onFrame();
  });
  await scheduleRender();
}

const isConvergence = (panel) => panel.name === "convergence";

function setFrame(position) {
  for (const { view, chart } of views) view.signal("frame", getFrame(chart, position).index).runAsync();
  for (const card of cards) card.showFrame(getFrame(card.chart, position));
  // An open tooltip holds the previous frame's numbers until the pointer moves.
  getElement("vg-tooltip-element")?.classList.remove("visible");
}

/** Serializes renders, since a resize can occur during one. */
function scheduleRender() {
  renderQueue = renderQueue.then(renderCharts, renderCharts);
  return renderQueue;
}

async function renderCharts() {
  renderedWidth = getElement("result").clientWidth;
  for (const { view } of views.splice(0)) view.finalize();
  const isTableOpen = Boolean(getElement("runs").querySelector("details[open]"));
  cards = charts.map((chart) => buildCard(chart, isTableOpen));
  getElement("runs").replaceChildren(...cards.map(({ node }) => node));
  getElement("convergence").replaceChildren();
  const panels = cards.flatMap(({ panels }) => panels);
  // All results share one convergence chart. It marks the sweep of the longest run, as the slider does.
  const [convergenceChart] = charts
    .filter((chart) => chart.vconcat.some(isConvergence))
    .sort((first, second) => second.usermeta.frames.length - first.usermeta.frames.length);
  if (convergenceChart) {
    const datasets = { history: charts.flatMap((chart) => chart.datasets.history) };
    const panel = convergenceChart.vconcat.find(isConvergence);
    panels.push({ node: getElement("convergence"), chart: { ...convergenceChart, datasets }, panel });
  }
  for (const { node, chart, panel } of panels) views.push({ chart, view: await embedPanel(node, chart, panel) });
  showFrame();
}

function buildCard(chart, isTableOpen) {
  const panels = chart.vconcat
    .filter((panel) => !isConvergence(panel))
    .map((panel) => ({ node: createElement("div", { className: "chart" }), chart, panel }));
  const [status, ...notes] = chart.title.subtitle;
  const statusClass = chart.usermeta.status === "converged" ? "solver-status" : "solver-status unconverged";
  const frameLabel = createElement("span", { className: "frame-label" });
  const frameNote = createElement("p", { className: "note frame-note", hidden: chart.usermeta.frames.length < 2 });
  const heading = charts.length === 1 ? [chart.title.text] : [formatHeading(chart.usermeta.algorithm), frameLabel];
  const table = buildTable(chart, isTableOpen);
  const node = createElement(
    "article",
    {},
    createElement("h2", {}, ...heading),
    createElement("p", { className: statusClass }, status),
    ...notes.map((note) => createElement("p", { className: "note" }, note)),
    frameNote,
    ...panels.map(({ node }) => node),
    table.node,
  );
  const showCardFrame = (frame) => {
    frameLabel.textContent = frame.label;
    frameNote.textContent = explainFrame(chart, frame);
    table.showFrame(frame);
  };
  return { node, chart, panels, showFrame: showCardFrame };
}

function embedPanel(node, chart, panel) {
  // A map keeps its cells square, and specifies the margin that its axis needs.
  const margin = panel.usermeta?.margin;
  const isMap = margin !== undefined;
  const zoom = Math.min((node.clientWidth - (margin ?? 0)) / panel.width, isMap ? MAX_MAP_ZOOM : Infinity);
  const size = isMap
    ? { width: panel.width * zoom, height: panel.height * zoom }
    : { width: node.clientWidth, autosize: { type: "fit-x", contains: "padding" } };
  const renderer = chart.datasets.states?.length > MAX_SVG_STATES ? "canvas" : "svg";
  const frame = getFrame(chart, getPosition()).index;
  return embedChart(node, { ...panel, ...size, padding: 2 }, chart, { zoom, frame }, renderer);
}

let resizeTimer;
new ResizeObserver(() => {
  clearTimeout(resizeTimer);
  if (charts.length && getElement("result").clientWidth !== renderedWidth) {
    resizeTimer = setTimeout(scheduleRender, RESIZE_DEBOUNCE_MS);
  }
}).observe(getElement("result"));
