// The menu of kernels and the tabs of one, which follow the address.

import { go, valueOf, watch } from "gable/html/address.js";
import { find, on, onKeys } from "gable/html/dom.js";

const menu = find("#chosen", HTMLSelectElement);
const tabList = find("#kernel .tabs", HTMLElement);
const tabs = [...tabList.querySelectorAll("button")];

/** @param {number} step */
function turn(step) {
  const next = tabs.at((tabs.findIndex((tab) => tab.ariaSelected === "true") + step) % tabs.length);
  next?.focus();
  next?.click();
}

menu.addEventListener("change", () => go({ kernel: menu.value }));
watch(["kernel"], () => (menu.value = valueOf("kernel") ?? ""));

on("click", "#kernel .tabs button", (tab) => go({ tab: tab.getAttribute("data-tab") ?? "" }));
onKeys(tabList, { arrowright: () => turn(1), arrowleft: () => turn(-1) });
watch(["tab"], () => {
  for (const tab of tabs) {
    tab.ariaSelected = String(tab.dataset.tab === valueOf("tab"));
    tab.tabIndex = tab.dataset.tab === valueOf("tab") ? 0 : -1;
  }
});

for (const cell of find("#kernels", HTMLElement).querySelectorAll("td")) {
  if (cell.dataset.number && cell.textContent?.endsWith("%")) {
    cell.classList.add("share");
    cell.style.setProperty("--share", `${cell.dataset.number}%`);
  }
}
