// The tooltips' data as a table, for keyboard and screen reader users.
import { createElement } from "./dom.js";
import { getParameter } from "./run.js";

const MAX_TABLE_ROWS = 200;

const buildRow = (tag, cells) => createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, String(cell))));

/** Returns {node, showFrame}. The table is empty until `showFrame` is called. */
export function buildTable(chart, isOpen) {
  const states = chart.datasets.states.slice(0, MAX_TABLE_ROWS);
  const actions = getParameter(chart, "actions");
  const digits = getParameter(chart, "digits");
  const table = createElement("table");
  const summary = createElement("summary");
  const scroller = createElement("div", { className: "scroller", tabIndex: 0 }, table);

  function showFrame({ index, label, isAnswer }) {
    const hasQValues = isAnswer && "q_values" in states[0];
    const rows = states.map(({ name, values, choices, q_values }) => {
      const value = values[index] === null ? "trapped" : Number(values[index].toPrecision(digits));
      const qCells = hasQValues ? [q_values.replaceAll("\n", "; ")] : [];
      return buildRow("td", [name, value, actions[choices[index]] ?? "", ...qCells]);
    });
    const headings = ["State", "Value", "Action", ...(hasQValues ? ["Q-values"] : [])];
    table.replaceChildren(createElement("caption", {}, label), buildRow("th", headings), ...rows);
    const isTruncated = states.length < chart.datasets.states.length;
    const truncationNote = isTruncated ? ` (${states.length} states; use Select for others, or the CSV for all)` : "";
    summary.textContent = `Values${hasQValues ? " and Q-values" : ""} as a table${truncationNote}`;
  }

  return { node: createElement("details", { open: isOpen }, summary, scroller), showFrame };
}
