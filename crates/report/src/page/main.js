// Starts the page, and keeps its views on the item that the address bar names.

import { data, items } from "./data.js";
import { find, markChosenLinks } from "./dom.js";
import { startRegions } from "./regions.js";
import { startSearch } from "./search.js";
import { startStacks } from "./stack.js";
import { markTile, startTreemap } from "./treemap.js";
import { explain } from "./why.js";

function showChoice() {
  const item = items[Number.parseInt(location.hash.slice(1), 10)];
  explain(item);
  markTile(item);
  markChosenLinks();
}

document.title = `${data.output}: link report`;
find("output", HTMLElement).textContent = data.output;
find("linker", HTMLElement).textContent = `linked by ${data.linker}`;
find("failed", HTMLElement).hidden = !data.failed;
startRegions();
startStacks();
startTreemap();
startSearch();
addEventListener("hashchange", showChoice);
showChoice();
