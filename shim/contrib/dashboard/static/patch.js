// Changes a part of the page into a fresh copy, in place. Nodes stay, and so do focus, selections, choices and scrolling.

// What a node stands for. A row must never turn into another job's while someone points at it.
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const title = (element) => (element.matches("dt") ? element : element.querySelector("h2"))?.textContent;
  const before = node.previousElementSibling;
  let name = node.id || node.getAttribute("action") || node.getAttribute("name");
  if (node.matches("tr")) {
    const mark = node.cells[0]?.querySelector("a, input");
    name ||= mark ? [mark.getAttribute("href"), mark.value, mark.textContent] : node.cells[0]?.textContent;
  } else if (node.matches("dt, .heading, section")) name ||= title(node);
  else if (before?.matches("dt, .heading")) name ||= title(before);
  return `${node.nodeName} ${node.classList[0]} ${name}`;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);
const isBlank = (node) => node instanceof Text && !node.data.trim();

function patchAttributes(element, fresh) {
  for (const name of new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === element.getAttribute(name)) continue;
    if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
}

function patchChildren(element, fresh) {
  const spare = new Map();
  for (const child of element.childNodes) {
    const name = identity(child);
    if (!spare.has(name)) spare.set(name, []);
    spare.get(name).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(identity(child))?.shift(), child]);
  let isCurrent = true;
  for (const gone of [...spare.values()].flat()) {
    if (isBlank(gone) || !(gone.nodeName === "TR" ? isInUse(gone) : isSelected(gone))) gone.remove();
    else {
      gone.classList?.add("gone");
      isCurrent = false;
    }
  }
  // A node that moves loses its focus and selection, so the others move around one that is in use.
  let place = element.firstChild;
  for (const [old, child] of pairs) {
    if (old && !patch(old, child)) isCurrent = false;
    if (old && (old === place || (!isBlank(old) && isInUse(old)))) place = old.nextSibling;
    else element.insertBefore(old ?? child, place);
  }
  return isCurrent;
}

// Returns false if it left something as it was, for the sake of the person who is using it.
export function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return true;
  if (node instanceof Element) {
    patchAttributes(node, fresh);
    return patchChildren(node, fresh);
  }
  if (!isBlank(node) && isSelected(node)) return false;
  node.data = fresh.data;
  return true;
}
