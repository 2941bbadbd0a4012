// Small tools for writing on the page.

export const byId = (id) => document.getElementById(id);

export const short = (value, digits = 3) => {
  const rounded = Number(value.toPrecision(digits));
  const plain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e7);
  return plain ? String(rounded) : rounded.toExponential();
};

export function make(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}
