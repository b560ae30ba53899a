// The tree viewer. Rows are numbered parents first, so every pass is one loop, however deep the tree.
// It paints a canvas, and only what is in view, so that the number of nodes hardly matters.
"use strict";

const ROW = 58, BOX = 38, GAP = 8, PADDING = 18, NARROWEST = 52, LONGEST = 28, FIRST_NODES = 40, READABLE = 0.55;
const font = (size, weight = 400) => `${weight} ${size}px Inter, system-ui, sans-serif`;
const find = (selector) => document.querySelector(selector);
const canvas = find("canvas"), pen = canvas.getContext("2d"), tooltip = find(".tooltip");
const trees = JSON.parse(find("#trees").textContent), cases = [...document.querySelectorAll(".case")];
const view = { x: 0, y: 0, scale: 1, across: 1, down: 1 };
let tree, alone = false, hovered = -1, drag = null, painting = false;

function element(tag, ...content) {
  const made = document.createElement(tag);
  made.append(...content); // strings become text, never markup
  return made;
}

function amount(value, signed = false) {
  if (value === null) return "not computed";
  const sign = value < 0 ? "\u2212" : signed ? "+" : "", size = Math.abs(value);
  if (tree.class !== null) return size < 0.0005 ? "0%" : `${sign}${(100 * size).toFixed(1)}%`;
  const digits = { maximumSignificantDigits: size < 100 ? 3 : 4 };
  return sign + size.toLocaleString("en", size && size < 1e-4 ? { ...digits, notation: "scientific" } : digits);
}

// A tree, and what is folded in it

function prepare(data) {
  const count = data.parents.length, widths = new Map();
  pen.font = font(12, 500);
  const texts = data.labels.map((label) => (label.length > LONGEST ? `${label.slice(0, LONGEST - 1)}\u2026` : label));
  for (const text of new Set(texts)) widths.set(text, Math.max(pen.measureText(text).width + PADDING, NARROWEST));
  const sizes = new Int32Array(count).fill(1), totals = Float64Array.from(data.contributions);
  for (let row = count - 1; row >= 0; row--) {
    const parent = data.parents[row];
    if (parent >= 0) (sizes[parent] += sizes[row]), (totals[parent] += totals[row]);
  }
  const strength = (row) => Math.abs(data.contributions[row]);
  const ranked = [...sizes.keys()].sort((a, b) => strength(b) - strength(a));
  return {
    ...data, count, texts, sizes, totals, ranked, largest: strength(ranked[0]) || 1,
    largestAlone: data.subtrees.reduce((most, value) => Math.max(most, Math.abs(value)), 0) || 1,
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
  find("#count").textContent = `${rows.length.toLocaleString("en")} of ${tree.size.toLocaleString("en")} nodes.`;
}

function show(number) {
  cases.forEach((button, other) => button.setAttribute("aria-pressed", other === number));
  tree = prepare(trees[number]);
  if (tree.marked !== null) reveal(tree.marked);
  for (const row of tree.ranked.slice(0, FIRST_NODES).filter((row, place) => tree.contributions[row] || !place)) {
    reveal(row);
    if (unfoldedRows().length > FIRST_NODES) break;
  }
  const subject = tree.class === null ? ["Predicted "] : ["Probability of the class ", element("b", tree.class), ": "];
  find("#value").replaceChildren(...subject, element("b", amount(tree.value)));
  find("#sum").textContent =
    `Blank nodes would give ${amount(tree.baseline)}; these add ${amount(tree.value - tree.baseline, true)}.`;
  colourBy(alone);
  arrange();
  fit();
  if (view.scale < READABLE) centre(tree.ranked[0], 0.8);
}

// A node shows either its contribution (a folded one, with all below it) or what its subtree gives alone.
function colourBy(subtrees) {
  alone = subtrees;
  find("#contributions").setAttribute("aria-pressed", !alone);
  find("#subtrees").setAttribute("aria-pressed", alone);
  const most = alone ? tree.largestAlone : tree.largest, chances = alone && tree.class !== null;
  find("#low").textContent = amount(chances ? 0 : -most);
  find("#high").textContent = amount(chances ? 1 : most, !alone);
  repaint();
}

const added = (row) => (tree.folded[row] ? tree.totals[row] : tree.contributions[row]);

function shade(row) {
  const value = tree.subtrees[row];
  if (!alone) return added(row) / tree.largest;
  return value === null ? 0 : tree.class === null ? value / tree.largestAlone : 2 * value - 1;
}

function caption(row) {
  if (!alone) return amount(added(row), true);
  return tree.subtrees[row] === null ? "" : tree.likeliest?.[row] ?? amount(tree.subtrees[row]);
}

// The view

const room = () => [canvas.clientWidth / (tree.width + ROW), canvas.clientHeight / (tree.height + 1.4 * ROW)];

function fit() {
  look(tree.width / 2, tree.height / 2, Math.min(...room(), 1.2));
}

// As near the middle as the node can come while the tree still fills the canvas.
function centre(row, scale) {
  const within = (at, length, pixels) => {
    const reach = Math.min(pixels / 2 / scale - ROW, length / 2);
    return Math.min(Math.max(at, reach), length - reach);
  };
  const x = within(tree.x[row], tree.width, canvas.clientWidth);
  look(x, within(tree.y[row], tree.height, canvas.clientHeight), scale);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(view.scale * factor, Math.min(...room(), 1) / 2), 4);
  look((x - view.x) / view.across, (y - view.y) / view.down, scale, x, y);
}

// Puts a point of the tree at a place on the canvas. An axis stops shrinking once it fits, so that from far away a
// very wide or very deep tree is still a picture and not a line.
function look(x, y, scale, left = canvas.clientWidth / 2, top = canvas.clientHeight / 2) {
  const [across, down] = room().map((fitting) => Math.max(scale, Math.min(fitting, 1)));
  Object.assign(view, { x: left - x * across, y: top - y * down, scale, across, down });
  hover(-1);
}

const xOf = (row) => view.x + tree.x[row] * view.across, yOf = (row) => view.y + tree.y[row] * view.down;

// Of several tiny nodes under the pointer, the strongest.
function rowAt({ offsetX, offsetY }) {
  const near = (distance, size) => Math.abs(distance) <= Math.max((size * view.scale) / 2, 4);
  const rows = tree.rows.filter((row) => near(yOf(row) - offsetY, BOX) && near(xOf(row) - offsetX, tree.widths[row]));
  return rows.reduce((best, row) => (Math.abs(shade(row)) > Math.abs(shade(best)) ? row : best), rows[0] ?? -1);
}

// Painting

function repaint() {
  if (!painting) requestAnimationFrame(paint);
  painting = true;
}

function paint() {
  painting = false;
  const { clientWidth: width, clientHeight: height } = canvas;
  const style = getComputedStyle(canvas), names = ["ink", "faint", "blank", "accent", "raises", "lowers"];
  const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const inView = (a, b, margin) =>
    Math.max(xOf(a), xOf(b)) > -margin && Math.min(xOf(a), xOf(b)) < width + margin &&
    Math.max(yOf(a), yOf(b)) > -margin && Math.min(yOf(a), yOf(b)) < height + margin;
  paintEdges(inView, colours);

  // Seen from far away, many nodes fall on one spot: the strongest stands for them, and is painted last.
  const spots = new Map(), strength = (row) => Math.abs(shade(row));
  for (const row of tree.rows) {
    if (!inView(row, row, 150 * view.scale)) continue;
    const spot = Math.round(xOf(row) / 3) * 1e5 + Math.round(yOf(row) / 3), rival = spots.get(spot);
    if (rival === undefined || strength(row) > strength(rival)) spots.set(spot, row);
  }
  for (const row of [...spots.values()].sort((a, b) => strength(a) - strength(b))) paintNode(row, colours);
}

function paintEdges(inView, colours) {
  const drawn = new Set(), clamp = (at) => Math.round(Math.min(Math.max(at, -20), canvas.clientWidth + 20));
  Object.assign(pen, { strokeStyle: colours.faint, lineWidth: Math.min(Math.max(2 * view.scale, 0.4), 1) });
  for (const row of tree.rows) {
    const parent = tree.parents[row];
    if (parent < 0 || !inView(row, parent, 0)) continue;
    const from = clamp(xOf(parent)), to = clamp(xOf(row)), middle = (yOf(parent) + yOf(row)) / 2;
    const place = (from * 1e4 + to) * 1e4 + Math.round(middle);
    if (drawn.has(place)) continue;
    drawn.add(place);
    pen.beginPath();
    pen.moveTo(from, yOf(parent));
    pen.lineTo(from, middle);
    pen.arcTo(to, middle, to, yOf(row), Math.min(8 * view.scale, Math.abs(to - from)));
    pen.lineTo(to, yOf(row));
    pen.stroke();
  }
  pen.setLineDash([4, 3]);
  for (const [a, b] of tree.links.filter(([a, b]) => inView(a, b, 0)).slice(0, 2000)) {
    const bend = `${(xOf(a) + xOf(b) + BOX * view.scale) / 2} ${(yOf(a) + yOf(b)) / 2 + BOX * view.scale}`;
    pen.stroke(new Path2D(`M${xOf(a)} ${yOf(a)}Q${bend} ${xOf(b)} ${yOf(b)}`));
  }
  pen.setLineDash([]);
}

function paintNode(row, colours) {
  const { scale } = view, x = xOf(row), y = yOf(row), strength = Math.min(Math.abs(shade(row)), 1) ** 0.7;
  const smallest = 2 + 8 * strength, across = Math.max(tree.widths[row] * scale, smallest);
  const down = Math.max(BOX * scale, smallest), readable = scale >= 0.3;
  const box = (shift, fill, opacity = 1) => {
    pen.beginPath();
    pen.roundRect(x - across / 2 + shift, y - down / 2 + shift, across, down, Math.max(8 * scale, 2));
    Object.assign(pen, { fillStyle: fill, globalAlpha: opacity });
    pen.fill();
    pen.globalAlpha = 1;
  };
  const write = (text, style, drop, opacity = 1) => {
    Object.assign(pen, { font: style, fillStyle: colours.ink, globalAlpha: opacity, textAlign: "center" });
    pen.fillText(text, x, y + drop * scale, across - 6 * scale);
    pen.globalAlpha = 1;
  };
  if (tree.folded[row]) box(3 * scale, colours.faint);
  box(0, readable ? colours.blank : colours.faint);
  box(0, shade(row) > 0 ? colours.raises : colours.lowers, strength);
  if (!readable) return;
  pen.strokeStyle = row === hovered ? colours.ink : row === tree.marked ? colours.accent : colours.faint;
  pen.lineWidth = row === tree.marked ? 2.5 : 1;
  pen.stroke();
  write(tree.texts[row], font(12 * scale, 500), -2);
  write(caption(row), font(10.5 * scale), tree.texts[row] ? 12 : 4, 0.75);
  if (tree.folded[row]) write(`+${(tree.sizes[row] - 1).toLocaleString("en")}`, font(10 * scale), BOX - 4, 0.6);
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
  const where = tree.marked === null ? "This subtree alone" : "Predicted here";
  if (tree.subtrees[row] !== null) {
    figures.push([tree.class === null ? where : `${where}: ${tree.class}`, amount(tree.subtrees[row])]);
    if (tree.likeliest) figures.push(["Likeliest class", tree.likeliest[row]]);
  }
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
  if (drag.moved) Object.assign(view, { x, y }), hover(-1);
};
canvas.onpointerup = (event) => {
  const row = drag?.moved ? -1 : rowAt(event);
  drag = null;
  if (row >= 0 && view.scale < 0.3) return centre(row, 1);
  if (row < 0 || tree.sizes[row] === 1) return;
  const before = [xOf(row), yOf(row)];
  tree.folded[row] ^= 1;
  arrange();
  look(tree.x[row], tree.y[row], view.scale, ...before); // the node stays under the pointer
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
find("#contributions").onclick = () => colourBy(false);
find("#subtrees").onclick = () => colourBy(true);
find("#fit").onclick = fit;
find("#in").onclick = () => zoom(1.5);
find("#out").onclick = () => zoom(1 / 1.5);
matchMedia("(prefers-color-scheme: dark)").onchange = repaint;
new ResizeObserver(repaint).observe(canvas);
show(0);
