// Started as it comes, cosmosdb-server answers 500 where Cosmos answers 404 for a missing item.
const server = require("@vercel/cosmosdb-server").createHttpServer({ keepAlive: true });
server.keepAliveTimeout = 0;
server.prependListener("request", (request) => {
  if (request.method === "GET") {
    request.headers["x-ms-documentdb-query-enablecrosspartition"] = "true";
  }
});
server.listen(Number(process.argv[2]), "127.0.0.1", () => console.log("listening"));
