export const getElement = (id) => document.getElementById(id);

/** Formats a field name as a heading: "Step reward". */
export const formatHeading = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** String children become text nodes, never markup. */
export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** `label` is the accessible name, where `text` alone is ambiguous. */
export function createButton(text, onClick, label = null) {
  return createElement("button", { type: "button", className: "small", onclick: onClick, ariaLabel: label }, text);
}

/** Avoids rewriting a live region with the same text, which screen readers would announce again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
