// The three ways to give an image: choose it, drop it, paste it.

import { one } from "./elements.js";

export function acceptImages(searchBy) {
  const chooser = one("#file");
  const veil = one("#dropping");
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");

  one("#choose").onclick = () => chooser.click();
  chooser.onchange = () => {
    if (chooser.files[0]) searchBy(chooser.files[0]);
    chooser.value = "";
  };
  addEventListener("paste", (event) => {
    const [file] = event.clipboardData.files;
    // Word and Excel add a picture of the text that was copied.
    if (!file || event.clipboardData.types.includes("text/rtf")) return;
    event.preventDefault();
    searchBy(file);
  });
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    veil.hidden = false;
  });
  veil.ondragleave = () => (veil.hidden = true);
  addEventListener("drop", (event) => {
    veil.hidden = true;
    if (!hasFiles(event)) return;
    event.preventDefault();
    if (event.dataTransfer.files[0]) searchBy(event.dataTransfer.files[0]);
  });
}
