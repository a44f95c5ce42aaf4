// Renders the displayed runs side by side, at the displayed frames, as one PNG or SVG file.
import { embedChart } from "./charts.js";
import { createElement } from "./dom.js";
import { explainFrame } from "./run.js";

// Pixels per SVG unit, as in the API's images.
const PNG_SCALE = 1.5;
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** `selections` is [{run, frame}]. Returns a Blob. */
export async function buildImage(selections, format) {
  const images = [];
  for (const { run, frame } of selections) {
    const { chart } = run;
    const text = frame.label === "Answer" ? chart.title.text : `${chart.title.text}: ${frame.label}`;
    const subtitle = [...chart.title.subtitle, explainFrame(chart, frame)].filter(Boolean);
    const spec = { ...chart, title: { ...chart.title, text, subtitle } };
    const view = await embedChart(createElement("div"), spec, chart, { frame: frame.index }, "svg");
    images.push(await (format === "png" ? view.toCanvas(PNG_SCALE) : view.toSVG()));
    view.finalize();
  }
  return format === "png" ? joinCanvases(images) : joinSvgs(images);
}

/** Returns the total size of images in a row, and each one's horizontal offset. */
function computeLayout(sizes) {
  const sumWidths = (items) => items.reduce((sum, { width }) => sum + width, 0);
  const offsets = sizes.map((_, index) => sumWidths(sizes.slice(0, index)));
  return { width: sumWidths(sizes), height: Math.max(...sizes.map(({ height }) => height)), offsets };
}

function joinCanvases(canvases) {
  const { width, height, offsets } = computeLayout(canvases);
  const context = createElement("canvas", { width, height }).getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  canvases.forEach((canvas, index) => context.drawImage(canvas, offsets[index], 0));
  return new Promise((resolve) => context.canvas.toBlob(resolve));
}

function joinSvgs(texts) {
  const roots = texts.map((text) => new DOMParser().parseFromString(text, "image/svg+xml").documentElement);
  const sizes = roots.map((root) => ({ width: root.width.baseVal.value, height: root.height.baseVal.value }));
  const { width, height, offsets } = computeLayout(sizes);
  const groups = texts.map((text, index) => `<g transform="translate(${offsets[index]})">${text}</g>`);
  const svg = `<svg xmlns="${SVG_NAMESPACE}" width="${width}" height="${height}">${groups.join("")}</svg>`;
  return new Blob([svg], { type: "image/svg+xml" });
}
