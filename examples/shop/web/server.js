// The shop's own back end. It serves the page, and gives it a token, so the key stays here.
// If Cortex needs a key, set SHOP_CORTEX_KEY to one from `cortex keys create`.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const { CORTEX_URL = "http://localhost:4000", SHOP_CORTEX_KEY = "", PORT = 3000 } = process.env;
const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const options = { bundle: true, minify: true, write: false, format: "esm", jsx: "automatic" };
const [script] = buildSync({ entryPoints: [here("page.jsx")], ...options }).outputFiles;

async function session() {
  const response = await fetch(`${CORTEX_URL}/v1/tokens`, {
    method: "POST",
    headers: { authorization: `Bearer ${SHOP_CORTEX_KEY}` },
    // A real shop names the customer who has signed in.
    body: JSON.stringify({ user: "ann", entities: ["support"] }),
  });
  if (!response.ok) throw new Error(await response.text());
  const { token } = await response.json();
  return JSON.stringify({ api: `${CORTEX_URL}/v1/ai-sdk/support`, token });
}

const routes = {
  "/": ["text/html", () => readFileSync(here("index.html"))],
  "/page.js": ["text/javascript", () => script.contents],
  "/session": ["application/json", session],
};

createServer(async (request, response) => {
  if (!Object.hasOwn(routes, request.url)) return response.writeHead(404).end();
  const [type, content] = routes[request.url];
  try {
    const body = await content();
    response.writeHead(200, { "content-type": type }).end(body);
  } catch (error) {
    response.writeHead(502).end(`Cortex gave no token: ${error.message}`);
  }
}).listen(PORT, "127.0.0.1", () => console.log(`The shop is at http://localhost:${PORT}`));
