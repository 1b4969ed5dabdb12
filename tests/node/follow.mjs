// node follow.mjs URL KEY QUERY VARIABLES: prints each result that graphql-ws is given.
import { createClient } from "graphql-ws";
import WebSocket from "ws";

const [url, key, query, variables] = process.argv.slice(2);
const connectionParams = { "cortex-api-key": key };
const client = createClient({ url, connectionParams, webSocketImpl: WebSocket, retryAttempts: 0 });
try {
  for await (const result of client.iterate({ query, variables: JSON.parse(variables) })) {
    console.log(JSON.stringify(result));
  }
} catch (error) {
  console.log(JSON.stringify({ failure: error.code ?? error }));
}
