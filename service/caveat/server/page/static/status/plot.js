// A promise over time: what was observed, what was promised, and when each version came.

import { along, el, svg } from "../dom.js";
import { count, moment, percent } from "../format.js";
import { share } from "../promises.js";

const DAY_MS = 86400000;
// Two marks closer than this share of the width would cover each other's number.
const MARK_ROOM = 0.07;

function tick(time, span) {
  const clock = { hour: "numeric", minute: "2-digit", ...(span < 600000 && { second: "2-digit" }) };
  const day = { month: "short", day: "numeric" };
  return new Date(time).toLocaleString(undefined, span > 3 * DAY_MS ? day : Date.now() - time > DAY_MS / 2 ? { ...day, ...clock } : clock);
}

/** Round ends that hold every value, and the best one: 100% for a floor, and 0 for a ceiling. */
function range(floor, values) {
  const worst = 1.15 * Math.max(...values.map((value) => (floor ? 1 - value : value)));
  const reach = [0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75].find((end) => end >= worst) ?? 1;
  return floor ? [1 - reach, 1] : [0, reach];
}

export function plot({ title, floor }, points, versions) {
  const [times, starts] = [points.map(({ time }) => 1000 * time), versions.map(({ time }) => 1000 * time)];
  const [first, last] = [Math.min(...times), Math.max(...times, ...starts.slice(1))];
  const [low, high] = range(floor, points.flatMap(({ observed, promised }) => [observed, promised ?? observed]));
  const x = (time) => (last > first ? 0.02 + (0.96 * (time - first)) / (last - first) : 0.5);
  const y = (value) => (high - value) / (high - low);
  const path = (pairs) => pairs.map((pair) => pair.map((value) => value.toFixed(4))).join(" ");

  const limits = points.filter(({ promised }) => promised != null).map(({ time, promised }) => [x(1000 * time), y(promised)]);
  const limit = limits.length ? [[0, limits[0][1]], ...limits, [1, limits.at(-1)[1]]] : [];
  const observed = points.map((point) => [x(1000 * point.time), y(point.observed)]);
  // No line joins two versions: a new one changes the figure at once.
  const runs = [...Map.groupBy(observed, (_, at) => starts.findLastIndex((start, place) => !place || start <= times[at])).values()];
  const dots = points.map((point, at) =>
    el("i", {
      class: "point",
      style: { left: along(observed[at][0]), top: along(observed[at][1]) },
      title: `${share(point.observed)} of ${count(point.examples, "truth")}, ${moment(1000 * point.time)}`,
    }),
  );
  const marks = starts.map((start, at) => {
    if (!at || start < first) return null;
    const crowded = x(starts[at + 1]) - x(start) < MARK_ROOM;
    const { version, cause } = versions[at];
    return el("span", { class: "version", style: { left: along(x(start)) }, title: `${cause}: ${version}` }, !crowded && el("b", {}, `v${at + 1}`));
  });
  const described = `${title} over time, from ${share(points[0].observed)} to ${share(points.at(-1).observed)}`;
  return el(
    "div",
    { class: "plot", role: "img", "aria-label": described },
    el("div", { class: "levels" }, el("span", {}, percent(high)), el("span", {}, percent(low))),
    el(
      "div",
      { class: "area" },
      svg(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
        limit.length > 0 && svg("polygon", { points: path([...limit, [1, +floor || 0], [0, +floor || 0]]) }),
        svg("polyline", { class: "limit", points: path(limit) }),
        runs.map((run) => svg("polyline", { class: "observed", points: path(run) })),
      ),
      marks,
      dots,
    ),
    el("div", { class: "times" }, [...new Set([first, last].map((time) => tick(time, last - first)))].map((text) => el("span", {}, text))),
  );
}
