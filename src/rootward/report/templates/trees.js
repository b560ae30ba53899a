// The tree viewer. Rows are numbered parents first, so every pass is one loop, however deep the tree.
// It paints a canvas, and only what is in view, so that the number of nodes hardly matters.
"use strict";

const ROW = 50, BOX = 28, GAP = 10, PADDING = 20, LONGEST = 28, FIRST_NODES = 40, READABLE = 0.6;
const FONT = "12px Inter, system-ui, sans-serif";
const find = (selector) => document.querySelector(selector);
const canvas = find("canvas"), pen = canvas.getContext("2d"), tooltip = find(".tooltip");
const trees = JSON.parse(find("#trees").textContent), cases = [...document.querySelectorAll(".case")];
const view = { x: 0, y: 0, scale: 1 };
let tree, hovered = -1, drag = null, painting = false;

function element(tag, ...content) {
  const made = document.createElement(tag);
  made.append(...content); // strings become text, never markup
  return made;
}

function amount(value, signed = false) {
  if (value === null) return "not computed";
  const sign = value < 0 ? "\u2212" : signed ? "+" : "", size = Math.abs(value);
  if (tree.class !== null) return `${sign}${(100 * size).toFixed(1)}%`;
  const digits = { maximumSignificantDigits: size < 100 ? 3 : 4 };
  return sign + size.toLocaleString("en", size && size < 1e-4 ? { ...digits, notation: "scientific" } : digits);
}

// A tree, and what is folded in it

function prepare(data) {
  const count = data.parents.length, widths = new Map();
  pen.font = FONT;
  const texts = data.labels.map((label) => (label.length > LONGEST ? `${label.slice(0, LONGEST - 1)}\u2026` : label));
  for (const text of new Set(texts)) widths.set(text, pen.measureText(text).width + PADDING);
  const sizes = new Int32Array(count).fill(1), totals = Float64Array.from(data.contributions);
  for (let row = count - 1; row >= 0; row--) {
    const parent = data.parents[row];
    if (parent >= 0) (sizes[parent] += sizes[row]), (totals[parent] += totals[row]);
  }
  const strength = (row) => Math.abs(data.contributions[row]);
  const ranked = [...sizes.keys()].sort((a, b) => strength(b) - strength(a));
  return {
    ...data, count, texts, sizes, totals, ranked, largest: strength(ranked[0]) || 1,
    widths: texts.map((text) => widths.get(text)), folded: Uint8Array.from(sizes, (size) => count > FIRST_NODES && size > 1),
    x: new Float64Array(count), y: new Float64Array(count),
  };
}

function reveal(row) {
  for (let above = tree.parents[row]; above >= 0; above = tree.parents[above]) tree.folded[above] = 0;
}

function unfoldedRows() {
  const rows = [];
  for (let row = 0; row < tree.count; row += tree.folded[row] ? tree.sizes[row] : 1) rows.push(row);
  return rows;
}

// A node stands in the middle of a strip that holds its children's strips. Index 0 is the parent of the roots.
function arrange() {
  const { parents, widths, x, y, count } = tree, rows = (tree.rows = unfoldedRows());
  const inside = new Float64Array(count + 1), free = new Float64Array(count + 1);
  const strip = (row) => Math.max(widths[row] + GAP, inside[row + 1]);
  for (const row of rows.toReversed()) inside[parents[row] + 1] += strip(row);
  x.fill(NaN);
  tree.height = 0;
  for (const row of rows) {
    const parent = parents[row];
    x[row] = free[parent + 1] + strip(row) / 2;
    y[row] = parent < 0 ? 0 : y[parent] + ROW;
    free[row + 1] = x[row] - inside[row + 1] / 2;
    free[parent + 1] += strip(row);
    tree.height = Math.max(tree.height, y[row]);
  }
  tree.width = inside[0];
  find("#count").textContent = `${rows.length.toLocaleString("en")} of ${count.toLocaleString("en")} nodes.`;
}

function show(number) {
  cases.forEach((button, other) => button.setAttribute("aria-pressed", other === number));
  tree = prepare(trees[number]);
  for (const row of tree.ranked.slice(0, FIRST_NODES)) {
    reveal(row);
    if (unfoldedRows().length > FIRST_NODES) break;
  }
  const subject = tree.class === null ? ["Predicted "] : ["Probability of ", element("b", tree.class), ": "];
  const parts = ` = ${amount(tree.baseline)} with blank nodes, ${amount(tree.value - tree.baseline, true)} from these`;
  find("#sum").replaceChildren(...subject, element("b", amount(tree.value)), parts);
  arrange();
  fit();
  if (view.scale < READABLE) centre(tree.ranked[0], 0.8);
}

// The view

function fit() {
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = Math.min(width / (tree.width + ROW), height / (tree.height + 1.4 * ROW), 1.2);
  look((width - tree.width * scale) / 2, (height - tree.height * scale) / 2, scale);
}

function centre(row, scale) {
  look(canvas.clientWidth / 2 - tree.x[row] * scale, canvas.clientHeight / 2 - tree.y[row] * scale, scale);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  factor = Math.min(Math.max(factor, 1e-5 / view.scale), 4 / view.scale);
  look(x + (view.x - x) * factor, y + (view.y - y) * factor, view.scale * factor);
}

function look(x, y, scale) {
  Object.assign(view, { x, y, scale });
  hover(-1);
}

function rowAt(event) {
  const x = (event.offsetX - view.x) / view.scale, y = (event.offsetY - view.y) / view.scale;
  const holds = (row) => Math.abs(tree.y[row] - y) <= BOX / 2 + 6 && Math.abs(tree.x[row] - x) <= tree.widths[row] / 2;
  return tree.rows.find(holds) ?? -1;
}

// Painting

function repaint() {
  if (!painting) requestAnimationFrame(paint);
  painting = true;
}

function paint() {
  painting = false;
  const { clientWidth: width, clientHeight: height } = canvas, { scale } = view;
  const style = getComputedStyle(canvas), colour = (name) => style.getPropertyValue(`--${name}`);
  const [ink, faint, blank, raises, lowers] = ["ink", "faint", "blank", "raises", "lowers"].map(colour);
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = (row) => view.x + tree.x[row] * scale, y = (row) => view.y + tree.y[row] * scale, half = (BOX / 2) * scale;
  const inView = (a, b, margin) =>
    Math.max(x(a), x(b)) > -margin && Math.min(x(a), x(b)) < width + margin &&
    Math.max(y(a), y(b)) > -margin && Math.min(y(a), y(b)) < height + margin;

  // Seen from far away, many nodes fall on one pixel: the strongest stands for them.
  const pixels = new Map(), value = (row) => (tree.folded[row] ? tree.totals[row] : tree.contributions[row]);
  for (const row of tree.rows) {
    if (!inView(row, row, 150 * scale)) continue;
    const pixel = Math.round(x(row) / 2) * 1e5 + Math.round(y(row) / 2), rival = pixels.get(pixel);
    if (rival === undefined || Math.abs(value(row)) > Math.abs(value(rival))) pixels.set(pixel, row);
  }

  pen.strokeStyle = faint;
  const drawn = new Set(), clamp = (at) => Math.round(Math.min(Math.max(at, -20), width + 20));
  for (const row of tree.rows) {
    const parent = tree.parents[row];
    if (parent < 0 || !inView(row, parent, 0)) continue;
    const from = clamp(x(parent)), to = clamp(x(row)), middle = (y(parent) + y(row)) / 2;
    const place = (from * 1e4 + to) * 1e4 + Math.round(middle);
    if (drawn.has(place)) continue;
    drawn.add(place);
    pen.beginPath();
    pen.moveTo(from, y(parent));
    pen.lineTo(from, middle);
    pen.arcTo(to, middle, to, y(row), Math.min(8 * scale, Math.abs(to - from)));
    pen.lineTo(to, y(row));
    pen.stroke();
  }
  pen.setLineDash([4, 3]);
  for (const [a, b] of tree.links.filter(([a, b]) => inView(a, b, 0)).slice(0, 2000)) {
    pen.stroke(new Path2D(`M${x(a)} ${y(a)}Q${(x(a) + x(b)) / 2 + half} ${(y(a) + y(b)) / 2 + 2 * half} ${x(b)} ${y(b)}`));
  }
  pen.setLineDash([]);

  pen.font = FONT.replace("12", 12 * scale);
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  for (const row of pixels.values()) {
    const across = Math.max(tree.widths[row] * scale, 3), down = Math.max(2 * half, 3);
    const box = (shift, fill, opacity = 1) => {
      pen.beginPath();
      pen.roundRect(x(row) - across / 2 + shift, y(row) - down / 2 + shift, across, down, 7 * scale);
      Object.assign(pen, { fillStyle: fill, globalAlpha: opacity });
      pen.fill();
      pen.globalAlpha = 1;
    };
    if (tree.folded[row]) box(3 * scale, faint);
    box(0, blank);
    box(0, value(row) > 0 ? raises : lowers, Math.min(Math.abs(value(row)) / tree.largest, 1) ** 0.7);
    if (scale < 0.3) continue;
    pen.strokeStyle = row === hovered ? ink : faint;
    pen.stroke();
    pen.fillStyle = ink;
    pen.fillText(tree.texts[row], x(row), y(row) + scale / 2);
    if (tree.folded[row]) pen.fillText(`+${(tree.sizes[row] - 1).toLocaleString("en")}`, x(row), y(row) + 1.9 * half);
  }
}

function hover(row, event) {
  if (row !== hovered || !event) repaint();
  hovered = row;
  tooltip.hidden = row < 0;
  canvas.style.cursor = row >= 0 && tree.sizes[row] > 1 ? "pointer" : "";
  if (row < 0) return;
  const list = (pairs) => element("dl", ...pairs.flatMap(([name, text]) => [element("dt", name), element("dd", text)]));
  const figures = [["Contribution", amount(tree.contributions[row], true)]];
  if (tree.sizes[row] > 1) figures.push(["With all below it", amount(tree.totals[row], true)]);
  figures.push(["This subtree alone gives", amount(tree.subtrees[row])]);
  const columns = tree.columns.map(([name, values]) => [name, values[row]]).filter(([, text]) => text !== null);
  tooltip.replaceChildren(element("b", tree.labels[row]), list(figures), list(columns.slice(0, 20)));
  const left = event.clientX + 16, fits = left + tooltip.offsetWidth < innerWidth;
  tooltip.style.left = `${fits ? left : Math.max(left - 32 - tooltip.offsetWidth, 0)}px`;
  tooltip.style.top = `${Math.max(Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8), 0)}px`;
}

// Events

canvas.onpointerdown = (event) => {
  drag = { x: event.clientX - view.x, y: event.clientY - view.y, moved: false };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (!drag) return hover(rowAt(event), event);
  const x = event.clientX - drag.x, y = event.clientY - drag.y;
  drag.moved ||= Math.hypot(x - view.x, y - view.y) > 3;
  if (drag.moved) look(x, y, view.scale);
};
canvas.onpointerup = (event) => {
  const row = drag?.moved ? -1 : rowAt(event);
  drag = null;
  if (row < 0 || tree.sizes[row] === 1) return;
  const before = tree.x[row];
  tree.folded[row] ^= 1;
  arrange();
  look(view.x + (before - tree.x[row]) * view.scale, view.y, view.scale); // the node stays under the pointer
};
canvas.onpointerleave = () => hover(-1);
canvas.onwheel = (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // a plain wheel scrolls the page; a pinch arrives with Ctrl
  event.preventDefault();
  zoom(Math.exp(-Math.max(Math.min(event.deltaY, 30), -30) / 100), event.offsetX, event.offsetY);
};
cases.forEach((button, number) => (button.onclick = () => show(number)));
find("#strongest").onclick = () => (reveal(tree.ranked[0]), arrange(), centre(tree.ranked[0], 1));
find("#unfold").onclick = () => (tree.folded.fill(0), arrange(), fit());
find("#fit").onclick = fit;
find("#in").onclick = () => zoom(1.5);
find("#out").onclick = () => zoom(1 / 1.5);
matchMedia("(prefers-color-scheme: dark)").onchange = repaint;
new ResizeObserver(repaint).observe(canvas);
show(0);
