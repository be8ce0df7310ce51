// Questions and file names reach the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const systemOf = (view) => `${view.model} / ${view.sampler}`;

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

function card(one) {
  const generated = one.generated.map(([text, unseen]) => element("li", "", unseen ? element("mark", "", text) : text));
  return element(
    "article", "",
    show(Object.assign(new Image(), { alt: one.id }), one.picture),
    element("p", "note", `${one.id}, CIDEr ${one.cider}`),
    element("p", "", element("b", "", "Generated"), one.more ? ` (and ${one.more} more)` : ""),
    element("ul", "generated", ...generated),
    element("p", "human", element("b", "", data.references)),
    element("ul", "human", ...one.human.map((text) => element("li", "", text))),
  );
}

function choose(system, dataset) {
  const views = data.views.filter((view) => systemOf(view) === system);
  const view = views.find((one) => one.dataset === dataset) ?? views[0];
  all("select.system").forEach((select) => (select.value = system));
  all("select.dataset").forEach((select) => (select.value = view.dataset));
  const groups = view.groups.flatMap(([title, cards]) => [element("h3", "", title), element("div", "cards", ...cards.map(card))]);
  document.getElementById("gallery").replaceChildren(...groups);
  draw("generated-sunburst", view.sunburst);
  draw("human-sunburst", data.human[view.dataset]);
}

for (const chooser of all(".switch")) {
  const [system, dataset] = chooser.querySelectorAll("select");
  system.append(...[...new Set(data.views.map(systemOf))].map((name) => new Option(name)));
  dataset.append(...[...new Set(data.views.map((view) => view.dataset))].map((name) => new Option(name)));
  chooser.onchange = () => choose(system.value, dataset.value);
}
if (data.views.length) choose(systemOf(data.views[0]), data.views[0].dataset);
all("img[data-picture]").forEach((image) => show(image, image.dataset.picture));
all(".chart").forEach((target) => draw(target, data.charts[target.dataset.group][target.dataset.place]));
