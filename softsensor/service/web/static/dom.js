// Every string becomes a text node. Nothing here parses markup, so users' text stays text.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(2).filter((child) => child || child === 0);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

/** `name` is a tag with any classes, as in "td.number". */
export function html(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const attributes = classes.length ? { class: classes.join(" ") } : {};
  return build(document.createElement(tag), attributes, children);
}

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Change only what differs, so that a refresh keeps the selection, the focus and a click. */
export function fill(node, ...children) {
  const wanted = html("div", ...children);
  patch(node, wanted);
}

function patch(node, wanted) {
  const [old, fresh] = [[...node.childNodes], [...wanted.childNodes]];
  fresh.forEach((child, index) => {
    const known = old[index];
    if (!known) node.append(child);
    else if (known.cloneNode().isEqualNode(child.cloneNode())) patch(known, child);
    else known.replaceWith(child);
  });
  old.slice(fresh.length).forEach((child) => child.remove());
}

/** Plant names are long and have no spaces, so a line may also end after each of their parts. */
export const breakable = (text) =>
  html("span.name", text.split(/(?<=[._/:])/).map((part) => [part, html("wbr")]));

export const badge = (level, word) => html(`span.badge.${level}`, word);

/** A heading that starts with "#" is over numbers. */
export function table(headings, rows, whenEmpty) {
  if (!rows.length) return html("p.empty", whenEmpty);
  const cells = headings.map((text) =>
    text[0] === "#" ? html("th.number", text.slice(1)) : html("th", text),
  );
  return html("table", html("thead", html("tr", cells)), html("tbody", rows));
}
