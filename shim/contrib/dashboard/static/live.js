// Keeps a page current by fetching it again and swapping its [data-live] parts.
"use strict";

const interval = 1000 * document.querySelector("main").dataset.refresh;
const stale = document.getElementById("stale");

// Never from under someone who is reading, selecting or filling in.
function isInUse(part) {
  const selection = getSelection();
  return (
    part.querySelector("details[open], input:focus, select:focus, :active, :focus-visible") ||
    [...part.querySelectorAll("select")].some((select) => select.selectedIndex > 0) ||
    (!selection.isCollapsed && part.contains(selection.anchorNode))
  );
}

function swap(part, fresh) {
  const scrollers = (root) => [root, ...root.querySelectorAll(".scroll, pre")];
  const offsets = scrollers(part).map((each) => each.scrollLeft);
  part.replaceWith(fresh);
  scrollers(fresh).forEach((each, index) => (each.scrollLeft = offsets[index] ?? 0));
}

async function refresh() {
  const response = await fetch(location.href);
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.getElementById("problem")?.textContent ?? response.statusText);
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && !isInUse(part) && !fresh.isEqualNode(part)) swap(part, fresh);
  }
  document.dispatchEvent(new Event("refreshed"));
}

async function keepCurrent() {
  try {
    if (!document.hidden) await refresh();
    stale.hidden = true;
  } catch (error) {
    const cause = error instanceof TypeError ? "The dashboard does not answer." : error.message;
    stale.textContent = `This page is out of date. ${cause}`;
    stale.hidden = false;
  }
  setTimeout(keepCurrent, interval);
}

if (interval) setTimeout(keepCurrent, interval);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
