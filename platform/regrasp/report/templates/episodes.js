"use strict";
// The run report's list of episodes. Only one page of it, and one timeline, are ever in the DOM.

const PAGE_SIZE = 12;
const part = (id) => document.getElementById(id);
const entries = JSON.parse(part("entries").textContent);
const SHOWN = {
  all: () => true,
  flagged: (entry) => entry.timeline.findings.some((finding) => finding.severity !== "info"),
  quarantined: (entry) => entry.quarantined,
};
let matching = entries;
let first = 0;
let chosen = null;

function searchText(entry) {
  const { findings, labels } = entry.timeline;
  entry.text ??= [
    entry.id,
    entry.log,
    entry.group,
    entry.split,
    ...findings.map(({ severity, kind, stream }) => `${severity}:${kind}:${stream ?? ""};`),
    ...labels.map(({ kind, value }) => `${kind}:${value};`),
  ].join(" ").toLowerCase();
  return entry.text;
}

function search() {
  const words = part("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const isShown = SHOWN[part("show").value];
  matching = entries.filter((entry) => isShown(entry) && words.every((word) => searchText(entry).includes(word)));
  turnTo(0);
}

function turnTo(index) {
  first = index;
  const page = matching.slice(first, first + PAGE_SIZE);
  part("list").replaceChildren(...page.map(listed));
  const [from, to, total] = [first + 1, first + page.length, matching.length].map((count) => count.toLocaleString("en"));
  part("place").textContent = page.length ? `${from} to ${to} of ${total}` : "No episode fits";
  part("previous").disabled = first === 0;
  part("next").disabled = first + PAGE_SIZE >= matching.length;
  part("episode").hidden = !page.length;
  part("list").firstChild?.click();
}

function nameOf(entry) {
  return entry.offset >= 0.5 ? `${entry.log}, from ${Math.round(entry.offset)} s` : entry.log;
}

function listed(entry) {
  const { findings } = entry.timeline;
  const kinds = [...new Set(findings.map((finding) => finding.kind))].join(", ");
  const summary = element("small", findings[0]?.severity ?? "", kinds || "no findings");
  const button = element("button", "", element("span", "tail", element("bdi", "", nameOf(entry))), summary);
  button.title = nameOf(entry);
  button.onclick = () => {
    chosen?.removeAttribute("aria-current");
    chosen = button;
    button.setAttribute("aria-current", "true");
    showEpisode(entry);
  };
  return button;
}

function showEpisode(entry) {
  const { timeline } = entry;
  const state = entry.quarantined ? element("span", "badge error", "quarantined") : element("span", "badge good", "kept");
  part("episode-name").replaceChildren(nameOf(entry), " ", state);
  part("episode-facts").replaceChildren(`${seconds(timeline.duration)} · ${entry.split} · `, element("code", "", entry.id));
  part("no-footage").hidden = timeline.lanes.length + timeline.strips.length > 0;
  drawTimeline(part("episode-timeline"), timeline);
}

part("search").oninput = part("show").onchange = search;
part("previous").onclick = () => turnTo(first - PAGE_SIZE);
part("next").onclick = () => turnTo(first + PAGE_SIZE);
for (const link of document.querySelectorAll("[data-search]")) {
  link.onclick = () => {
    part("search").value = link.dataset.search;
    part("show").value = "all";
    search();
  };
}
search();
