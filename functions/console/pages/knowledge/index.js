// `#/knowledge`, `#/knowledge/<base>`, `#/knowledge/<base>/search` and `…/files/<file>`.

import { styles } from "../../lib/dom.js";
import { basePage } from "./base.js";
import { listPage } from "./list.js";

await styles(import.meta.resolve("./knowledge.css"));

export function render(main, visit) {
  main.classList.add("knowledge");
  return visit.args[0] ? basePage(main, visit) : listPage(main, visit);
}
