// The full history's tokens against those sent, with the turns along the bottom.
import { byId, html, linkTo, number, svg } from "./dom.js";

const MARGIN = { left: 46, right: 10, top: 10, bottom: 22 };
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const chart = byId("chart");
let redraw = () => {};

new ResizeObserver(() => redraw()).observe(chart);

export function showChart(session, sample, selected) {
  const others = sample.filter((point) => point.history_turns !== selected.history_turns);
  const points = [...others, selected].sort((a, b) => a.history_turns - b.history_turns);
  redraw = () => draw(session, points, selected);
  redraw();
}

function draw(session, points, selected) {
  const { width, height } = chart.getBoundingClientRect();
  if (!width) return;
  const most = (...keys) => Math.max(1, ...points.flatMap((point) => keys.map((key) => point[key])));
  const turns = most("history_turns");
  const tokens = most("history_tokens", "tokens", "budget") * 1.05;
  const x = (turn) => MARGIN.left + (turn / turns) * (width - MARGIN.left - MARGIN.right);
  const y = (count) => MARGIN.top + (1 - count / tokens) * (height - MARGIN.top - MARGIN.bottom);
  const through = (key) => points.map((point) => `${x(point.history_turns)},${y(point[key])}`).join(" ");
  const origin = `${x(0)},${y(0)}`;
  const marker = (point, kind) => {
    const at = x(point.history_turns);
    return svg("g", { class: kind },
      svg("line", { x1: at, x2: at, y1: y(0), y2: y(tokens) }),
      svg("circle", { class: "history", cx: at, cy: y(point.history_tokens), r: 4 }),
      svg("circle", { class: "sent", cx: at, cy: y(point.tokens), r: 4 }));
  };
  const hover = svg("g", {});

  chart.replaceChildren(
    ...ticks(tokens, 4).flatMap((count) => [
      svg("line", { class: "grid", x1: x(0), x2: x(turns), y1: y(count), y2: y(count) }),
      svg("text", { x: x(0) - 8, y: y(count) + 4, "text-anchor": "end" }, short(count)),
    ]),
    ...ticks(turns * 0.98, 6).map((turn) =>
      svg("text", { x: x(turn), y: height - 4, "text-anchor": "middle" }, turn ? number(turn) : "turn")),
    ...["history_tokens", "tokens"].flatMap((key) => {
      const series = key === "tokens" ? "sent" : "history";
      return [
        svg("polygon", { class: series, points: `${origin} ${through(key)} ${x(turns)},${y(0)}` }),
        svg("polyline", { class: series, points: `${origin} ${through(key)}` }),
      ];
    }),
    svg("polyline", { class: "budget", points: `${x(0)},${y(points[0].budget)} ${through("budget")}` }),
    marker(selected, "selected"),
    hover,
  );

  const nearest = (event) => {
    const at = event.clientX - chart.getBoundingClientRect().left;
    const distance = (point) => Math.abs(x(point.history_turns) - at);
    return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  };
  chart.onpointermove = (event) => {
    hover.replaceChildren(marker(nearest(event), "hovered"));
    readOut(nearest(event));
  };
  chart.onpointerleave = () => {
    hover.replaceChildren();
    readOut(selected);
  };
  chart.onclick = (event) => {
    if (nearest(event) !== selected) location.hash = linkTo(session, nearest(event).version);
  };
  readOut(selected);
}

function readOut(point) {
  const key = (series, label, count) =>
    html("span", { className: `key ${series}` }, `${label} `, html("b", {}, number(count)));
  byId("readout").replaceChildren(
    key("history", "Full history", point.history_tokens),
    key("sent", "Sent", point.tokens),
    key("budget", "Budget", point.budget),
  );
}

function ticks(highest, most) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(highest / most)));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => highest / each <= most + 0.99);
  return Array.from({ length: Math.floor(highest / step) + 1 }, (_, index) => index * step);
}
