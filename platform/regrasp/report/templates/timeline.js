"use strict";
// Draws a report.timeline.Timeline. Text only ever enters the page as text nodes.

const NO_DATA = 255;
const TOP_LEVEL = 254;
const MOST_TICKS = 8;
const THROUGHOUT = 0.98;
const LABEL_TONES = { failure: "error", recovery: "good", phase: "info" };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const rounded = (value) => Number(value.toPrecision(4)).toLocaleString("en", { maximumSignificantDigits: 4 });
const seconds = (value) => `${Number(value.toFixed(2))} s`;
const during = ({ start, end }) => (start === end ? `at ${seconds(start)}` : `${seconds(start)} to ${seconds(end)}`);

function drawTimeline(container, timeline) {
  const { duration, labels, findings, lanes, strips } = timeline;
  const percent = (time) => `${(100 * time) / (duration || 1)}%`;
  const isThroughout = (mark) => mark.end - mark.start >= THROUGHOUT * duration;

  function row(className, names, ...content) {
    const name = element("div", "name", ...names);
    name.title = names.map((line) => line.textContent).join("\n");
    return element("div", `row ${className}`, name, element("div", "track", ...content));
  }

  function span(mark, tone, text) {
    const made = element("div", `span ${tone} ${mark.start === mark.end ? "instant" : ""}`, text);
    Object.assign(made.style, { left: percent(mark.start), width: percent(mark.end - mark.start) });
    made.title = `${text || mark.kind}, ${during(mark)}`;
    return made;
  }

  function axis() {
    const power = 10 ** Math.floor(Math.log10((duration || 1) / MOST_TICKS));
    const step = power * [1, 2, 5, 10].find((multiple) => duration / (multiple * power) <= MOST_TICKS);
    const ticks = Array.from({ length: Math.round(duration / step) }, (_, index) => {
      const tick = element("span", "", `${rounded(index * step)} s`);
      tick.style.left = percent(index * step);
      return tick;
    });
    return row("axis", [], ...ticks);
  }

  function labelRow([kind, ofKind]) {
    const spans = ofKind.map((label) => span(label, label.value === "none" ? "" : (LABEL_TONES[kind] ?? ""), label.value));
    return row("", [element("span", "soft", kind)], ...spans);
  }

  function findingRow([kind, ofKind]) {
    const spans = ofKind.map((finding) => span(finding, finding.severity, finding.stream ?? ""));
    return row("", [element("b", "", kind)], ...spans);
  }

  function stripRow({ stream, frames }) {
    const figures = frames.map(({ time, jpeg }) => {
      const image = Object.assign(new Image(), { src: `data:image/jpeg;base64,${jpeg}`, alt: stream });
      return element("figure", "", image, seconds(time));
    });
    return row("", [element("b", "", stream)], element("div", "frames", ...figures));
  }

  function laneRow({ stream, low, high, traces }) {
    const names = traces.map(({ channel }, index) => element("span", `tail trace-${index}`, element("bdi", "", channel)));
    const shades = findings
      .filter((finding) => finding.stream === stream && !isThroughout(finding))
      .map((finding) => span(finding, finding.severity, ""));
    const scale = [high, low].map((value) => element("span", "scale", rounded(value)));
    return row("lane", [element("b", "", stream), ...names], ...shades, plot(traces), ...scale);
  }

  const isWhole = (label) => isThroughout(label) && !(label.kind in LABEL_TONES);
  const byKind = (marks) => [...Map.groupBy(marks, (mark) => mark.kind)];
  const facts = labels.filter(isWhole).flatMap(({ kind, value }) => [element("span", "badge", `${kind}: ${value}`), " "]);
  container.replaceChildren(
    element("p", "", ...facts),
    axis(),
    ...byKind(findings).map(findingRow),
    ...byKind(labels.filter((label) => !isWhole(label))).map(labelRow),
    ...strips.map(stripRow),
    ...lanes.map(laneRow),
    element("ul", "", ...findings.map(describeFinding)),
  );
}

function describeFinding(finding) {
  return element(
    "li",
    "",
    element("span", `badge ${finding.severity}`, finding.severity),
    element("b", "", finding.kind),
    element("code", "", finding.stream ?? ""),
    element("span", "soft", during(finding)),
    element("p", "", finding.message),
  );
}

function plot(traces) {
  const svgElement = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
    return made;
  };
  const svg = svgElement("svg", { viewBox: `0 -16 1 ${TOP_LEVEL + 32}`, preserveAspectRatio: "none" });
  svg.append(...traces.map(({ levels }, index) => svgElement("path", { class: `trace-${index}`, d: outline(levels) })));
  return svg;
}

// One closed shape for each stretch with data: along its highs, and back along its lows.
function outline(encoded) {
  const levels = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  const count = levels.length / 2;
  const point = (bucket, level) => `${(bucket + 0.5) / count},${TOP_LEVEL - level}`;
  const stretches = [[]];
  for (let bucket = 0; bucket < count; bucket++) {
    if (levels[bucket] === NO_DATA) stretches.push([]);
    else stretches.at(-1).push(bucket);
  }
  const shapes = stretches.filter((buckets) => buckets.length).map((buckets) => {
    const highs = buckets.map((bucket) => point(bucket, levels[count + bucket]));
    const lows = buckets.map((bucket) => point(bucket, levels[bucket])).reverse();
    return `M${[...highs, ...lows].join("L")}Z`;
  });
  return shapes.join("");
}

for (const data of document.querySelectorAll(".timeline > script")) {
  drawTimeline(data.parentElement, JSON.parse(data.textContent));
}
