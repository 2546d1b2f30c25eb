// Starts the page, and keeps its parts on the view that the address bar names.

import { data } from "./data.js";
import { fill, find, make, markChosenLinks, sentence } from "./dom.js";
import { showList, startLists } from "./lists.js";
import { startRegions } from "./regions.js";
import { startStacks } from "./stack.js";
import { showTiles, startTreemap } from "./treemap.js";
import { currentView, go } from "./view.js";
import { explain, startExplanations } from "./why.js";

const regionChoice = find("region-choice", HTMLSelectElement);

function showView() {
  const view = currentView();
  regionChoice.selectedIndex = view.region + 1;
  showList(view);
  explain(view);
  showTiles(view);
  markChosenLinks();
}

function startHeader() {
  document.title = `${data.output}: link report`;
  find("output", HTMLElement).textContent = data.output;
  const comparison = data.changes ? `, and compared with ${data.changes.earlier}` : "";
  find("linker", HTMLElement).textContent = `linked by ${data.linker}${comparison}`;
  find("failed", HTMLElement).hidden = !data.failed;
  const failures = (data.changes?.failed_gates ?? []).map((text) => make("li", "", ...sentence(text)));
  fill(find("gates", HTMLElement), failures).hidden = failures.length === 0;
  regionChoice.append(new Option("every region", ""), ...data.regions.map(([{ name }]) => new Option(name, name)));
  regionChoice.hidden = data.regions.length === 0;
  regionChoice.addEventListener("change", () => go({ region: regionChoice.value, zoom: [] }));
}

startHeader();
startRegions();
startStacks();
startTreemap();
startLists();
startExplanations();
// A link names only its item, for those who copy it. Followed here, it keeps the rest of the view.
document.addEventListener("click", (event) => {
  const anchor = event.target instanceof Element ? event.target.closest("a") : null;
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go({ choice: anchor.hash });
});
addEventListener("hashchange", showView);
showView();
