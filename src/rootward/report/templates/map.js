"use strict";
const { grid, first } = JSON.parse(document.getElementById("map").textContent);
const details = document.querySelectorAll("template");
const lattices = document.querySelectorAll(".lattice");
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
let place;

function select(row, column) {
  const unit = grid[row]?.[column];
  if (unit === undefined) return;
  place = [row, column];
  document.getElementById("unit").replaceChildren(details[unit].content.cloneNode(true));
  for (const lattice of lattices) lattice.lastElementChild.setAttribute("transform", `translate(${column} ${row})`);
}

for (const lattice of lattices) {
  lattice.addEventListener("click", (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(lattice.getScreenCTM().inverse());
    select(Math.floor(point.y), Math.floor(point.x));
  });
  lattice.addEventListener("keydown", (event) => {
    const move = MOVES[event.key];
    if (!move) return;
    event.preventDefault();
    select(place[0] + move[0], place[1] + move[1]);
  });
}
const start = grid.findIndex((units) => units.includes(first));
select(start, grid[start].indexOf(first));
