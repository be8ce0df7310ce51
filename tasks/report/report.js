// Questions and file names reach the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const narrow = matchMedia("(max-width: 600px)");
const NARROW_RINGS = 3; // More would leave no room for the first words.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function draw(target, figure) {
  Plotly.newPlot(target, figure.data, structuredClone(figure.layout), { displayModeBar: false, responsive: true });
}

function show(image, location) {
  if (data.pictures[location]) image.src = data.pictures[location];
  return image;
}

function questionList(questions) {
  const items = questions.map(([text, isNew]) => element("li", "", isNew ? element("mark", "", text) : text));
  return element("ul", "generated", ...items);
}

function generated(one, file) {
  if (!one.shown.length) return [element("p", "note", "No question")];
  if (!one.more.length) return [questionList(one.shown)];
  const more = element("details", "", element("summary", "", `${one.more.length + one.left_out} more`), questionList(one.more));
  if (one.left_out) more.append(element("p", "note", `The last ${one.left_out} are in ${file} in the workspace.`));
  return [questionList(one.shown), more];
}

function card(one, file) {
  return element(
    "article", "",
    show(Object.assign(new Image(), { alt: one.id }), one.picture),
    element("p", "note", `${one.id}, CIDEr ${one.cider}`),
    element("p", "", element("b", "", "Generated")),
    ...generated(one, file),
    element("p", "human", element("b", "", data.references)),
    element("ul", "human", ...one.human.map((text) => element("li", "", text))),
  );
}

function drawSunburst(target, figure) {
  draw(target, { ...figure, data: [{ ...figure.data[0], maxdepth: narrow.matches ? NARROW_RINGS : -1 }] });
}

function offer(selector, names, chosen) {
  for (const select of all(selector)) {
    select.replaceChildren(...[...new Set(names)].map((name) => new Option(name, name, false, name === chosen)));
  }
}

// The choice lives in the history entry, so that Back restores the selectors and the cards together.
function showChoice() {
  const chosen = history.state ?? {};
  const system = (data.views.find((one) => one.system === chosen.system) ?? data.views[0]).system;
  const views = data.views.filter((one) => one.system === system);
  const view = views.find((one) => one.photographs === chosen.photographs) ?? views[0];
  offer("select.system", data.views.map((one) => one.system), system);
  offer("select.dataset", views.map((one) => one.photographs), view.photographs);
  all(".seed").forEach((note) => (note.textContent = view.seed === null ? "" : `From seed ${view.seed}`));
  for (const [group, cards] of Object.entries(view.groups)) {
    document.getElementById(group).replaceChildren(...cards.map((one) => card(one, view.file)));
  }
  document.getElementById("marks").hidden = !document.querySelector("article mark");
  drawSunburst("generated-sunburst", view.sunburst);
  drawSunburst("human-sunburst", data.human[view.dataset]);
}

for (const chooser of all(".switch")) {
  const [system, dataset] = chooser.querySelectorAll("select");
  chooser.onchange = () => {
    history.replaceState({ system: system.value, photographs: dataset.value }, "");
    showChoice();
  };
}
if (data.views.length) {
  showChoice();
  narrow.onchange = showChoice;
}
all("img[data-picture]").forEach((image) => show(image, image.dataset.picture));
all(".chart").forEach((target) => draw(target, data.charts[target.dataset.group][target.dataset.place]));
