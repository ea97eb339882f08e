// Keeps a page current by fetching it again, and says so when it cannot.

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// The query names the release, so that a browser never takes an older script from its cache.
const { patch } = await import(`./patch.js${new URL(import.meta.url).search}`);

const PATIENCE = 5000;
const GIVE_UP = 30000;
const main = document.querySelector("main");
const interval = 1000 * main.dataset.refresh;
const [stale, held] = ["stale", "held"].map((id) => document.getElementById(id));
let updatedAt = new Date();

function warn(cause) {
  if ("outage" in main.dataset) return; // The whole page says so already.
  const since = `${updatedAt.toISOString().slice(0, 19).replace("T", " ")} UTC`;
  stale.textContent = `This page is out of date: it is from ${since}. ${cause}`;
  stale.hidden = false;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const hasRecovered = "outage" in main.dataset && response.status < 500;
  if (response.status === 401 || hasRecovered) return location.reload();
  const parts = [...document.querySelectorAll("[data-live]")].map((part) => [part, page.getElementById(part.id)]);
  // A proxy may answer in the dashboard's place, with an error or with its own sign-in page.
  if (!response.ok || parts.some(([, fresh]) => !fresh)) {
    const problem = page.getElementById("problem")?.textContent;
    throw new Error(problem ?? `Something else answered for the dashboard, with status ${response.status}.`);
  }
  held.hidden = parts.map(([part, fresh]) => patch(part, fresh)).every(Boolean);
  updatedAt = new Date();
  document.dispatchEvent(new Event("refreshed"));
}

async function keepCurrent() {
  if (document.hidden) return document.addEventListener("visibilitychange", keepCurrent, { once: true });
  const silence = "The dashboard does not answer.";
  const slow = setTimeout(warn, PATIENCE, silence);
  try {
    await refresh();
    stale.hidden = true;
  } catch (error) {
    warn(error.name === "Error" ? error.message : silence);
  }
  clearTimeout(slow);
  setTimeout(keepCurrent, interval);
}

if (interval) setTimeout(keepCurrent, interval);
