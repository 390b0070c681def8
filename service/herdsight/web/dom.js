// @ts-nocheck
// Elements are only ever built here, and text only ever becomes text nodes.

const nodes = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** h("a.button", { href }, "text"). The properties may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const { style, ...properties } = rest[0]?.constructor === Object ? rest.shift() : {};
  const element = Object.assign(document.createElement(tag || "div"), properties);
  Object.assign(element.style, style);
  element.classList.add(...classes.filter(Boolean));
  element.append(...nodes(rest));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodes(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}
